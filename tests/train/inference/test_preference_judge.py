from hypothesis import given
from hypothesis import strategies as st

from tests.train.record_files import create_record
from train.data.preference_pairs import SampleSet
from train.inference.preference_judge import Grade, grade_with_metrics, parse_grades


@given(st.lists(st.builds(Grade, st.integers(1, 5), st.integers(1, 12)), min_size=1, max_size=12))
def test_parse_grades_requires_every_sample_in_any_order(grades):
    lines = [f"Version {n}: score {g.score}, rank {g.rank}" for n, g in enumerate(grades, start=1)]
    assert parse_grades(len(grades), "\n".join(reversed(lines))) == grades
    assert parse_grades(len(grades), "\n".join(lines[1:])) is None


def test_grade_with_metrics_ranks_reference_above_repetitive_story():
    reference = create_record("a", ["We met a fox.", "We met a hen.", "We met an owl."])
    repetitive = create_record("a", ["It is so so very so so very nice."] * 3)
    sample_set = SampleSet(id="a", record=reference, samples=(reference, repetitive))
    reference_grade, repetitive_grade = grade_with_metrics(sample_set)
    assert 1 <= repetitive_grade.score < 3 <= reference_grade.score <= 5
