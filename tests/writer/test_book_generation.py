from pathlib import Path
from unittest.mock import Mock

import pytest

from storybook import Book, Page, Picture, Request, Settings, StorybookError, Studio, edits
from storybook.events import Progress, Words
from storybook.pipeline.model_provider import ModelProvider
from storybook.writer.book_generation import TextResult, prefill_book, rewrite_page, write_book
from storybook.writer.engine import WriterInfo
from tests.support.fake_models import FakeEngine


def get_image_path(picture):
    return Path(picture.id)


def test_write_book_retries_page_that_repeats_earlier_page():
    book = Book(title="River", pages=(Page(scene="A river."), Page(scene="A river.")))
    events = write_book(FakeEngine(["We left.", "we LEFT!", "It rained."]), book, get_image_path)
    texts = [event.text for event in events if isinstance(event, TextResult)]
    assert texts == ["We left.", "It rained."]


def test_write_book_result_equals_last_settled_text():
    book = Book(title="River", pages=(Page(scene="A river."),))
    *_, words, result = write_book(FakeEngine(["We left. Then we"]), book, get_image_path)
    assert words == Words(book.pages[0].id, "We left.", "We left.")
    assert result == TextResult(book.pages[0].id, "We left.")


def test_write_book_reports_each_phase():
    book = Book(pages=(Page(picture=Picture(id="0" * 64, width=1, height=1)),))
    events = write_book(FakeEngine(), book, get_image_path)
    phases = [event.phase for event in events if isinstance(event, Progress)]
    assert phases == ["caption", "title", "text"]


def test_write_book_rejects_unsupported_language():
    engine = FakeEngine()
    engine.info = WriterInfo("small", "", multilingual=False)
    with pytest.raises(StorybookError, match="only English"):
        list(write_book(engine, Book(request=Request(language="Greek")), get_image_path))


@pytest.mark.parametrize(("instruction", "bans"), [("", [True]), ("Shorter.", [False, True])])
def test_rewrite_bans_old_text_except_on_first_attempt_with_instruction(instruction, bans):
    old_text = "We saw a bear by the rock."
    book = Book(title="Bears", pages=(Page(text=old_text, scene="A bear."),))
    engine = FakeEngine([*[old_text] * (len(bans) - 1), "A bear stood there."])
    engine.generate_stream = Mock(wraps=engine.generate_stream)
    *_, result = rewrite_page(engine, book, book.pages[0].id, instruction, get_image_path)
    assert result.text == "A bear stood there."
    assert [old_text in call.args[1].avoid for call in engine.generate_stream.mock_calls] == bans


def test_rewrite_of_blank_page_applies_instruction_to_unsaved_draft(studio, engine):
    book = Book(title="Bears", pages=(Page(scene="A bear."),))
    studio.library.add(book)
    engine.script = ["A bear came.", "A bear came. It rained."]
    job = studio.rewrite(book.id, book.pages[0].id, "Mention the rain.")
    page = job.result().pages[0]
    assert [message.parts[0] for message in engine.requests[-1][-2:]] == [
        "A bear came.",
        "Write page 1 again. Mention the rain.",
    ]
    assert (page.text, page.earlier_texts) == ("A bear came. It rained.", ())


def test_rewrite_of_blank_page_without_instruction_makes_one_request():
    book, engine = Book(title="Bears", pages=(Page(scene="A bear."),)), FakeEngine(["A bear came."])
    *_, result = rewrite_page(engine, book, book.pages[0].id, " ", get_image_path)
    assert (result.text, len(engine.requests)) == ("A bear came.", 1)


def create_engine(template, replies):
    engine = FakeEngine(replies)
    engine.info = WriterInfo("fake", "in a test", template=template)
    engine.generate_stream = Mock(wraps=engine.generate_stream)
    return engine


def create_one_page_book(**request_fields):
    return Book(title="River", pages=(Page(scene="A river."),), request=Request(**request_fields))


def list_texts(events):
    return [event.text for event in events if isinstance(event, TextResult)]


def test_write_book_retries_page_that_omits_its_plan():
    engine = create_engine("format-2", ["We swam. It was cold.", "We swam. Anna lost her hat."])
    events = list(write_book(engine, create_one_page_book(hint="Anna lost a hat"), get_image_path))
    assert engine.requests[0][-1].parts[-1].endswith("Include: Anna lost a hat")
    assert {e.settled for e in events if isinstance(e, Words)} == {"", *list_texts(events)}
    assert list_texts(events) == ["We swam. Anna lost her hat."]


def test_write_book_keeps_best_candidate_if_all_omit_plan():
    engine = create_engine("format-2", ["We swam.", "Anna swam.", "We dived."])
    events = write_book(engine, create_one_page_book(hint="Anna lost a hat"), get_image_path)
    assert list_texts(events) == ["Anna swam."]


