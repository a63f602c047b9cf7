import math

import pytest

from storybook.errors import StorybookError
from train.evaluation.metrics.grounding import compute_groovist, read_concreteness


def test_groovist_weights_phrases_by_concreteness():
    score = compute_groovist({"the red dogs": 0.3, "hope": 0.2}, 0.6, {"dog": 4, "red": 2})
    assert score == pytest.approx(math.tanh((0.75 * 3 - 0.1) / 2))


def test_read_concreteness_accepts_bom_crlf_and_padding(tmp_path):
    (tmp_path / "ratings.csv").write_text("Word;Conc.M\r\ndog;4\r\n red ;2\r\n", "utf-8-sig")
    assert read_concreteness(tmp_path / "ratings.csv") == {"dog": 4, "red": 2}


@pytest.mark.parametrize(
    ("rows", "message"),
    [("", "no ratings"), ("dog;4\nred;NaN", "line 3"), ("dog;4\nTotal;10.3", "line 3")],
)
def test_read_concreteness_rejects_missing_or_invalid_ratings(tmp_path, rows, message):
    (tmp_path / "ratings.csv").write_text(f"Word;Conc.M\n{rows}")
    with pytest.raises(StorybookError, match=message):
        read_concreteness(tmp_path / "ratings.csv")
