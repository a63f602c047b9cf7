"""The request parameters that one server and model accept, learned from its rejections."""

import re
from dataclasses import dataclass, replace
from typing import Any

from storybook.runtime.server_client import find_rejected_parameters
from storybook.runtime.server_errors import ServerError
from storybook.writer.engine import SamplingParams

REASONING_BUDGETS = (0, 2048, 8192)
"""Tokens added to a reply's limit, which on every server includes the model's reasoning."""
_REASONING_EFFORTS = ("none", "minimal", "low", None)
_NONSTANDARD_PARAMETERS = frozenset({"chat_template_kwargs", "seed", "stream_options"})
_OPTIONAL_PARAMETERS = _NONSTANDARD_PARAMETERS | {"temperature", "top_p"}
# Ollama and Gemini describe a rejected `reasoning_effort` in their own terms.
_REASONING_REJECTION = re.compile(r"(?i)reasoning|(?<!enable_)think|budget")
_UNKNOWN_PARAMETER = re.compile(r"(?i)unrecognized|unknown (name|param)|unsupported param")
_UNNAMED_REJECTION = re.compile(r"(?i)invalid (argument|param)|unknown|unrecognized|extra ")
_LIMIT_REACHED = re.compile(r"(?i)output limit was reached")


@dataclass(frozen=True)
class ServerDialect:
    omitted_parameters: frozenset[str] = frozenset()
    token_limit_name: str = "max_tokens"
    reasoning_effort: str | None = "none"
    reasoning_budget: int = 0
    supports_images: bool = True
    starts_in_reasoning: bool | None = None
    """Whether the chat template opens the <think> block itself. None until a reply shows it."""

    def build_parameters(self, sampling: SamplingParams) -> dict[str, Any]:
        """Return the request body's fields, except for the model and the messages."""
        parameters = {
            self.token_limit_name: sampling.max_tokens + self.reasoning_budget,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": sampling.seed,
            "stream_options": {"include_usage": True},
            # Ollama and LM Studio honor only the first of these, and older vLLM only the second.
            "reasoning_effort": self.reasoning_effort,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        if sampling.use_model_defaults:
            del parameters["temperature"], parameters["top_p"]
        return {
            name: value
            for name, value in parameters.items()
            if value is not None and name not in self.omitted_parameters
        }

    def adapt_to_rejection(self, error: ServerError) -> "ServerDialect | None":
        """Return a dialect without what `error` names, or None if it names no parameter."""
        if _LIMIT_REACHED.search(error.detail):
            return self.increase_reasoning_budget()
        if names := find_rejected_parameters(error, _OPTIONAL_PARAMETERS - self.omitted_parameters):
            return replace(self, omitted_parameters=self.omitted_parameters | names)
        if self.token_limit_name == "max_tokens" and "max_completion_tokens" in error.detail:
            return replace(self, token_limit_name="max_completion_tokens")
        if self.reasoning_effort and _REASONING_REJECTION.search(error.detail):
            effort = _REASONING_EFFORTS[_REASONING_EFFORTS.index(self.reasoning_effort) + 1]
            effort = None if _UNKNOWN_PARAMETER.search(error.detail) else effort
            # A model that needs some effort reasons, and may not show it in the stream.
            budget = REASONING_BUDGETS[1] if effort else 0
            return replace(self, reasoning_effort=effort, reasoning_budget=budget)
        return None

    def adapt_to_unnamed_rejection(self, error: ServerError) -> "ServerDialect | None":
        """Return the most widely accepted dialect if `error` rejects an unspecified parameter."""
        if not _UNNAMED_REJECTION.search(error.detail):
            return None
        omitted_parameters = self.omitted_parameters | _NONSTANDARD_PARAMETERS
        dialect = replace(self, omitted_parameters=omitted_parameters, reasoning_effort=None)
        return None if dialect == self else dialect

    def increase_reasoning_budget(self) -> "ServerDialect | None":
        """Return a dialect with the next of `REASONING_BUDGETS`, or None after the last."""
        budget = next((size for size in REASONING_BUDGETS if size > self.reasoning_budget), None)
        return replace(self, reasoning_budget=budget) if budget else None
