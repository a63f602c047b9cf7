import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook.text import split_sentences


@given(st.text('aB .!?"“”\n。', max_size=40))
def test_split_sentences_preserves_text_and_quotations(text):
    sentences, rest = split_sentences(text)
    assert "".join(sentences) + rest == text
    assert all(sentence.rstrip('"”')[-1] in ".!?。" for sentence in sentences)
    assert all(sentence.count('"') % 2 == 0 for sentence in sentences)


@pytest.mark.parametrize(
    "parts",
    [
        [
            "We ran.",
            " Then we",
        ],
        ['"Look!" she said.', " We looked.", ""],
        ['"Stop. Wait," said Mr. Fox.', ""],
        ["It cost 3.50 in all.", ' "And then'],
        ["雨が降った。", "私たちは"],
    ],
)
def test_split_sentences_matches_examples(parts):
    assert split_sentences("".join(parts)) == (parts[:-1], parts[-1])


@pytest.mark.parametrize("unit", [".", ". ", "A. ", "a. ", '!"', "。"])
def test_split_sentences_handles_long_punctuation_runs(unit):
    text = f'"{unit * 100_000}x'
    sentences, remainder = split_sentences(text)
    assert "".join(sentences) + remainder == text
