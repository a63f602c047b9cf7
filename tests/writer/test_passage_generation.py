from itertools import pairwise, repeat
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook import StorybookError
from storybook.text import split_sentences
from storybook.writer.engine import OutOfTokensError, SamplingParams, create_user_message
from storybook.writer.passage_generation import PassageRules, generate_passage, stream_drafts
from tests.support.fake_models import FakeEngine

SENTENCE = (
    "We walked and walked along the river until our boots were full of sand and small stones."
)
PROMPT = [create_user_message("Title?"), create_user_message("Page 1")]


def list_updates(replies, existing_texts=()):
    engine = FakeEngine(replies)
    rules = PassageRules((15, 45), existing_texts)
    return list(generate_passage(engine, PROMPT, SamplingParams(180), rules))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (("We left. Then we saw a", OutOfTokensError()), "We left."),
        ("We left. Then we saw a", "We left."),
        ("We left at dawn", "We left at dawn."),
        ("**Page 1 of 1 (the ending):** We left.\n\nIt rained.", "We left. It rained."),
        ("We left.\nPage 2 of 5: A car is ready.", "We left."),
        ("We left. We left. It rained.", "We left."),
        (f"{SENTENCE} Then {SENTENCE} And {SENTENCE}", f"{SENTENCE} Then {SENTENCE}"),
    ],
)
def test_passage_has_complete_unique_sentences_within_word_range(reply, expected):
    assert list_updates([reply])[-1] == (expected, expected)


def test_passage_retries_repeated_empty_or_truncated_reply():
    replies = ["we LEFT!", "", ("and on and on", OutOfTokensError()), "It rained."]
    assert list_updates(replies, ["We left."])[-1] == ("It rained.", "It rained.")


def test_passage_without_flawless_attempt_omits_sentences_that_add_defects():
    engine = FakeEngine(["Bad start. We left. Bad end."] * 3)
    rules = PassageRules((1, 45), count_defects=lambda text: text.count("Bad"))
    *_, (_, text) = generate_passage(engine, PROMPT, SamplingParams(180), rules)
    assert text == "Bad start. We left."


def test_passage_raises_when_every_attempt_repeats():
    with pytest.raises(StorybookError, match="no new, complete sentence in 6 attempts"):
        list_updates(["We left."] * 9, ["We left."])


@given(st.lists(st.sampled_from(["We", "ran", "Mr.", "far.", '"Go!', 'now!"', "*", "Page", "1:"])))
def test_settled_text_only_grows_and_ends_with_sentence(words):
    settled_texts = [settled for _, settled in list_updates([" ".join(words)])]
    assert all(later.startswith(earlier) for earlier, later in pairwise(settled_texts))
    assert split_sentences(settled_texts[-1])[1] == ""


def test_drafts_stop_when_server_ignores_max_tokens():
    engine = Mock(generate_stream=lambda *_: (chunk for chunk in repeat(".", 10_000)))
    drafts = list(stream_drafts(engine, PROMPT, SamplingParams(10)))
    assert len(drafts) < 200
    assert not any(is_final for _, is_final in drafts)
