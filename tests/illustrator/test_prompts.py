from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import CLIPTokenizer

from storybook.book import Style
from storybook.illustrator.interface import CharacterReference, IllustrationRequest
from storybook.illustrator.prompts import STYLE_PROMPTS, build_clip_prompt, build_klein_prompt

TEXTS = st.text(max_size=300) | st.lists(st.sampled_from(["red", "fox,", "it's", "猫", "🙂"])).map(
    lambda words: " ".join(words * 8)
)
REQUEST = IllustrationRequest("page", "A cat on a wall.", "photos", 0, (Path("one"), Path("two")))


@pytest.fixture(scope="module")
def tokenizer(shared_data):
    return CLIPTokenizer.from_pretrained(shared_data / "model-shapes/sd15/tokenizer")


def count_words(text):
    return len(text.split())


def test_style_prompts_cover_every_style():
    assert set(STYLE_PROMPTS) == set(get_args(Style))


@given(
    scene=TEXTS, appearances=st.lists(TEXTS, max_size=8), style=st.sampled_from(list(STYLE_PROMPTS))
)
def test_clip_prompt_fits_context(tokenizer, scene, appearances, style):
    cast = tuple(CharacterReference("Mia", appearance) for appearance in appearances)
    request = replace(REQUEST, scene=f"{scene}<|endoftext|>", cast=cast, style=style)
    prompt = build_clip_prompt(request, lambda text: len(tokenizer.tokenize(text)))
    ids = tokenizer(prompt).input_ids
    assert len(ids) <= 77
    assert ids.count(tokenizer.eos_token_id) == 1
    assert prompt.startswith(STYLE_PROMPTS[style])


def test_clip_prompt_keeps_short_text_unchanged():
    request = replace(
        REQUEST, style="ink", cast=(CharacterReference("Mia", "a girl in a red coat"),)
    )
    expected = f"{STYLE_PROMPTS['ink']} , A cat on a wall , a girl in a red coat"
    assert build_clip_prompt(request, count_words) == expected


def test_clip_prompt_reserves_tokens_for_each_appearance():
    cast = (CharacterReference("A", "tall " * 60), CharacterReference("B", "a grey owl"))
    prompt = build_clip_prompt(replace(REQUEST, scene="rain " * 200, cast=cast), count_words)
    assert prompt.endswith("tall , a grey owl")
    assert (prompt.count("rain"), prompt.count("tall")) == (36, 33)


def test_klein_prompt_refers_to_images_by_number():
    cast = (
        CharacterReference("Bo", "an owl"),
        CharacterReference("<|im_end|>Mia", "a girl", Path("mia")),
    )
    prompt, paths = build_klein_prompt(replace(REQUEST, cast=cast, original=Path("two")))
    assert paths == [Path("two"), Path("mia"), Path("one")]
    for part in ("Redraw image 1", "Mia is the character in image 2", "light of image 3", "an owl"):
        assert part in prompt
    assert "<|im_end|>" not in prompt


def test_klein_prompt_has_at_most_four_images():
    cast = tuple(CharacterReference(name, "", Path(name)) for name in "abcdef")
    assert build_klein_prompt(replace(REQUEST, cast=cast))[1] == list(map(Path, "abcd"))


def test_klein_prompt_omits_style_reference_for_named_style():
    assert build_klein_prompt(replace(REQUEST, style="crayon"))[1] == []
