from unittest.mock import Mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from storybook.writer.engine import SamplingParams
from storybook.writer.sampler import Sampler

FILLER_WORDS = [f" w{index}" for index in range(40)]
VOCABULARY = [" hill", " Kaitlyn", " road", " up", " along", " the", "lyn", "lin", " Kait"]
VOCABULARY += FILLER_WORDS


def create_logits(**scores):
    return np.array([scores.get(token.strip(), -20) for token in VOCABULARY], np.float32)


def sample_text(logits_by_position, max_backtrack=0, **sampling):
    sampler = Sampler(SamplingParams(9, **sampling), VOCABULARY.__getitem__, max_backtrack)
    while len(sampler.token_ids) < len(logits_by_position):
        sampler.sample_token(logits_by_position[len(sampler.token_ids)])
    return "".join(VOCABULARY[token_id] for token_id in sampler.token_ids).strip()


PREFIX_LOGITS = [create_logits(up=0, along=-2), create_logits(the=0)]


def test_presence_penalty_lowers_each_used_token_once():
    logits = [create_logits(hill=0, road=-1, up=-2)] * 4
    assert sample_text(logits, presence_penalty=1.5) == "hill road hill hill"


def test_trigram_ban_exempts_capitalized_words():
    logits = [*PREFIX_LOGITS, create_logits(hill=0, Kaitlyn=-1)]
    assert sample_text(logits, avoid="") == "up the hill"
    assert sample_text(logits, avoid="We ran up the hill, up the Kaitlyn.") == "up the Kaitlyn"


def test_banned_phrase_matches_only_after_its_context():
    logits = [*PREFIX_LOGITS, create_logits(hill=0, road=-1)]
    assert sample_text(logits, banned_phrases=("hill",)) == "up the road"
    assert sample_text(logits, banned_phrases=("up the hill",)) == "up the road"
    assert sample_text(logits, banned_phrases=("along the hill",)) == "up the hill"


def test_banned_word_of_two_tokens_is_replaced_from_its_first():
    logits = [create_logits(Kait=0, hill=-1), create_logits(lyn=0, lin=-5)]
    assert sample_text(logits, 3, avoid="", banned_phrases=("Kaitlyn",)).startswith("hill")


def test_trigram_ban_joins_tokens_into_words():
    name_logits = [create_logits(Kait=0), create_logits(lyn=0), create_logits(up=0)]
    logits = [*name_logits, create_logits(the=0), *name_logits, create_logits(the=0, along=-1)]
    assert sample_text(logits, avoid="") == "Kaitlyn up the Kaitlyn up along"


def test_backtracking_replaces_token_with_smallest_logit_gap():
    logits = [*PREFIX_LOGITS, create_logits(hill=0, road=-1)]
    assert sample_text(logits, 3, avoid="up the hill") == "up the road"
    logits = [*PREFIX_LOGITS, create_logits(hill=0, road=-9)]
    assert sample_text(logits, 3, avoid="up the hill") == "along the hill"
    assert sample_text(logits, 3, avoid="up the hill", allows_backtracking=False) == "up the road"
    assert sample_text(logits, 1, avoid="up the hill") == "up the road"


def test_backtracking_never_replaces_word_continuation():
    logits = [create_logits(Kait=0), create_logits(lyn=0, lin=-1)]
    logits += [create_logits(up=0), create_logits(hill=0)]
    assert "Kaitlin" not in sample_text(logits, 3, avoid="Kaitlyn up hill.")


def test_first_token_of_rejected_reply_is_banned():
    logits = [create_logits(up=0, along=-15), create_logits(up=0)]
    assert sample_text(logits, not_starting_like=("up.",)) == "along up"


@given(st.integers(0, 2**31), st.integers(0, 4), st.sampled_from([0, 0.3, 1]))
def test_committed_tokens_never_change_and_trigrams_are_unique(seed, max_backtrack, temperature):
    bigram_logits = np.random.default_rng(seed).normal(0, 4, (40, 40)).astype(np.float32)
    sampling = SamplingParams(60, temperature, seed=seed, avoid="")
    sampler, committed_ids = Sampler(sampling, FILLER_WORDS.__getitem__, max_backtrack), []
    while len(token_ids := sampler.token_ids) < 60:
        sampler.sample_token(bigram_logits[token_ids[-1] if token_ids else 0])
        assert token_ids[: len(committed_ids)] == committed_ids
        committed_ids = token_ids[: sampler.committed_count]
        assert len(token_ids) - len(committed_ids) <= max_backtrack
    assert len(set(zip(token_ids, token_ids[1:], token_ids[2:], strict=False))) == 58


def test_sampling_is_seeded_and_limited_to_nucleus():
    logits = [create_logits(hill=0, Kaitlyn=-1, road=-2)]
    texts = [sample_text(logits, temperature=1, top_p=0.8, seed=seed) for seed in range(60)]
    assert set(texts) == {"hill", "Kaitlyn"}
    assert texts == [sample_text(logits, temperature=1, top_p=0.8, seed=seed) for seed in range(60)]


def test_decode_count_per_token_is_independent_of_reply_length():
    decode_token, random = Mock(wraps=FILLER_WORDS.__getitem__), np.random.default_rng(0)
    sampler = Sampler(SamplingParams(300, avoid=""), decode_token, max_backtrack=3)
    while len(sampler.token_ids) < 300:
        decode_token.reset_mock()
        sampler.sample_token(random.normal(size=40).astype(np.float32))
        assert decode_token.call_count < 40
