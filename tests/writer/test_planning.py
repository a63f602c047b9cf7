import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from storybook import Book, Character, Page, Request, limits
from storybook.writer import planning
from storybook.writer.plan_coverage import (
    count_omissions,
    count_unknown_names,
    count_unsupported_sentences,
)


def create_book(captions, **request_fields):
    pages = tuple(Page(scene=caption) for caption in captions)
    return Book(pages=pages, request=Request(**request_fields))


def list_plan_lines(book, plot=""):
    return list(planning.create_plan(book, plot).values())


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ("we hiked up. then it rained!! Tom fell", ["we hiked up", "it rained", "Tom fell"]),
        ("Hiked with Anna, Tom and Joe", ["Hiked with Anna, Tom and Joe"]),
        ("My sister, Anna, got lost", ["My sister, Anna, got lost"]),
        ("Met Mr. Lee at St. Ives", ["Met Mr. Lee at St. Ives"]),
        ("Zoe (eight, nearly nine) won it", ["Zoe (eight, nearly nine) won it"]),
        ("Jo drove us but Pete got sick", ["Jo drove us", "Pete got sick"]),
        ("Write a story about a shy dragon. Make it short", ["a shy dragon"]),
        ("Ana turned six, but don't mention Rob, or the broken arm", ["Ana turned six"]),
        (
            "Aunt Jo rode the big wheel twice with us and lost her best hat",
            ["Aunt Jo rode the big wheel twice with us", "Aunt Jo lost her best hat"],
        ),
        (
            "Aunt Jo rode the big wheel twice with us and Tom lost his hat",
            ["Aunt Jo rode the big wheel twice with us", "Tom lost his hat"],
        ),
        (
            "He wore his hat, counted the trees, then got soaking wet",
            ["He wore his hat", "He counted the trees", "He got soaking wet"],
        ),
        ("Tom fell in twice, had lunch at Mo's", ["Tom fell in twice", "had lunch at Mo's"]),
        ("Tom fell in. ate lunch and went home", ["Tom fell in", "ate lunch and went home"]),
        (
            "Parade:\r\n1. Greg pulled Lucy\r\n2) Rex barked",
            ["Parade", "Greg pulled Lucy", "Rex barked"],
        ),
        ("- Tom swam\n  * Jo sang\n• 3 ducks came", ["Tom swam", "Jo sang", "3 ducks came"]),
        ("Cody tried the rail, never made it", ["Cody tried the rail, never made it"]),
        ("Wanted lunch there but it was shut", ["Wanted lunch there but it was shut"]),
        ("We meant to swim but ended up fishing", ["We meant to swim but ended up fishing"]),
        ("Dan was ill, so he phoned us", ["Dan was ill, so he phoned us"]),
        ("Our boss, Paula Lee, testified for us", ["Our boss, Paula Lee, testified for us"]),
        ("Zoo: 1) Jo (she is 5) ran 2) I slept", ["Zoo", "Jo (she is 5) ran", "I slept"]),
        ("We expected a storm but it never came", ["We expected a storm but it never came"]),
        ("  \n", []),
    ],
)
def test_split_hint_returns_clauses(hint, expected):
    assert planning.split_hint(hint) == expected


def test_create_plan_assigns_items_to_matching_captions():
    captions = ["A car.", "A trail.", "A lake.", "A tent.", "A cake on a table."]
    book = create_book(captions, hint="Anna drove us there. Tom baked a cake")
    assert list_plan_lines(book) == ["Anna drove us there", "", "", "", "Tom baked a cake"]


def test_create_plan_is_empty_without_hint_or_cast():
    assert list_plan_lines(create_book(["A car.", "A lake."])) == ["", ""]


def test_create_plan_introduces_cast_missing_from_hint():
    cast = (Character(name="Rex", who="our dog"), Character(name="Anna"))
    book = create_book(["A car.", "A wet dog."], hint="Anna drove", cast=cast)
    assert list_plan_lines(book) == ["Anna drove", "Rex (our dog)"]


def test_create_plan_skips_items_in_written_pages_and_edited_plans():
    pages = (Page(text="Anna drove us."), Page(plan="Tom swam", plan_edited=True), Page())
    book = Book(pages=pages, request=Request(hint="Anna drove. Tom swam. Joe sang."))
    assert planning.create_plan(book) == {pages[2].id: "Joe sang"}


def test_create_plan_adds_items_that_plot_omits():
    book = create_book(["", ""], hint="Anna drove. Tom swam.")
    plot = "Here is a plan:\n**1.** Anna drove off at dawn\nPage 2: A picnic\n9. Extra"
    assert list_plan_lines(book, plot) == ["Anna drove off at dawn; Tom swam", "A picnic"]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.integers(100, 999), max_size=8, unique=True), st.integers(1, 9))
def test_create_plan_assigns_every_item_once_in_order(numbers, page_count):
    items = [f"We met Q{number}" for number in numbers]
    lines = list_plan_lines(create_book(["A road."] * page_count, hint=". ".join(items)))
    assert "; ".join(filter(None, lines)) == "; ".join(items)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(["and", "so", "but", "Al", "ran", ",", "(", ")", "."]) | st.text()))
def test_create_plan_accepts_any_note(words):
    book = create_book(["A road."], kind="diary", hint=" ".join(words))
    assert len(list_plan_lines(book)[0]) <= limits.MAX_SCENE_CHARACTERS


def test_list_required_items_excludes_plot():
    page = Page(plan="A storm traps everyone; Tom swam")
    assert planning.list_required_items(Request(hint="Anna drove. Tom swam."), page) == ["Tom swam"]


@pytest.mark.parametrize(
    ("item", "text", "expected"),
    [
        ("Dev forgot the sandwiches", "Dev had forgotten our sandwich.", 0),
        ("Dev forgot the sandwiches", "He forgot the sandwiches.", 1),
        ("Dev forgot the sandwiches", "Dev walked on.", 1),
        ("Hiked 3 miles to Lupe's", "We walked three miles to Lupe.", 0),
        ("Rex (our dog)", "Rex swam.", 0),
    ],
)
def test_count_omissions_requires_names_and_event(item, text, expected):
    assert count_omissions(item, text) == expected


def test_count_unknown_names_ignores_sentence_starts_and_known_names():
    assert count_unknown_names("Later I met Anna and Bob. Rain fell, and I'd left.", "anna") == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Tom and I swam in the lake. I was happy.", 0),
        ("Tom was proud.", 1),
        ("Tom died at the lake.", 1),
        ("Tom was at the lake in 1954.", 1),
        ("We swam this morning.", 1),
        ("We swam. A boatman sold us lemonade.", 1),
    ],
)
def test_count_unsupported_sentences_allows_paraphrase(text, expected):
    assert count_unsupported_sentences(text, "lake swim w/ Tom, so happy") == expected


@pytest.mark.parametrize(
    ("item", "text", "expected"),
    [
        ("Dad's 70th birthday", "It was Dad's hundredth birthday.", 1),
        ("Dad's 70th birthday", "It was Dad's 170th birthday.", 1),
        ("Dad's 70th birthday", "It was Dad's seventieth birthday.", 0),
        ("Dad's 21st birthday", "Dad turned Twenty one on his birthday.", 0),
        ("lunch at 12:30 in 1998", "We had lunch.", 0),
    ],
)
def test_count_omissions_requires_small_numbers(item, text, expected):
    assert count_omissions(item, text) == expected


def test_split_hint_omits_instruction_after_abbreviated_please():
    assert planning.split_hint("Mia's party. pls don't say how old she is") == ["Mia's party"]
