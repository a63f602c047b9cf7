import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook.writer.padding import remove_padding
from storybook.writer.plan_coverage import extract_stems

SOURCE_STEMS = extract_stems("Mrs. Lee caught the bouquet. I roasted beets and baked bread.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Lee caught the bouquet and walked off.", "Lee caught the bouquet."),
        ("I roasted the beets, which were sweet.", "I roasted the beets."),
        ("I baked bread, still smiling.", "I baked bread."),
        ("I baked bread! I was so moved.", "I baked bread!"),
        ("I cooked beets and baked bread. It rained.", "I cooked beets and baked bread."),
        ("I cooked beets and carrots.", "I cooked beets and carrots."),
        ("Mrs. Lee grabbed the bouquet.", "Mrs. Lee grabbed the bouquet."),
    ],
)
def test_remove_padding_cuts_only_optional_clauses(text, expected):
    assert remove_padding(text, SOURCE_STEMS) == expected


@given(st.lists(st.sampled_from(["I", "baked", "and", "walked", "bread,", "bread.", "so", "Lee"])))
def test_remove_padding_returns_stable_prefix(words):
    text = " ".join(["I", *words, "bread."])
    result = remove_padding(text, SOURCE_STEMS)
    assert text.startswith(result.removesuffix("."))
    assert remove_padding(result, SOURCE_STEMS) == result
