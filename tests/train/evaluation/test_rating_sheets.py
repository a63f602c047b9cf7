from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook.errors import StorybookError
from train.evaluation.rating_sheets import read_ratings

HEADER = "story,relevance,appeal,coherence"


@pytest.mark.parametrize("row", ["s1,4,1,1", "s1,1,,1", "s1,good,1,1", "s1,nan,1,1", "s1,1,5,1,1"])
def test_read_ratings_names_line_of_invalid_row(tmp_path, row):
    (tmp_path / "ratings.csv").write_text(f"{HEADER}\ns0,,,\n{row}\n")
    with pytest.raises(StorybookError, match=r"ratings\.csv, line 3"):
        read_ratings([tmp_path / "ratings.csv"])


@given(st.lists(st.floats(0, 3), min_size=1), st.sampled_from(",;\t"))
def test_read_ratings_averages_rows_with_same_id(tmp_path_factory, ratings, delimiter):
    path = tmp_path_factory.getbasetemp() / "ratings.csv"
    lines = [HEADER, *(f"s1,{rating},1,2" for rating in ratings)]
    path.write_text("\n".join(lines).replace(",", delimiter))
    assert read_ratings([path])["s1"]["relevance"] == pytest.approx(fmean(ratings))


def test_read_ratings_rejects_repeated_column(tmp_path):
    (tmp_path / "ratings.csv").write_text(f"{HEADER},appeal\ns1,1,1,1,3\n")
    with pytest.raises(StorybookError, match="repeats appeal"):
        read_ratings([tmp_path / "ratings.csv"])
