from hypothesis import given
from hypothesis import strategies as st

from storybook.export.layout.line_breaking import split_overflow


@given(st.text("ab W.\n漢", max_size=300).map(str.strip), st.floats(1, 40), st.integers(1, 6))
def test_split_overflow_preserves_text_and_advances(text, width_ems, line_count):
    visible_text, overflow = split_overflow(text, width_ems, line_count)
    assert "".join((visible_text + overflow).split()) == "".join(text.split())
    assert not text or len(overflow) < len(text)
