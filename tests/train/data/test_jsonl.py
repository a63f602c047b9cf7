import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook.errors import StorybookError
from train.data.jsonl import JsonlModel, write_jsonl


class Row(JsonlModel):
    id: str


@given(st.lists(st.text(st.characters(codec="utf-8"))))
def test_write_jsonl_round_trips_any_text(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    assert write_jsonl((Row(id=row_id) for row_id in ids), path) == len(ids)
    assert [row.id for row in Row.read([path])] == ids


def test_read_accepts_bom_crlf_and_blank_lines(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_bytes('\ufeff{"id": "é"}\r\n\r\n{"id": "b"}'.encode())
    assert [row.id for row in Row.read([path])] == ["é", "b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"id": "\xe9"}', "not UTF-8"),
        (b"{}", "id is required"),
        (b'{"id": "a", "title": "b"}', "title is not a known name"),
        (b'{"id": "a"', ".*EOF while parsing"),
    ],
)
def test_read_names_line_and_cause_of_error(tmp_path, line, message):
    (tmp_path / "rows.jsonl").write_bytes(b'{"id": "a"}\n' + line)
    with pytest.raises(StorybookError, match=rf"rows\.jsonl, line 2: {message}"):
        list(Row.read([tmp_path / "rows.jsonl"]))
