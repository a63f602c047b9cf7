import zipfile

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook import Request, StorybookError, limits
from storybook.errors import UnavailableError
from storybook.manuscript import Manuscript, parse_manuscript, read_manuscript

TEXT = "# Zoë’s Boat\n\nZoë had a boat,\n    a *very* small boat.\n\nAnd then…\n"
EXPECTED = Manuscript("Zoë’s Boat", ("Zoë had a boat,\n    a *very* small boat.", "And then…"))

lines = st.from_regex(r" {0,3}[a-zé*_<🐻][a-z *_>#-]{0,9}[a-z.]", fullmatch=True)
stanzas = st.lists(lines, min_size=1, max_size=3).map("\n".join)
page_texts = st.lists(stanzas, min_size=1, max_size=2).map("\n\n".join)


@given(st.sampled_from(["", "A Title"]), st.lists(page_texts, min_size=1, max_size=4))
def test_parse_manuscript_inverts_format_text(title, pages):
    manuscript = Manuscript(title, tuple(pages))
    assert parse_manuscript(manuscript.format_text()) == manuscript


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n"])
def test_read_manuscript_ignores_encoding_and_line_endings(tmp_path, encoding, newline):
    path = tmp_path / "boat.txt"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_manuscript(path) == EXPECTED


@pytest.mark.parametrize("heading", ["# *Up*", "Up\n===", '---\ntitle: "Up"\ntags:\n  - a\n---'])
def test_markdown_loses_markup_and_keeps_words_and_lines(heading):
    text = f"{heading}\n\n## One\n\n- **Go**, [Bo](x)!\\\n1. 2 * 3 <b>\n\n![a](a.png)\n\nEnd"
    expected = Manuscript("Up", ("One\n- Go, Bo!\n1. 2 * 3 <b>", "End"))
    assert parse_manuscript(text, is_markdown=True) == expected


def test_docx_splits_at_empty_paragraphs(tmp_path):
    document = docx.Document()
    document.add_heading(EXPECTED.title, 0)
    for text in ["Zoë had a boat,", "    a *very* small boat.", "", "And then…"]:
        document.add_paragraph(text)
    document.save(tmp_path / "boat.docx")
    assert read_manuscript(tmp_path / "boat.docx") == EXPECTED


def test_docx_keeps_stanzas_between_page_breaks_and_accepts_tracked_changes(tmp_path):
    document = docx.Document()
    for text in ["One\ntwo", "", "Three"]:
        document.add_paragraph(text)
    document.add_page_break()
    paragraph = document.add_paragraph("Four")
    for tag, text in [("w:ins", " five"), ("w:del", " six")]:
        change = docx.oxml.OxmlElement(tag)
        change.append(paragraph.add_run(text).element)
        paragraph.paragraph_format.element.append(change)
    document.save(tmp_path / "a.docx")
    assert read_manuscript(tmp_path / "a.docx").pages == ("One\ntwo\n\nThree", "Four five")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"# Only a title", "no text for a page"),
        ("a.txt", b"x\n\n" * 101, "101 pages, and the limit is 100"),
        ("a.txt", "Zoë".encode("cp1252"), "not UTF-8"),
        ("a.txt", "Zoe".encode("utf-16-le"), "U\\+0000"),
        ("a.rtf", b"{\\rtf1}", "Save it as .docx"),
        ("a.docx", b"text", "not a valid .docx"),
        ("a.md", None, "No such file"),
    ],
)
def test_read_manuscript_names_file_and_cause(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(StorybookError, match=f"^{name}: .*{message}"):
        read_manuscript(tmp_path / name)


def test_docx_over_unpacked_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MANUSCRIPT_BYTES", 5_000)
    with zipfile.ZipFile(tmp_path / "a.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * 6_000)
    with pytest.raises(StorybookError, match="unpacked file has 6,000 bytes"):
        read_manuscript(tmp_path / "a.docx")


@pytest.mark.parametrize("illustrate", [True, False])
def test_manuscript_keeps_text_and_is_drawn_from_scenes(studio, engine, illustrator, illustrate):
    engine.script = scenes = ["A girl sits in a boat.", "A wave lifts the hull."]
    expected_scenes = list(scenes)
    book = studio.illustrate_manuscript(EXPECTED, Request(illustrate=illustrate)).result()
    assert bool(engine.requests) == illustrate
    book = studio.draw(book.id).result()
    assert Manuscript(book.title, tuple(page.text for page in book.pages)) == EXPECTED
    assert {page.author for page in book.pages} == {"user"}
    assert [request.scene for request in illustrator.requests] == expected_scenes


def test_manuscript_is_kept_when_writer_fails(studio, engine):
    engine.script = [UnavailableError("No writer.")]
    with pytest.raises(UnavailableError):
        studio.illustrate_manuscript(EXPECTED).result()
    (book,) = studio.library.books()
    assert tuple(page.text for page in book.pages) == EXPECTED.pages
