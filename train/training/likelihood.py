"""Log-probabilities of replies, with each shared prompt prefix computed once.

A book's turns extend one another, and a rewrite or a rejected page branches off them. They are
merged into a prefix tree of tokens, in which each token attends only to its ancestors, so every
reply is conditioned on exactly the prompt that the app sends.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from storybook.errors import StorybookError
from storybook.writer.engine import create_assistant_message
from storybook.writer.prompt_encoder import Prompt, PromptEncoder

from .attention import enable_chunked_attention
from .turns import Turn

type TurnGroup = Sequence[Turn]
"""Turns whose replies are scored together, such as one version of a story."""


@dataclass
class _TokenTree:
    """One row of the decoder's batch."""

    nodes: dict[tuple[int, int | Path], int] = field(default_factory=dict)
    """Maps (parent index, token key) to the token's index in the row. A root's parent is -1."""
    embeddings: list[Tensor] = field(default_factory=list)
    position_ids: list[Tensor] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    """The node indices of each turn."""
    target_ids: list[list[int]] = field(default_factory=list)

    def match_prefix(self, keys: Sequence[int | Path]) -> list[int]:
        """Return the node indices of the longest prefix of `keys` that is in the tree."""
        path = [-1]
        for key in keys:
            if (path[-1], key) not in self.nodes:
                break
            path.append(self.nodes[path[-1], key])
        return path[1:]

    def insert_prompt(self, prompt: Prompt, target_ids: list[int], encoder: PromptEncoder) -> None:
        path = self.match_prefix(prompt.keys)
        prefix_length = len(path)
        for key in prompt.keys[prefix_length:]:
            path.append(self.nodes.setdefault((path[-1] if path else -1, key), len(self.nodes)))
        self.embeddings.append(encoder.embed(prompt.ids, prompt.images)[prefix_length:])
        self.position_ids.append(encoder.compute_position_ids(prompt)[..., prefix_length:])
        self.paths.append(path)
        self.target_ids.append(target_ids)

    @property
    def has_branches(self) -> bool:
        return max(map(len, self.paths)) < len(self.nodes)

    def build_attention_mask(self, length: int) -> Tensor:
        """Return a boolean [length, length] mask. Padding attends only to itself."""
        mask = torch.eye(length, dtype=torch.bool)
        for path in map(torch.tensor, self.paths):
            mask[path[:, None], path] = True
        return mask.tril()


class LogProbabilityModel(nn.Module):
    def __init__(self, encoder: PromptEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.model = encoder.model  # The attribute name prefixes the keys in checkpoint.pt.
        config = self.model.config.get_text_config()
        self._context_length = config.max_position_embeddings
        # Recurrent and sliding-window layers do not support a tree mask.
        cache_layers = DynamicCache(config=config).layers
        self._supports_branches = all(type(layer) is DynamicLayer for layer in cache_layers)
        self._requires_mask = self._supports_branches and self.model.device.type == "cpu"
        if self._requires_mask:
            enable_chunked_attention(self.model.get_decoder())
        eos_ids = self.model.generation_config.eos_token_id
        self._eos_ids = {*(eos_ids if isinstance(eos_ids, list) else [eos_ids])}
        self._eos_ids.add(encoder.tokenizer.eos_token_id)

    def forward(self, batch: Sequence[Sequence[TurnGroup]]) -> list[list[Tensor]]:
        """Return the log-probabilities of each group's reply tokens, EOS included.

        `batch` and the result are indexed by [example][group]. The decoder runs once.
        """
        trees = [tree for groups in batch for tree in self._build_trees(list(chain(*groups)))]
        hidden_states = torch.cat(
            [
                row[path[-len(ids) :]]
                for tree, row in zip(trees, self._run_decoder(trees), strict=True)
                for path, ids in zip(tree.paths, tree.target_ids, strict=True)
            ]
        )
        target_ids = [ids for tree in trees for ids in tree.target_ids]
        logits = self.model.get_output_embeddings()(hidden_states).float()
        targets = torch.tensor(list(chain(*target_ids)), device=logits.device)
        log_probs = -nn.functional.cross_entropy(logits, targets, reduction="none")
        by_turn = iter(log_probs.split([len(ids) for ids in target_ids]))
        return [[torch.cat([*islice(by_turn, len(g))]) for g in groups] for groups in batch]

    def _build_trees(self, turns: Sequence[Turn]) -> list[_TokenTree]:
        trees: list[_TokenTree] = []
        for prompt, target_ids in map(self._encode_turn, turns):
            if not trees or not self._should_merge(trees[-1], prompt):
                trees.append(_TokenTree())
            trees[-1].insert_prompt(prompt, target_ids, self.encoder)
        return trees

    def _encode_turn(self, turn: Turn) -> tuple[Prompt, list[int]]:
        """Return the input (the request and the reply without EOS) and the reply's token ids."""
        request_ids = self.encoder.encode(turn.request).ids
        full = self.encoder.encode(
            [*turn.request, create_assistant_message(turn.reply)], generation_prompt=False
        )
        id_pairs = enumerate(zip(request_ids, full.ids, strict=False))
        start = next((index for index, (a, b) in id_pairs if a != b), len(request_ids))
        reply_indices = range(start, len(full.ids))
        end = next((i for i in reply_indices if full.ids[i] in self._eos_ids), reply_indices[-1])
        if end >= self._context_length:
            raise StorybookError(
                f"The turn with the reply “{turn.reply[:40]}” has {end + 1} tokens, and the "
                f"model's context length is {self._context_length}."
            )
        prompt = Prompt(full.ids[:end], full.keys[:end], full.images, full.image_end_offsets)
        return prompt, full.ids[start : end + 1]

    def _should_merge(self, tree: _TokenTree, prompt: Prompt) -> bool:
        """Return whether `prompt` extends `tree`, or can branch after over half of its tokens."""
        prefix_length = len(tree.match_prefix(prompt.keys))
        can_branch = self._supports_branches and 2 * prefix_length > len(prompt.keys)
        return prefix_length == len(tree.nodes) or can_branch

    def _run_decoder(self, trees: Sequence[_TokenTree]) -> Tensor:
        """Return right-padded hidden states of shape [trees, tokens, hidden_size]."""
        embeddings = pad_sequence([torch.cat(tree.embeddings) for tree in trees], batch_first=True)
        length = embeddings.shape[1]
        rows = [torch.cat(tree.position_ids, dim=-1) for tree in trees]
        padded_rows = [nn.functional.pad(row, (0, length - row.shape[-1])) for row in rows]
        position_ids = torch.cat(torch.broadcast_tensors(*padded_rows), dim=-2)
        additive_mask = None
        if self._requires_mask or any(tree.has_branches for tree in trees):
            mask = torch.stack([tree.build_attention_mask(length) for tree in trees])[:, None]
            additive_mask = torch.where(mask, 0, -torch.inf).to(embeddings)
        hidden_states: Tensor = self.model.get_decoder()(
            inputs_embeds=embeddings,
            position_ids=position_ids.to(embeddings.device),
            attention_mask=additive_mask,
            use_cache=False,
        ).last_hidden_state
        return hidden_states
