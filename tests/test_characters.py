import pytest

from storybook import Book, Character, Page, Request, StorybookError, characters, design
from storybook.manuscript import Manuscript

CAST = [Character(name="Mia"), Character(name="Bo", look="a brown terrier")]


def list_names(book):
    return [[m.name for m in cast] for cast in characters.resolve_page_characters(book).values()]


def create_book(*texts):
    return Book(request=Request(cast=CAST), pages=[Page(text=text) for text in texts])


def test_proposal_carries_characters_over_pronouns():
    book = create_book("Bo’s boat.", "And then…", "He saw Mia.", "Mia said she had a boat.")
    assert list_names(book) == [["Bo"], ["Bo"], ["Mia", "Bo"], ["Mia"]]


def test_user_choice_overrides_proposal_and_carries_forward():
    book = create_book("Mia ran.", "Mia slept.", "He barked.")
    book = characters.set_page_characters(book, book.pages[0].id, ["Bo"])
    book = characters.set_page_characters(book, book.pages[1].id, [])
    assert list_names(Book.model_validate_json(book.model_dump_json())) == [["Bo"], [], ["Bo"]]


def test_set_page_characters_rejects_unknown_name():
    book = create_book("Mia ran.")
    with pytest.raises(StorybookError, match="Al is not in"):
        characters.set_page_characters(book, book.pages[0].id, ["Al"])


def test_illustration_uses_approved_and_cast_pictures_and_frame(studio, illustrator, make_photos):
    pictures = studio.library.pictures
    portrait = pictures.add_photo(make_photos(1)[0])
    request = Request(cast=[CAST[1].but(picture=portrait)])
    manuscript = Manuscript("Bo", ("Bo ran.", "He sat.", "He ate.", "He slept."))
    book = studio.illustrate_manuscript(manuscript, request).result()
    assert illustrator.requests[0].style == "watercolour"
    for page in book.pages[1:3]:
        studio.edit(book.id, characters.set_picture_approval, page.id)
    studio.edit(book.id, design.set_page_design, book.pages[3].id, layout="across")
    studio.draw(book.id, [book.pages[3].id]).result()
    expected = tuple(map(pictures.get_path, [*(p.picture for p in book.pages[1:3]), portrait]))
    last = illustrator.requests[-1]
    assert (last.references, last.context_paths, last.aspect_ratio) == (expected[:1], expected, 2)


def test_redrawn_picture_is_not_approved(studio):
    book = studio.tell([], Request(hint="A fox bakes", pages=1)).result()
    studio.edit(book.id, characters.set_picture_approval, book.pages[0].id)
    assert not studio.draw(book.id, [book.pages[0].id]).result().pages[0].is_picture_approved
