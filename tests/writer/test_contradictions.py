import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook.writer.contradictions import has_changed_subject, has_dropped_negation


@pytest.mark.parametrize(
    ("item", "text", "expected"),
    [
        ("Grandma June hugged everybody", "We all hugged Grandma June.", True),
        ("Grandma June hugged everybody", "Grandma June hugged us, and we hugged her.", False),
        ("he tipped his hat", "Mateo danced. We had proudly tipped our hats.", True),
        ("he tipped his hat", "We saw him tip his hat.", False),
        ("i bought a radio", "We went in. Bex bought a radio.", True),
        ("i bought a radio", "The radio was cheap, so I bought it.", False),
        ("i bought a radio", "Bex had found a radio.", True),
        ("I baked the challah", "We had help from our aunt, who baked the challah.", True),
        ("Gave my toast without notes", "Colleen gave her toast, and we cheered.", True),
        ("Gave my toast without notes", "I stood up and gave my toast.", False),
        ("Anna and I climbed it", "We climbed it with Anna.", False),
        ("Finally got home", "We got home.", False),
        ("lost an earring", "Hugo lost an earring.", False),
    ],
)
def test_has_changed_subject(item, text, expected):
    assert has_changed_subject(item, text) == expected


@pytest.mark.parametrize(
    ("item", "text", "expected"),
    [
        ("a radio (doesnt work)", "It worked, but it did not have any knobs.", True),
        ("a radio (doesnt work)", "We bought a radio.", False),
        ("He wouldn’t even sit down", "He refused to sit.", False),
        ("no rain all day", "We stood in the rain all day.", True),
        ("Tom swam but Anna never swam", "Tom swam alone.", False),
    ],
)
def test_has_dropped_negation(item, text, expected):
    assert has_dropped_negation(item, text) == expected


WORDS = ["I", "we", "he", "Anna", "and", "never", "didn't", "swam", "walked", "had", "all", "home"]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=8))
def test_item_never_contradicts_itself(words):
    item = " ".join(words)
    assert not has_changed_subject(item, f"{item}.")
    assert not has_dropped_negation(item, f"{item}.")
