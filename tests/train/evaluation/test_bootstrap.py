import pytest

from train.evaluation.bootstrap import Score, compute_paired_differences, summarize_scores


def create_ratings(relevance, appeal, coherence):
    return {"relevance": Score(relevance), "appeal": Score(appeal), "coherence": Score(coherence)}


RATINGS = {"a": create_ratings(3, 0, 2), "b": create_ratings(1, 2, 2)}


def test_summarize_scores_uses_weights():
    estimates = summarize_scores({"a": {"metric": Score(1, weight=3)}, "b": {"metric": Score(0)}})
    assert estimates == {"metric": {"value": 0.75, "stories": 2, "low": 0, "high": 1}}


def test_geometric_mean_is_taken_over_criterion_means():
    assert summarize_scores(RATINGS)["geometric_mean"]["value"] == pytest.approx(4 ** (1 / 3))


def test_paired_differences_use_only_common_albums():
    other = {"a": create_ratings(2, 0, 2), "b": create_ratings(0, 2, 2), "c": RATINGS["a"]}
    differences = compute_paired_differences(RATINGS, other)
    assert differences["relevance"] == {"value": 1, "stories": 2, "low": 1, "high": 1}
