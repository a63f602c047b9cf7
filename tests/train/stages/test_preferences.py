import json

import pytest

from storybook.errors import StorybookError
from tests.support.tiny_models.training_writers import make_records, write_lines
from tests.train.fake_teacher import CallbackEngine, install_engine
from tests.train.record_files import create_sample_set, save_records
from train.data.preference_pairs import PreferencePair
from train.stages import preferences

CORRECTED_TEXTS = ["Better one.", "Sample B.", "Better three."]
CORRECTION = {"id": "set", "sample": 2, "title": "New", "corrected": CORRECTED_TEXTS}


@pytest.fixture
def sample_set(tmp_path):
    record = make_records(tmp_path, 1)[0]
    return create_sample_set(record.model_copy(update={"topic": "Farm visit"}))


@pytest.fixture
def build_pairs(tmp_path, sample_set):
    def run_stage(*annotations, sample_set=sample_set, **options):
        if annotations:
            options["scores"] = [write_lines(tmp_path / "scores.jsonl", annotations)]
        data = [save_records(tmp_path / "samples.jsonl", sample_set)]
        preferences.run(preferences.Options(output=tmp_path / "pairs.jsonl", data=data, **options))
        return list(PreferencePair.read([tmp_path / "pairs.jsonl"]))

    return run_stage


@pytest.fixture
def judge(monkeypatch):
    reply = "**Version 1**: score 4, rank 2\nVersion 2: score 4, rank 1\n"
    reply += "Version 3: Score: 2, Rank: 3"
    return install_engine(monkeypatch, CallbackEngine(lambda _: reply))


def test_scores_pair_best_with_worst(build_pairs, sample_set):
    (pair,) = build_pairs({"id": "set", "scores": [3, 1, 4]})
    assert (pair.chosen, pair.rejected) == (sample_set.samples[2], sample_set.samples[1])


@pytest.mark.parametrize("scores", [[4, 5, 4], [1, 2, 2]])
def test_one_sided_scores_require_keep_one_sided(build_pairs, scores):
    with pytest.raises(StorybookError, match="scores on one side of 3: 1"):
        build_pairs({"id": "set", "scores": scores})
    assert len(build_pairs({"id": "set", "scores": scores}, keep_one_sided=True)) == 1


def test_story_correction_gives_one_pair(build_pairs, sample_set):
    (pair,) = build_pairs(CORRECTION)
    assert (pair.chosen.title, pair.get_compared_texts(pair.chosen)) == ("New", CORRECTED_TEXTS)
    assert pair.rejected == sample_set.samples[1]


def test_page_corrections_give_one_pair_per_changed_page(build_pairs):
    first, third = build_pairs(CORRECTION, corrections="page")
    assert (first.page, third.page) == (1, 3)
    assert [page.text for page in third.rejected.pages] == [*CORRECTED_TEXTS[:2], "We met owl 0."]


def test_correction_of_page_level_set_replaces_that_page(build_pairs, sample_set):
    page_set = sample_set.model_copy(update={"page": 2})
    (pair,) = build_pairs({"id": "set", "corrected": ["Better."]}, sample_set=page_set)
    assert pair.get_compared_texts(pair.chosen) == ["Better."]
    assert pair.get_compared_texts(pair.rejected) == ["Sample A."]


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"id": "set", "scores": [1, 5]}, "3 samples, but 2 scores"),
        ({"id": "set", "scores": [1, 9, 2]}, "scores.jsonl, line 1: scores.1"),
        ({"id": "sett", "scores": [1, 5, 2]}, "id sett"),
        ({"id": "set", "corrected": ["One."]}, "3 pages to correct, not 1"),
        ({"id": "set", "corrected": ["One."], "sample": 4}, "no sample 4"),
        ({"id": "set"}, "either scores or corrected"),
    ],
)
def test_invalid_annotation_fails_and_preserves_output(tmp_path, build_pairs, annotation, message):
    expected = build_pairs({"id": "set", "scores": [3, 1, 4]})
    with pytest.raises(StorybookError, match=message):
        build_pairs(annotation)
    assert list(PreferencePair.read([tmp_path / "pairs.jsonl"])) == expected


def test_judge_rank_breaks_score_ties(judge, build_pairs, sample_set, tmp_path):
    (pair,) = build_pairs()
    assert (pair.chosen, pair.rejected) == sample_set.samples[1:]
    assert json.loads((tmp_path / "pairs.report.json").read_bytes()) == {"pairs": 1}


def test_judge_prompt_contains_topic_reference_and_images(judge, build_pairs):
    build_pairs()
    assert all(part in repr(judge.requests) for part in ("Farm visit", "We met fox 0.", "owl.png"))


def test_second_run_uses_cached_judge_reply(judge, build_pairs):
    assert build_pairs() == build_pairs()
    assert len(judge.requests) == 1
