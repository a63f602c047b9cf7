"""Rewrites a finished PDF for a print service: without transparency, or in reverse order."""

import io
from collections.abc import Iterable
from typing import Any

from PIL import Image
from pypdf import PageObject, PdfReader, PdfWriter

from storybook.events import Progress
from storybook.export.layout.images import wrap_jpeg_in_pdf
from storybook.export.layout.typst import compile_template

_JPEG_QUALITY = 95


def flatten_transparency(pdf: bytes, dpi: int) -> tuple[bytes, list[int]]:
    """Return `pdf` with its transparent pages rasterized at `dpi`, and their page numbers."""
    pages = dict(enumerate(PdfReader(io.BytesIO(pdf)).pages, start=1))
    numbers = [number for number, page in pages.items() if has_transparency(page)]
    for index, number in enumerate(numbers):
        box = pages[number].mediabox
        png, _ = compile_template(
            "raster",
            {"number": number, "width": box.width, "height": box.height},
            {},
            use_system_fonts=False,
            format="png",
            progress=Progress("Flattening the pages", index, len(numbers)),
            files={"pages.pdf": pdf},
            ppi=dpi,
        )
        image, jpeg = Image.open(io.BytesIO(png)).convert("RGB"), io.BytesIO()
        image.save(jpeg, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
        page_pdf = wrap_jpeg_in_pdf(jpeg.getvalue(), image, (box.width, box.height))
        pages[number] = PdfReader(io.BytesIO(page_pdf)).pages[0]
    return (_write_pages(pages.values()) if numbers else pdf), numbers


def reverse_pages(pdf: bytes) -> bytes:
    return _write_pages(list(PdfReader(io.BytesIO(pdf)).pages)[::-1])


def has_transparency(owner: Any) -> bool:
    """Return whether a page, form or Type 3 font uses a soft mask, opacity or blend mode."""
    resources = owner["/Resources"] if "/Resources" in owner else {}
    for category in ("/XObject", "/Font", "/ExtGState", "/Pattern"):
        for reference in resources[category].values() if category in resources else ():
            item = reference.get_object()
            if (
                item.get("/SMask", "/None") != "/None"
                or item.get("/BM", "/Normal") != "/Normal"
                or min(item.get("/ca", 1), item.get("/CA", 1)) < 1
                or has_transparency(item)
            ):
                return True
    return False


def _write_pages(pages: Iterable[PageObject]) -> bytes:
    writer, output = PdfWriter(), io.BytesIO()
    for page in pages:
        writer.add_page(page)
    writer.write(output)
    return output.getvalue()