def create_photo_book(**request_fields):
    picture = Picture(id="0" * 64, width=1, height=1, description="A truck.")
    return Book(pages=(Page(picture=picture),), request=Request(**request_fields))


@pytest.mark.parametrize(
    ("template", "request_fields", "expected"),
    [
        ("format-2", {}, True),
        ("format-2", {"hint": "keep it short"}, True),
        ("format-2", {"hint": "Anna's first drive"}, False),
        ("format-2", {"kind": "diary"}, False),
        ("format-1-plan", {}, False),
    ],
)
def test_occasion_is_planned_only_for_story_without_plan_items(template, request_fields, expected):
    engine = create_engine(template, [])
    engine.occasion = "parade"
    list(write_book(engine, create_photo_book(**request_fields), get_image_path))
    assert ("parade" in engine.requests[-1][-1].parts[-1]) == expected


@pytest.mark.parametrize("template", ["format-1", "format-2", "full"])
def test_prefill_book_caches_first_request_of_write_book(template):
    engine, book = create_engine(template, []), create_photo_book()
    engine.occasion, engine.prefill = "parade", Mock()
    prefill_book(engine, book, get_image_path)
    list(write_book(engine, book, get_image_path))
    engine.prefill.assert_called_once_with(engine.requests[0])


@pytest.mark.parametrize(
    ("template", "expected"),
    [("format-2", "I saw a river."), ("full", "I saw a river. I was so glad.")],
)
def test_small_writer_diary_page_ends_before_invented_feeling(template, expected):
    engine = create_engine(template, ["I saw a river. I was so glad."])
    events = write_book(engine, create_one_page_book(kind="diary"), get_image_path)
    assert list_texts(events) == [expected]


def test_write_book_retries_page_that_copies_hint():
    hint, paraphrase = "Anna lost her red hat in the river", "The river took Anna's red hat."
    engine = create_engine("format-2", [f"{hint}.", paraphrase])
    assert list_texts(write_book(engine, create_one_page_book(hint=hint), get_image_path)) == [
        paraphrase
    ]


def test_overused_phrase_is_banned_unless_hint_has_it():
    engine = create_engine("format-2", ["Tom kept waiting."])
    list(
        write_book(
            engine,
            create_one_page_book(kind="picture-book", hint="Tom kept waiting"),
            get_image_path,
        )
    )
    banned_phrases = engine.generate_stream.call_args.args[1].banned_phrases
    assert "never" in banned_phrases
    assert "waiting" not in banned_phrases


def test_title_streams_as_unsettled_drafts():
    engine = create_engine("format-2", ['Title: "Blue Boat"\nBy me'])
    events = write_book(engine, create_photo_book(), get_image_path)
    titles = [(e.draft, e.settled) for e in events if isinstance(e, Words) and not e.page_id]
    assert ("Blue", "") in titles
    assert [title for title in titles if title[1]] == [("Blue Boat", "Blue Boat")]


def test_title_may_follow_its_label_on_next_line():
    engine = create_engine("full", ["1. A drive", "**Title:**\nBlue Boat"])
    assert list_texts(write_book(engine, create_photo_book(), get_image_path))[0] == "Blue Boat"


@pytest.mark.parametrize(
    ("hint", "contradiction", "expected"),
    [
        ("He wore a new hat", "I wore a new hat.", "He wore a new hat."),
        ("the old radio didn't work", "The old radio worked.", "The old radio would not work."),
    ],
)
@pytest.mark.parametrize("kind", ["story", "diary"])
def test_write_book_retries_page_that_contradicts_plan(kind, hint, contradiction, expected):
    engine = create_engine("format-2", [contradiction, expected])
    events = write_book(engine, create_one_page_book(kind=kind, hint=hint), get_image_path)
    assert list_texts(events) == [expected]


def test_picture_book_may_tell_first_person_hint_in_third_person():
    engine = create_engine("format-2", ["Oskar fed the ducks."])
    book = create_one_page_book(kind="picture-book", hint="we fed the ducks")
    assert list_texts(write_book(engine, book, get_image_path)) == ["Oskar fed the ducks."]
    assert len(engine.requests) == 1


def test_title_request_bans_overused_words():
    engine = create_engine("format-2", [])
    list(write_book(engine, create_photo_book(kind="picture-book"), get_image_path))
    assert "Wants" in engine.generate_stream.call_args_list[0].args[1].banned_phrases


def test_diary_page_may_not_tell_later_page_event():
    replies = ["I marched two miles.", "I saw the parade.", "Colby marched two miles."]
    pages = (Page(scene="A parade."), Page(scene="A tuba."))
    request = Request(kind="diary", hint="The parade. Colby marched two miles.")
    book = Book(title="Parade", pages=pages, request=request)
    events = write_book(create_engine("format-2", replies), book, get_image_path)
    assert list_texts(events) == replies[1:]


