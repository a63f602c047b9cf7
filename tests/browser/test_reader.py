"""The exported reader, opened as a file."""

import io
import wave

import pytest
from playwright.sync_api import expect

from storybook import Book, Page
from storybook.export import ExportOptions, export_book
from storybook.export.narration import Recording

pytestmark = pytest.mark.browser


@pytest.fixture
def open_reader(library, album, open_page, tmp_path):
    def open_reader(narrated=False, **options):
        picture = library.pictures.add_photo(album[0])
        texts = ["The goat woke up early. Then it ate my hat.", "We went home."]
        book = Book(title="Goat", pages=tuple(Page(text=text, picture=picture) for text in texts))
        result = export_book(book, library.pictures, "html", ExportOptions(narrated=narrated))
        return open_page(result.save(tmp_path)[0].as_uri(), **options)

    return open_reader


def test_reader_turns_pages_by_keyboard_and_swipe(open_reader):
    page = open_reader(has_touch=True, viewport={"width": 390, "height": 800})
    page.keyboard.press("ArrowRight")
    expect(page.locator("#page-indicator")).to_have_text("1 / 2")
    for event, x in (("pointerdown", 300), ("pointerup", 100)):
        page.dispatch_event(
            "#book", event, {"pointerType": "touch", "isPrimary": True, "clientX": x}
        )
    expect(page.get_by_text("We went home.")).to_be_visible()
    page.keyboard.press("Home")
    expect(page.locator("#page-indicator")).to_have_text("Cover")


@pytest.mark.model
def test_narration_highlights_each_sentence_in_order(open_reader):
    page = open_reader(narrated=True)
    page.get_by_role("button", name="Read to me").click()
    for sentence in ("The goat woke up early.", "Then it ate my hat.", "We went home."):
        page.wait_for_selector(f".speaking:has-text('{sentence}')", timeout=20_000)
    expect(page.locator("#narration-toggle")).to_have_attribute("aria-pressed", "false")


@pytest.fixture
def narrated_reader_url(library, tmp_path, monkeypatch):
    """A reader whose every sentence is a second of silence, so that no voice is needed."""

    def narrate_silently(passages, *_):
        buffer = io.BytesIO()
        with wave.open(buffer, "wb") as audio:
            audio.setparams((1, 2, 8000, 0, "NONE", ""))
            audio.writeframes(bytes(16_000))
        return [Recording(buffer.getvalue(), [0, 1])] * len(passages), []

    monkeypatch.setattr("storybook.export.formats.html.narrate_passages", narrate_silently)
    book = Book(title="Goat", pages=(Page(text="We went home."),))
    return export_book(book, library.pictures, "html").save(tmp_path)[0].as_uri()


def test_reader_plays_automatically_with_play_fragment(open_page, narrated_reader_url):
    page = open_page(narrated_reader_url)
    expect(page.locator("#narration-toggle")).to_have_attribute("aria-pressed", "false")
    page.mouse.click(1, 1)  # A user gesture on this origin permits autoplay after the reload.
    page.evaluate("location.hash = '#play'; location.reload()")
    expect(page.locator("#page-indicator")).to_have_text("End")


def test_reader_shows_play_button_if_autoplay_is_blocked(open_page, narrated_reader_url):
    page = open_page("about:blank")
    page.add_init_script("""
        const play = HTMLMediaElement.prototype.play;
        HTMLMediaElement.prototype.play = () => {
          HTMLMediaElement.prototype.play = play;
          return Promise.reject(new DOMException("", "NotAllowedError"));
        };
    """)
    page.goto(f"{narrated_reader_url}#play")
    page.get_by_role("button", name="Start reading aloud").click()
    expect(page.locator("#play-prompt")).to_be_hidden()
    expect(page.locator("#page-indicator")).to_have_text("End")
