from unittest.mock import Mock

import numpy as np
import pytest

from storybook import Book, Page, Picture, Request, StorybookError
from storybook.photos import read_photo
from storybook.writer import local_engine, prompts
from storybook.writer.engine import (
    OutOfTokensError,
    SamplingParams,
    create_assistant_message,
    create_user_message,
    generate_text,
)


def list_prefixes(token_ids):
    return [token_ids[: index + 1] for index in range(len(token_ids))]


def build_title_prompt(album, hint="", caption="A bear."):
    picture = Picture(id="0" * 64, width=1, height=1, description=caption)
    book = Book(pages=(Page(picture=picture), Page(picture=picture)), request=Request(hint=hint))
    return prompts.PromptBuilder(book, lambda _: album[0]).build_title_prompt()


def generate_with_transformers(engine, inputs):
    bad_words_ids = [[token_id] for token_id in engine.suppressed_ids]
    return engine.encoder.model.generate(
        **inputs, max_new_tokens=6, do_sample=False, bad_words_ids=bad_words_ids
    )[0].tolist()


def test_generation_matches_transformers_on_every_turn(
    load_engine, model_directory, title_prompt, album
):
    engine = load_engine(model_directory)
    size = 512 if engine.encoder.model.config.model_type == "qwen3_5" else 768
    images = [read_photo(album[index], size).image for index in (0, 2)]
    first_page = [*title_prompt, create_assistant_message("Bears"), create_user_message("Page 1")]
    second_page = [*first_page, create_assistant_message("We came."), create_user_message("Page 2")]
    retitled = [*title_prompt, create_assistant_message("Foxes"), create_user_message("Page 1")]
    for messages in (title_prompt, first_page, second_page, retitled):
        text = engine.encoder.render(messages)
        inputs = engine.encoder.processor(text=[text], images=[images], return_tensors="pt")
        assert engine.encoder.encode(messages).ids == inputs["input_ids"][0].tolist()
        expected_ids = generate_with_transformers(engine, inputs)
        generate_text(engine, messages, SamplingParams(6))
        assert engine.cache_contents.keys[-6:] == expected_ids[-6:]


def test_seeded_reply_is_independent_of_earlier_requests(
    load_engine, model_directory, title_prompt, album
):
    engine = load_engine(model_directory, "int4")
    sampling = SamplingParams(20, temperature=1, seed=5)
    expected = generate_text(engine, title_prompt, sampling)
    generate_text(engine, [create_user_message(album[1], "Something else")], sampling)
    engine.prefill(title_prompt)
    assert generate_text(engine, title_prompt, sampling) == expected
    assert generate_text(engine, title_prompt, SamplingParams(20, 1, seed=6)) != expected


def test_backtracking_is_enabled_only_for_truncatable_cache(
    load_engine, model_directory, title_prompt, monkeypatch
):
    engine = load_engine(model_directory)
    monkeypatch.setattr(local_engine, "Sampler", Mock(wraps=local_engine.Sampler))
    generate_text(engine, title_prompt, SamplingParams(2, avoid=""))
    is_recurrent = engine.encoder.model.config.model_type == "qwen3_5"
    assert local_engine.Sampler.call_args.args[2] == (0 if is_recurrent else 3)


@pytest.mark.parametrize("quantization", ["int4", "none"])
def test_backtracking_removes_replaced_tokens_from_cache(
    load_engine, text_only_directory, script_sampler, quantization
):
    engine, messages = load_engine(text_only_directory, quantization), [create_user_message("Hi")]
    final_steps = list_prefixes(engine.encoder.tokenize("abcdef"))
    expected_logits = script_sampler(final_steps)
    assert generate_text(engine, messages, SamplingParams(6)) == "abcdef"
    logits = script_sampler([*list_prefixes(engine.encoder.tokenize("axy")), *final_steps[1:]])
    assert generate_text(engine, messages, SamplingParams(6)) == "abcdef"
    np.testing.assert_allclose(logits[-4:], expected_logits[-4:], atol=1e-5)


def test_stream_decodes_multibyte_characters_in_bounded_windows(
    load_engine, text_only_directory, script_sampler, monkeypatch
):
    engine, text = load_engine(text_only_directory), "Le café 猫 🙂. " * 10
    tokenizer = engine.encoder.tokenizer
    script_sampler(list_prefixes([*engine.encoder.tokenize(text), tokenizer.eos_token_id]))
    decode = Mock(wraps=tokenizer.decode)
    monkeypatch.setattr(tokenizer, "decode", decode)
    assert "".join(engine.generate_stream([create_user_message("Hi")], SamplingParams(300))) == text
    assert max(len(call.args[0]) for call in decode.call_args_list) < 12


def test_prompt_over_context_length_is_rejected(load_engine, text_only_directory):
    engine = load_engine(text_only_directory)
    with pytest.raises(StorybookError, match=r"need 3,0\d\d tokens, and the limit .* is 2,048"):
        generate_text(engine, [create_user_message("x" * 3000)], SamplingParams(6))


def test_text_only_generation_omits_images_and_matches_transformers(
    load_engine, text_only_directory, album
):
    engine = load_engine(text_only_directory)
    messages = build_title_prompt(album, hint="a <picture> of bears")
    text = "".join(part for part in messages[0].parts if isinstance(part, str))
    inputs = engine.encoder.tokenizer.apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True, return_tensors="pt"
    )
    generate_text(engine, messages, SamplingParams(6))
    assert engine.cache_contents.keys == generate_with_transformers(engine, inputs)
    assert not engine.caption_engine.cache_contents.keys


def test_text_only_engine_routes_image_question_to_caption_engine(
    load_engine, text_only_directory, album
):
    engine = load_engine(text_only_directory, "int4")
    messages = [create_user_message(album[0], "What is this?")]
    reply = generate_text(engine, messages, SamplingParams(9))
    assert album[0] in engine.caption_engine.cache_contents.keys
    assert not engine.cache_contents.keys
    assert reply == generate_text(engine.caption_engine, messages, SamplingParams(9))


def test_prefill_is_reused_without_changing_reply(load_engine, text_only_directory, album):
    engine = load_engine(text_only_directory, "int4")
    sampling = SamplingParams(12, temperature=1, seed=5)
    messages = build_title_prompt(album, hint="bears", caption="A bear. " * 30)
    expected = generate_text(engine, messages, sampling)
    forward = engine.decoder.run_graph = Mock(wraps=engine.decoder.run_graph)
    engine.prefill(build_title_prompt(album, hint="foxes", caption="A bear. " * 30))
    engine.prefill(messages)
    prefilled_count = sum(len(call.args[0]) for call in forward.call_args_list)
    assert prefilled_count < len(engine.encoder.encode(messages).ids)  # The captions are reused.
    forward.reset_mock()
    assert generate_text(engine, messages, sampling) == expected
    assert {len(call.args[0]) for call in forward.call_args_list} <= {1, 2}


def test_min_words_suppresses_end_of_sequence(load_engine, model_directory, title_prompt):
    engine = load_engine(model_directory)
    forward = engine.decoder.forward

    def prefer_end(*arguments):
        logits = forward(*arguments)
        logits[engine.encoder.tokenizer.eos_token_id] = 100 if len(arguments[0]) == 1 else -100
        return logits

    engine.decoder.forward = prefer_end
    list(engine.generate_stream(title_prompt, SamplingParams(9)))
    with pytest.raises(OutOfTokensError):
        list(engine.generate_stream(title_prompt, SamplingParams(9, min_words=99)))
