import pytest

from storybook.errors import UnavailableError
from tests.support.fake_models import FakeEngine
from tests.train.fake_teacher import install_engine
from tests.train.record_files import create_record, run_stage
from train.stages import captions


def test_interrupted_run_resumes_without_repeating_requests(tmp_path, monkeypatch, make_photos):
    first, second = make_photos(2)
    records = [
        create_record("a", ["x", "y"], [first, second]),
        create_record("invalid", ["x"], [tmp_path / "missing.jpg"]),
        create_record("b", ["z"], [first], note="Existing note."),
    ]
    replies = ["A dog. More.", "A dog runs. It is", UnavailableError("down"), "A cat.", "It sits."]
    engine = install_engine(monkeypatch, FakeEngine(replies))
    with pytest.raises(UnavailableError):
        run_stage(captions, tmp_path, records)
    results, report = run_stage(captions, tmp_path, records)
    assert [(page.note, page.caption) for record in results for page in record.pages] == [
        ("A dog.", "A dog runs."),
        ("A cat.", "It sits."),
        ("Existing note.", "A dog runs."),
    ]
    assert len(engine.requests) == 5
    assert report["left_out"] == {"missing picture": 1}


@pytest.mark.model
def test_real_model_gives_each_image_distinct_caption(tmp_path, monkeypatch, real_writer, album):
    install_engine(monkeypatch, real_writer)
    records = [create_record("a", ["", ""], album[:2])]
    (record,), _ = run_stage(captions, tmp_path, records, max_tokens=50)
    assert all(len(page.caption.split()) > 5 and page.note for page in record.pages)
    assert record.pages[0].caption != record.pages[1].caption
