import pytest
from hypothesis import given
from hypothesis import strategies as st

from train.evaluation.llm_judge import parse_ratings


@pytest.mark.parametrize(
    ("relevance", "expected"),
    [("2.5", 2.5), ("**2/3**", 2), ("0.", 0), ("4", None), ("2/5", None), ("0 to 3", None)],
)
def test_parse_ratings_accepts_only_values_in_range(relevance, expected):
    reply = f"Fine.\n**Relevance:** {relevance}\nappeal: 1\nCoherence = 3\nending: 1"
    ratings = parse_ratings(reply)
    assert (ratings and ratings["relevance"]) == expected


@given(st.text())
def test_parse_ratings_returns_none_for_arbitrary_text(reply):
    assert parse_ratings(reply) is None
