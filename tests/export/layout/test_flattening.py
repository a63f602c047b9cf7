import typst

from storybook.export.layout.flattening import flatten_transparency, has_transparency
from tests.export.export_parsers import get_size_inches, read_pdf_pages

SOURCE = b"""
#set page(width: 1in, height: 2in, margin: 0pt)
Opaque
#page(rect(width: 100%, height: 100%, fill: rgb(255, 0, 0, 128)))
"""


def test_flatten_transparency_rasterizes_only_transparent_pages():
    pdf, page_numbers = flatten_transparency(typst.compile(SOURCE), dpi=100)
    first, second = read_pdf_pages(pdf)
    assert page_numbers == [2]
    assert first.extract_text() == "Opaque"
    assert not has_transparency(second)
    assert get_size_inches(second) == (1, 2)
    image = second.images[0].image
    assert image.size == (100, 200)
    red, green, _ = image.getpixel((50, 100))
    assert red > 250 and 120 < green < 135
