import json

import pytest

from storybook.book import Character
from storybook.errors import StorybookError
from tests.train.record_files import create_record, save_records
from train.data.records import Rewrite
from train.stages import check

TEXT = "We walked up the long hill behind the farm, and the dog ran on ahead of us."


@pytest.fixture
def options(tmp_path):
    valid = create_record("a", [TEXT], note="A hill.", title="Up", kind="picture-book", ages="2-5")
    invalid = create_record(
        "b",
        [TEXT, "In the background we saw Kaitlyn wave at Kwaitlyn and"],
        [None, "missing.jpg"],
        cast=(Character(name="Bo"),),
        rewrites=(Rewrite(page=3, instruction="Shorter.", text="Up."),),
    )
    path = save_records(tmp_path / "in.jsonl", valid, invalid, valid)
    return check.Options(data=[path], output=tmp_path / "check.json", strict=True)


def test_strict_run_reports_each_defect_and_fails(options):
    with pytest.raises(StorybookError, match="13 faults"):
        check.run(options)
    defects = json.loads(options.output.read_text())["faults"]
    assert {category: len(locations) for category, locations in defects.items()} == {
        "no title": 1,
        "unused name": 1,
        "respelt name": 1,
        "no note": 2,
        "too short": 1,
        "caption language": 1,
        "unfinished sentence": 1,
        "no such page": 1,
        "missing picture": 1,
        "duplicate page": 1,
        "duplicate id": 1,
        "duplicate story": 1,
    }


def test_build_report_counts_coverage(options):
    coverage = check.build_report(options)["coverage"]
    assert coverage["ages"] == {"2-5": 2}
    assert coverage["length"] == {1: 2, 2: 1}
    assert coverage["with"] == {"cast": 1, "pictures": 1, "rewrites": 1}
