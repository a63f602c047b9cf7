import datetime as dt
import hashlib
import json
import re
import zoneinfo

import pytest

from storybook.export.archive import build_zip
from storybook.export.formats.day_one_writer import iterate_files
from storybook.export.importing import import_file

CAPTURE_TIMES = ["2024-04-13T08:00:00-04:00", "2024-04-15T00:10:00+05:45", "2024-05-01T23:59:00"]


def test_iterate_files_matches_day_one_schema(library, create_entry):
    books = [create_entry(time[:10], taken_at=time) for time in CAPTURE_TIMES]
    books.append(create_entry("2024-06-01"))
    files = dict(iterate_files(books, library.pictures, []))
    journal = json.loads(files["Journal.json"])
    assert journal["metadata"] == {"version": "1.0"}
    assert journal["entries"][0]["creationDate"] == "2024-04-13T12:00:00Z"
    for entry, book in zip(journal["entries"], books, strict=True):
        assert re.fullmatch("[0-9A-F]{32}", entry["uuid"])
        created_at = dt.datetime.strptime(entry["creationDate"], "%Y-%m-%dT%H:%M:%S%z")
        assert created_at.astimezone(zoneinfo.ZoneInfo(entry["timeZone"])).date() == book.date
        (photo,) = entry["photos"]
        content = files[f"photos/{photo['md5']}.{photo['type']}"]
        assert hashlib.md5(content).hexdigest() == photo["md5"] and b"Exif" not in content
        assert f"\n![](dayone-moment://{photo['identifier']})\n" in entry["text"]


@pytest.mark.parametrize(
    "time", ["0023-04-13T08:00:00-04:00", "0001-01-01T00:30:00+05:00", "9999-12-31T23:00:00-05:00"]
)
def test_round_trip_keeps_entry_with_implausible_year(
    library, other_library, create_entry, tmp_path, caplog, time
):
    book = create_entry(time[:10], taken_at=time)
    (tmp_path / "a.zip").write_bytes(build_zip(dict(iterate_files([book], library.pictures, []))))
    (imported,) = import_file(tmp_path / "a.zip", other_library)
    assert (imported.date, imported.pages[0].text) == (book.date, "A quiet day.")
    assert f"year needs correcting: 1 ({book.date})" in caplog.text


def test_iterate_files_omits_and_names_damaged_picture(library, create_entry, damage_picture):
    books, warnings = [create_entry("2024-04-13"), create_entry("2024-04-14")], []
    damage_picture(books[0].cover)
    journal = json.loads(dict(iterate_files(books, library.pictures, warnings))["Journal.json"])
    assert ["photos" in entry for entry in journal["entries"]] == [False, True]
    assert journal["entries"][0]["text"] == "# A day\n\nA quiet day."
    assert [warning[:11] for warning in warnings] == ["2024-04-13:"]
