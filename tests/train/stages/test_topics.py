from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.train.fake_teacher import CallbackEngine, install_engine
from tests.train.record_files import create_record, run_stage
from train.inference.cached_engine import CachedEngine
from train.stages import topics


@pytest.fixture
def off_topic_engine(tmp_path):
    return CachedEngine(CallbackEngine(lambda _: "Dragons"), tmp_path)


def test_run_assigns_merged_topic_or_generates_one(tmp_path, monkeypatch):
    replies = {"cake": "Parties", "candle": "**Topic:** parties.", "gift": "Fete", "moon": "Sky"}

    def respond(prompt):
        if "means the same" in prompt:
            return "Parties" if '"Fete"' in prompt else "none"
        if "fits the story" in prompt:
            return "None." if "moon" in prompt else "1. parties"
        return next(reply for keyword, reply in replies.items() if keyword in prompt)

    install_engine(monkeypatch, CallbackEngine(respond))
    records = [create_record(keyword, [f"A {keyword}."]) for keyword in replies]
    results, report = run_stage(topics, tmp_path, [*records, create_record("empty", [""])])
    assert [record.topic for record in results] == ["Parties"] * 3 + ["Sky"]
    assert report == {
        "records": 4,
        "left_out": {"no story": 1},
        "proposed": 3,
        "after_merging": 2,
        "pool": {"Parties": 3},
        "outside_the_pool": 1,
    }


def test_assign_topic_rejects_reply_outside_pool(off_topic_engine):
    assert topics.assign_topic(off_topic_engine, "A story.", ["Pets"]) is None


def test_merge_topics_combines_equal_stems(off_topic_engine):
    counts = Counter({"Pets and games": 2, "Game, pet": 1, "Sea": 1})
    assert topics.merge_topics(off_topic_engine, counts) == {"Pets and games": 3, "Sea": 1}


@given(st.text())
def test_parse_topic_returns_single_line_or_none(reply):
    assert "\n" not in (topics.parse_topic(reply) or "")
