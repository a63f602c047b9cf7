import pytest
from PIL import Image, ImageDraw

from storybook import Book, Page, design
from storybook.export.layout.document import build_document
from storybook.export.layout.geometry import PageGeometry
from storybook.export.layout.placement import place_cover_image, place_page_images

GEOMETRY = PageGeometry(8.5, 8.5)


@pytest.fixture
def create_subject_book(library):
    def create_subject_book(size, subject_box):
        image = Image.new("RGB", size, "darkseagreen")
        ImageDraw.Draw(image).ellipse(subject_box, "saddlebrown")
        return Book(pages=(Page(text="A dog.", picture=library.pictures.add_image(image)),))

    return create_subject_book


def get_visible_box(placement):
    frame, scale = placement.frame, placement.dpi
    left, top = frame.crop_left * scale, frame.crop_top * scale
    return left, top, left + frame.width * scale, top + frame.height * scale


@pytest.mark.parametrize("top, bottom", [(20, 250), (330, 580), (15, 585)])
def test_cover_crop_keeps_subject(create_subject_book, library, top, bottom):
    document = build_document(create_subject_book((600, 600), (180, top, 420, bottom)))
    box = get_visible_box(place_cover_image(document, GEOMETRY, library.pictures))
    assert box[1] <= top and bottom <= box[3]


@pytest.mark.parametrize("left", [30, 620])
def test_full_page_crop_keeps_subject(create_subject_book, library, left):
    book = create_subject_book((900, 450), (left, 100, left + 250, 350))
    box = get_visible_box(
        place_page_images(build_document(book, "full"), GEOMETRY, library.pictures)[1]
    )
    assert box[0] <= left and left + 250 <= box[2]


@pytest.mark.parametrize(("left", "is_text_on_left"), [(80, False), (570, True)])
def test_text_across_pages_avoids_subject(create_subject_book, library, left, is_text_on_left):
    document = build_document(
        create_subject_book((900, 450), (left, 30, left + 250, 420)), "across"
    )
    placement = place_page_images(document, GEOMETRY, library.pictures)[1]
    assert placement.is_text_on_left == is_text_on_left


def test_user_crop_is_clamped_to_picture(create_subject_book, library):
    book = create_subject_book((600, 600), (0, 0, 10, 10))
    book = design.set_crop(book, book.pages[0].id, x=1, y=0.5, zoom=2)
    placement = place_page_images(build_document(book, "spread"), GEOMETRY, library.pictures)[1]
    assert get_visible_box(placement) == pytest.approx((300, 150, 600, 450))
