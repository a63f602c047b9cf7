from hypothesis import given
from hypothesis import strategies as st

from train.evaluation.metrics.noun_phrases import extract_noun_phrases


def test_extract_noun_phrases_omits_pronouns():
    phrases = extract_noun_phrases("It ran between the snowy trees, and we saw a red kite.")
    assert [phrase.text for phrase in phrases] == ["the snowy trees", "a red kite"]


@given(st.text())
def test_phrase_offsets_match_text(text):
    for phrase in extract_noun_phrases(text):
        assert text[phrase.start : phrase.end] == phrase.text != ""