@pytest.mark.parametrize(
    ("hint", "expected"),
    [("I swam", "I swam."), ("I swam and Tom dived", "I swam, and I saw Tom dive deep.")],
)
def test_diary_page_loses_padding_but_not_its_plan(hint, expected):
    engine = create_engine("format-2", ["I swam, and I saw Tom dive deep."])
    events = list(write_book(engine, create_one_page_book(kind="diary", hint=hint), get_image_path))
    assert {e.settled for e in events if isinstance(e, Words)} <= {"", expected}
    assert list_texts(events) == [expected]
    assert len(engine.requests) == 1


def test_diary_page_keeps_users_words_if_every_candidate_has_defects():
    engine = create_engine("format-2", ["Hal fell.", "Hal flew a balloon.", "We ran home early."])
    book = create_one_page_book(kind="diary", hint="last trip with Hal. we swam")
    assert list_texts(write_book(engine, book, get_image_path)) == ["Last trip with Hal. We swam."]


def test_diary_page_may_name_its_place():
    engine = create_engine("format-2", ["I swam at Lake Tahoe."])
    book = create_one_page_book(kind="diary", place="Lake Tahoe")
    assert list_texts(write_book(engine, book, get_image_path)) == ["I swam at Lake Tahoe."]
    assert "Place: Lake Tahoe" in engine.requests[0][0].parts[-1]


def test_diary_page_excludes_invented_name():
    engine = create_engine("format-2", ["I swam with Bob.", "I swam. So did Bob."])
    events = write_book(engine, create_one_page_book(kind="diary"), get_image_path)
    assert list_texts(events) == ["I swam."]


@pytest.mark.parametrize(("kind", "expected"), [("picture-book", 35), ("diary", 0)])
def test_format_2_enforces_min_words_except_in_diary(kind, expected):
    engine = create_engine("format-2", [])
    list(write_book(engine, create_one_page_book(kind=kind, ages="3-8"), get_image_path))
    assert engine.generate_stream.call_args.args[1].min_words == expected


def test_full_template_keeps_verse_and_uses_model_defaults():
    verse = "Row, row!\nRow, row!\n\nDown the river, off we go"
    engine = create_engine("full", ["1. They row", verse])
    events = write_book(engine, create_one_page_book(rhyme=True), get_image_path)
    assert list_texts(events) == [verse]
    assert "Its plan: They row" in engine.requests[1][-1].parts[-1]
    sampling = engine.generate_stream.call_args.args[1]
    assert (sampling.use_model_defaults, sampling.avoid) == (True, None)


def test_full_template_requests_no_plot_for_diary():
    engine = create_engine("full", ["I swam."])
    events = write_book(engine, create_one_page_book(kind="diary"), get_image_path)
    assert list_texts(events) == ["I swam."]


def test_write_book_rejects_rhyme_for_small_writer():
    with pytest.raises(StorybookError, match="cannot write in rhyme"):
        list(write_book(FakeEngine(), create_one_page_book(rhyme=True), get_image_path))


@pytest.fixture
def create_studio():
    def create_studio(engine):
        settings = Settings(illustrator="none")
        return Studio(settings, models=ModelProvider(settings, writer=lambda _: engine))

    return create_studio


def test_tell_without_photos_stores_plan_scenes_and_text(create_studio):
    replies = ["Pip", "Pip on a nest.", "Pip hatches.", "Pip in the sky.", "Pip flies south."]
    request = Request(hint="Pip hatches. Pip flies south.", pages=2, illustrate=False)
    book = create_studio(create_engine("format-2", replies)).tell([], request).result()
    assert [(page.plan, page.scene, page.text) for page in book.pages] == [
        ("Pip hatches", "Pip on a nest.", "Pip hatches."),
        ("Pip flies south", "Pip in the sky.", "Pip flies south."),
    ]


def test_rewrite_follows_edited_plan(create_studio):
    studio = create_studio(create_engine("format-2", ["We swam.", "We dived.", "Tom fell in."]))
    studio.library.add(book := create_one_page_book(illustrate=False))
    studio.finish(book.id).result()
    studio.edit(book.id, edits.set_plan, book.pages[0].id, "Tom fell")
    assert studio.rewrite(book.id, book.pages[0].id).result().pages[0].text == "Tom fell in."


def test_finish_generates_scene_for_user_text(create_studio):
    engine = create_engine("format-2", ["A fox jumps over a log."])
    studio = create_studio(engine)
    studio.library.add(book := Book(title="Fox", pages=(Page(text="Up\nhe goes", author="user"),)))
    (page,) = studio.finish(book.id).result().pages
    assert (page.text, page.author, page.scene) == (
        "Up\nhe goes",
        "user",
        "A fox jumps over a log.",
    )
    assert "Up he goes" in engine.requests[0][-1].parts[-1]
