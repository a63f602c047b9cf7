import csv
import json
import shutil
import subprocess
import sys

import pytest

from storybook.errors import StorybookError
from tests.support.processes import ROOT
from train.evaluation.metrics.reference_overlap import compute_overlap
from train.stages.score import score


@pytest.fixture
def published_directory(shared_data):
    return shared_data / "vist-format/metrics"


def test_cider_and_rouge_l_match_published_arel_scores(published_directory):
    run_directory = published_directory / "arel/IRL-init-iter100"
    reference_path = published_directory / "test_reference.json"
    actual = score(run_directory / "prediction_test.json", reference_path)
    expected = json.loads((run_directory / "test_scores.json").read_text())
    assert actual["cider"] == pytest.approx(expected["CIDEr"])
    assert actual["rouge_l"] == pytest.approx(expected["ROUGE_L"])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="requires Java")
def test_meteor_matches_published_arel_score(published_directory):
    run_directory = published_directory / "arel/IRL-init-iter100"
    predictions = json.loads((run_directory / "prediction_test.json").read_text())
    references = json.loads((published_directory / "test_reference.json").read_text())
    stories = {story_id: text for story_id, (text,) in predictions.items()}
    expected = json.loads((run_directory / "test_scores.json").read_text())["METEOR"]
    assert compute_overlap("meteor", stories, references)[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("dataset", ["vist", "vwp"])
@pytest.mark.parametrize("writer", ["gt_test", "llava_vc_p3"])
def test_rovist_nr_matches_each_published_score(published_directory, dataset, writer):
    report = score(published_directory / f"dhm/stories/{dataset}/{writer}.json", per_story=True)
    rows = report["per_story"].items()
    actual = {key: row["rovist_nr"] for key, row in rows if row["rovist_nr"] is not None}
    with (published_directory / f"dhm/scores/{dataset}/{writer}_R.csv").open() as stream:
        expected = {row["story_id"]: float(row["R_score"]) for row in csv.DictReader(stream)}
    assert actual == pytest.approx(expected, abs=1e-9)


def test_score_reads_strings_and_lists_without_importing_torch(tmp_path):
    path = tmp_path / "stories.json"
    path.write_text('{"a": ["We ran.", "We sat."], "b": "Hi", "c": ""}', "utf-8-sig")
    code = (
        "import sys, pathlib, train.stages.score as s; "
        "print(s.score(pathlib.Path(sys.argv[1]))['rovist_nr'], 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, path], cwd=ROOT, text=True)
    assert output.split() == [str(1 - 1 / 6), "False"]


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b'{"a": 1}', b"\xff\xfe", b'{"b": "x"}'])
def test_score_names_invalid_file(tmp_path, content):
    (tmp_path / "stories.json").write_text('{"a": "Hello."}')
    (tmp_path / "invalid.json").write_bytes(content)
    with pytest.raises(StorybookError, match=r"invalid\.json"):
        score(tmp_path / "stories.json", tmp_path / "invalid.json")


def test_score_rejects_duplicate_id(tmp_path):
    (tmp_path / "stories.json").write_text('{"a": "We ran.", "a": "We sat."}')
    with pytest.raises(StorybookError, match="'a' occurs 2 times"):
        score(tmp_path / "stories.json")


@pytest.mark.parametrize("separator", ["\t", "\n", "\N{NO-BREAK SPACE}"])
def test_rouge_l_treats_all_whitespace_as_spaces(tmp_path, separator):
    (tmp_path / "stories.json").write_text(json.dumps({"a": f"we ran{separator}home"}))
    (tmp_path / "references.json").write_text('{"a": "we ran home"}')
    assert score(tmp_path / "stories.json", tmp_path / "references.json")["rouge_l"] == 1
