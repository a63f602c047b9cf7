import pytest

from storybook.writer.engine import WriterInfo
from tests.support.tiny_models.training_writers import make_records
from train.stages import sample


class SeedEchoEngine:
    info = WriterInfo("seed-echo", "in a test")
    request_count = 0

    def generate_stream(self, messages, sampling):
        self.request_count += 1
        yield f"Number {sampling.seed} came by."


@pytest.fixture
def record(tmp_path):
    return make_records(tmp_path, 1)[0]


@pytest.fixture
def engine(monkeypatch):
    engine = SeedEchoEngine()
    monkeypatch.setattr(sample, "load_local_engine", lambda *_, **__: None)
    monkeypatch.setattr(sample, "enable_feature_cache", lambda *_: None)
    monkeypatch.setattr(sample, "SamplingOverrideEngine", lambda *_: engine)
    return engine


def generate_sets(record, completed_ids=(), **values):
    options = sample.Options(output="unused", data=["unused"], samples=3, **values)
    return list(sample.generate_sample_sets(SeedEchoEngine(), record, options, set(completed_ids)))


def get_images(record):
    return [page.image for page in record.pages]


def test_reordered_option_adds_set_with_shuffled_images(record):
    ordered, shuffled = generate_sets(record, reordered=1)
    assert len(ordered.samples) == 3 and ordered.record == shuffled.record == record
    assert all(story.title != record.title for story in ordered.samples)
    assert get_images(ordered.samples[2]) == get_images(record) != get_images(shuffled.samples[0])
    assert sorted(get_images(shuffled.samples[0])) == sorted(get_images(record))


def test_completed_set_is_skipped_without_changing_later_sets(record):
    assert generate_sets(record, [record.id], reordered=1) == generate_sets(record, reordered=1)[1:]


def test_page_level_samples_share_prefix(record):
    sample_sets = generate_sets(record, level="page", pages=5)
    assert [sample_set.page for sample_set in sample_sets] == [1, 2, 3]
    assert len({story.pages[0].text for story in sample_sets[1].samples}) == 1
    assert len({story.pages[1].text for story in sample_sets[1].samples}) == 3


def test_predicted_pages_have_generated_notes(record):
    (sample_set,) = generate_sets(record, predicted=1)
    notes = [page.note for page in sample_set.samples[0].pages]
    assert notes[: sample_set.shown] == [page.note for page in record.pages[: sample_set.shown]]
    assert notes[-1].startswith("Number")


def test_diary_is_neither_predicted_nor_reordered(record):
    diary = record.model_copy(update={"kind": "diary"})
    (sample_set,) = generate_sets(diary, predicted=1, reordered=1)
    assert sample_set.shown is None


def test_run_warns_about_duplicate_record_id(tmp_path, record, engine, caplog):
    sample.run(sample.Options(output=tmp_path / "out.jsonl", data=[tmp_path / "records.jsonl"] * 2))
    assert f"Several records have the id {record.id}." in caplog.text


def test_run_regenerates_only_truncated_last_line(tmp_path, engine):
    make_records(tmp_path, 3)
    options = sample.Options(output=tmp_path / "out.jsonl", data=[tmp_path / "records.jsonl"])
    sample.run(options)
    expected, request_count = options.output.read_bytes(), engine.request_count
    options.output.write_bytes(expected[:-50])
    sample.run(options)
    assert options.output.read_bytes() == expected
    assert engine.request_count == request_count + request_count // 3
