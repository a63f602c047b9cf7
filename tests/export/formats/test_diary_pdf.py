import re
from functools import partial

import psutil
import pytest
from pypdf import PdfReader

from storybook import Page
from storybook.events import Progress
from storybook.export.formats import diary_pdf
from storybook.jobs.job import Job
from tests.support.processes import wait_until


@pytest.fixture
def entries(create_entry):
    dates = [f"2024-0{month}-0{day}" for month in range(1, 4) for day in (1, 2)]
    return [create_entry(date, f"Text of {date}.") for date in dates]


@pytest.fixture
def write_pdf(library, tmp_path):
    def write_pdf(entries):
        warnings = diary_pdf.write_diary_pdf("Year", entries, library.pictures, tmp_path / "a.pdf")
        return PdfReader(tmp_path / "a.pdf", strict=True), warnings

    return write_pdf


def list_outline(pdf, items):
    return [
        list_outline(pdf, item)
        if isinstance(item, list)
        else (item.title, pdf.get_destination_page_number(item))
        for item in items
    ]


def list_tags_by_page(pdf):
    numbers = pdf.root_object["/StructTreeRoot"]["/ParentTree"]["/Nums"]
    parents = dict(zip(numbers[::2], numbers[1::2], strict=True))
    return [
        [(tag["/S"], pdf.get_page_number(tag["/Pg"])) for tag in parents[page["/StructParents"]]]
        for page in pdf.pages
    ]


def test_multipart_pdf_matches_single_part_pdf(entries, write_pdf, monkeypatch):
    def summarize_pdf():
        pdf, _ = write_pdf(entries[::-1])
        pages = [(page.extract_text(), len(page.images)) for page in pdf.pages]
        return pages, list_outline(pdf, pdf.outline), list_tags_by_page(pdf), pdf.metadata.title

    expected = summarize_pdf()
    assert expected[0][-1][0].endswith("7")
    assert expected[1][4:] == [("March 2024", 5), [("1 March 2024", 5), ("2 March 2024", 6)]]
    monkeypatch.setattr(diary_pdf, "MAX_PART_COST", 5_000)
    assert summarize_pdf() == expected


def test_write_diary_pdf_splits_oversized_entry_without_loss(entries, write_pdf, monkeypatch):
    monkeypatch.setattr(diary_pdf, "MAX_PART_COST", 3_000)
    pages = [Page(text=" ".join(f"w{page}x{i}" for i in range(300))) for page in range(3)]
    pdf, _ = write_pdf([entries[0].but(pages=pages)])
    text = " ".join(page.extract_text() for page in pdf.pages)
    assert re.findall(r"w\dx\d+", text) == " ".join(page.text for page in pages).split()


def test_write_diary_pdf_omits_and_names_damaged_picture(entries, write_pdf, damage_picture):
    damage_picture(entries[0].cover)
    pdf, (warning,) = write_pdf(entries[:2])
    assert warning.startswith("2024-01-01: The picture on page 1 is missing or damaged")
    assert "Text of 2024-01-01." in pdf.pages[1].extract_text()
    assert len(pdf.pages[1].images) == 1


def test_stopped_job_kills_subprocess_and_leaves_no_file(entries, library, tmp_path):
    entry = entries[0].but(pages=[Page(text="word " * 10_000)] * 100)
    path = tmp_path / "output" / "a.pdf"
    job = Job(partial(diary_pdf.write_diary_pdf, "Year", [entry], library.pictures, path))
    existing_children = set(psutil.Process().children())
    job.start_thread("export")
    (worker,) = wait_until(lambda: set(psutil.Process().children()) - existing_children)
    job.stop()
    wait_until(lambda: job.done)
    assert job.progress == Progress("Laying out January 2024", 0, 10)
    assert not worker.is_running()
    assert not list(path.parent.iterdir())
