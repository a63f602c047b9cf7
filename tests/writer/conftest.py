import pytest
import torch

from storybook import Settings
from storybook.runtime import hardware
from storybook.writer import local_engine
from storybook.writer.engine import create_user_message
from storybook.writer.loader import load_local_engine
from tests.support.tiny_models.writers import save_llava, save_qwen, save_text_only


@pytest.fixture(scope="session", params=[save_qwen, save_llava], ids=["qwen", "llava"])
def model_directory(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("writer"))


@pytest.fixture
def text_only_directory(tmp_path, monkeypatch):
    """A text-only model, with a tiny LLaVA as its caption engine."""
    monkeypatch.setenv("STORYBOOK_CAPTIONER", str(save_llava(tmp_path / "captioner")))
    return save_text_only(tmp_path / "writer")


@pytest.fixture
def load_engine(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "get_compute_dtype", lambda _: torch.float32)

    def load_engine(directory, quantization="none", **fields):
        settings = Settings(
            writer=str(directory), quantization=quantization, cache=tmp_path, device="cpu", **fields
        )
        return load_local_engine(settings, fall_back=False)

    return load_engine


@pytest.fixture
def title_prompt(album):
    return [create_user_message(album[0], "One\n", album[2], "Two\nA title?")]


@pytest.fixture
def script_sampler(monkeypatch):
    """Replace the sampler: after step n, its tokens are `steps[n]`. Returns the logits it got."""

    def script_sampler(steps):
        received_logits = []

        class ScriptedSampler:
            can_end = True

            def __init__(self, sampling, decode_token, max_backtrack):
                self.token_ids, self.committed_count = [], 0
                self.max_backtrack = max_backtrack

            def sample_token(self, logits):
                self.token_ids = steps[len(received_logits)]
                received_logits.append(logits.copy())
                committed_count = len(self.token_ids) - self.max_backtrack
                self.committed_count = max(self.committed_count, committed_count)
                return self.token_ids[-1]

        monkeypatch.setattr(local_engine, "Sampler", ScriptedSampler)
        return received_logits

    return script_sampler
