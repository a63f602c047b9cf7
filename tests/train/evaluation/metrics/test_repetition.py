import pytest
from hypothesis import given
from hypothesis import strategies as st

from train.evaluation.metrics.repetition import compute_intra_repetition, compute_rovist_nr


def test_intra_repetition_is_percentage_of_repeated_trigrams():
    assert compute_intra_repetition("We had fun. We had fun!") == 25


@pytest.mark.parametrize(("story", "expected"), [("Mr. Fox ran.", None), ("I sit. Dogs bark.", 1)])
def test_rovist_nr_requires_two_sentences(story, expected):
    assert compute_rovist_nr(story) == expected


@given(st.text())
def test_repetition_metrics_are_bounded(text):
    assert 0 <= (compute_intra_repetition(text) or 0) < 100
    assert (compute_rovist_nr(text) or 0) <= 1
