from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from storybook.writer import token_drafter
from storybook.writer.engine import SamplingParams, create_user_message, generate_text
from train.data.ngram_table import build_ngram_table


@pytest.fixture
def drafter(tmp_path, monkeypatch):
    monkeypatch.setattr(token_drafter, "NGRAMS_PATH", tmp_path / "ngrams.txt")
    token_drafter.NGRAMS_PATH.write_text("a b\nb c\na b d\nunknown a\n")
    return token_drafter.TokenDrafter({"a": 0, "b": 1, "c": 2, "d": 3})


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ([9, 1], 2),
        ([0, 1], 3),
        ([0, 1, 7, 0, 1], 7),
        ([1, 7, 1], 2),
        ([8, 7, 8], 7),
        ([8, Path("photo.jpg"), 8], None),
        ([9], None),
    ],
)
def test_draft_token_prefers_longer_context_then_prompt(drafter, keys, expected):
    assert drafter.draft_token(keys) == expected


def test_ngram_table_omits_rare_and_redundant_contexts():
    table = build_ngram_table(["xab"] * 4 + ["yac"] * 3 + ["zq"])
    assert table == {("x",): "a", ("y",): "a", ("a",): "b", ("y", "a"): "c"}


@pytest.mark.parametrize("is_draft_right", [True, False])
def test_draft_saves_steps_without_changing_logits(
    load_engine, text_only_directory, script_sampler, is_draft_right
):
    engine, messages = load_engine(text_only_directory, "int4"), [create_user_message("Hi")]
    token_ids = engine.encoder.tokenize("abcdef")
    steps = [token_ids[: index + 1] for index in range(len(token_ids))]
    draft_token = engine._drafter.draft_token = Mock(return_value=None)
    expected_logits = script_sampler(steps)
    generate_text(engine, messages, SamplingParams(6))
    draft_token.reset_mock()
    draft_token.side_effect = lambda keys: keys[-1] + is_draft_right
    logits = script_sampler(steps)
    assert generate_text(engine, messages, SamplingParams(6)) == "abcdef"
    assert draft_token.call_count == (3 if is_draft_right else 6)
    # The output layer quantizes the hidden states of a token and its draft with one scale.
    np.testing.assert_allclose(logits, expected_logits, atol=0.02 * np.std(logits[0][:100]) + 0.01)
