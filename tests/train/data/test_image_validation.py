import pytest

from tests.train.record_files import create_record
from train.data.image_validation import ImageValidator


@pytest.fixture
def records(make_photos):
    return [
        create_record("valid", ["x"], make_photos(1), note="A note."),
        create_record("with-note", ["x"], ["missing.jpg"], note="A note."),
        create_record("without-note", ["x"], ["missing.jpg"]),
    ]


def test_filter_records_skips_and_logs_unreadable_images(records, tmp_path, caplog):
    assert list(ImageValidator(tmp_path).filter_records(records)) == records[:1]
    assert "with-note" in caplog.messages[0] and "missing.jpg" in caplog.messages[0]
    assert caplog.messages[-1].endswith(": 2.")


def test_filter_records_falls_back_only_if_every_page_has_note(records, tmp_path):
    results = ImageValidator(tmp_path).filter_records(records, fall_back_to_notes=True)
    assert list(results) == [records[0], create_record("with-note", ["x"], note="A note.")]
