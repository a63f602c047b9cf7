import shutil
import subprocess
from pathlib import Path

import pytest

from storybook import design
from tests.export.conftest import PAGE_TEXTS
from tests.export.export_parsers import extract_epub_text, get_only_file, read_zip

LONG_TEXT = " ".join(f"This is sentence {number}." for number in range(150))


def test_epub_has_fixed_layout_and_alt_text(create_book, run_export):
    files = read_zip(get_only_file(run_export(create_book(), "epub")))
    assert b"pre-paginated" in files["book/package.opf"]
    assert b'alt="View 2."' in files["book/page-2.xhtml"]


def test_epub_continues_long_text_on_extra_pages(create_book, run_export):
    content = get_only_file(run_export(create_book([PAGE_TEXTS[0], LONG_TEXT]), "epub"))
    assert "book/page-2-2.xhtml" in read_zip(content)
    assert extract_epub_text(content) == f"{PAGE_TEXTS[0]} {LONG_TEXT}"


@pytest.mark.skipif(not shutil.which("epubcheck"), reason="needs EPUBCheck")
@pytest.mark.parametrize("narrated", [False, pytest.param(True, marks=pytest.mark.model)])
def test_epub_passes_epubcheck(create_book, run_export, tmp_path, narrated):
    texts = ["<b>Tom & Zoë</b> ran. They hid!", "" if narrated else LONG_TEXT]
    book = create_book(texts, byline="A & B")
    matter = {"dedication": "For A", "blurb": "B", "isbn": "0306406152", "about_author": "C"}
    book = design.set_book_design(book, layout="across", author_picture=book.cover, **matter)
    export = run_export(book, "epub", narrated=narrated)
    program = Path(shutil.which("epubcheck"))
    is_jar = program.read_bytes().startswith(b"PK\x03\x04")  # As packaged by Debian.
    command = [*(["java", "-jar"] if is_jar else []), program, *export.save(tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "0 errors / 0 warnings" in result.stdout, result.stderr
    if narrated:
        files = read_zip(get_only_file(export))
        assert (
            files.get("book/page-1.smil", files.get("book/page-1-facing.smil")).count(b"<audio")
            == 2
        )


def test_epub_of_right_to_left_book_progresses_leftward(create_book, run_export):
    files = read_zip(get_only_file(run_export(create_book(["העז אכלה את הכובע שלי."]), "epub")))
    assert b'page-progression-direction="rtl"' in files["book/package.opf"]
