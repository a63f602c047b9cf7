from unittest.mock import Mock

import pytest

from storybook.writer import saved_caches
from storybook.writer.engine import (
    SamplingParams,
    create_assistant_message,
    create_user_message,
    generate_text,
)

SAMPLING = SamplingParams(12, temperature=1, seed=5)
BEARS, FOXES = ([create_user_message(text * 20)] for text in ("A bear. ", "Two foxes. "))


@pytest.fixture
def engine(load_engine, text_only_directory):
    engine = load_engine(text_only_directory, "int4")
    engine.decoder.run_graph = Mock(wraps=engine.decoder.run_graph)
    return engine


def generate_and_count_prefill(engine, messages):
    """Return the reply, and the number of tokens that ran in chunks longer than a draft step."""
    engine.decoder.run_graph.reset_mock()
    reply = generate_text(engine, messages, SAMPLING)
    lengths = (len(call.args[0]) for call in engine.decoder.run_graph.call_args_list)
    return reply, sum(length for length in lengths if length > 2)


def test_prefilled_prompt_is_restored_after_another_book(engine):
    expected = generate_text(engine, BEARS, SAMPLING)
    engine.prefill(BEARS)
    for _ in range(2):
        generate_text(engine, FOXES, SAMPLING)
        assert generate_and_count_prefill(engine, BEARS) == (expected, 0)


def test_interleaved_book_continues_as_if_uninterrupted(engine):
    title = generate_text(engine, BEARS, SAMPLING)
    page = [*BEARS, create_assistant_message(title), create_user_message("Page 1")]
    expected = generate_and_count_prefill(engine, page)
    generate_text(engine, BEARS, SAMPLING)
    generate_text(engine, FOXES, SAMPLING)
    assert generate_and_count_prefill(engine, page) == expected


def test_cache_over_memory_limit_is_not_kept(engine, monkeypatch):
    monkeypatch.setattr(saved_caches, "MAX_TOTAL_BYTES", 1)
    engine.prefill(BEARS)
    engine.prefill(FOXES)
    _, prefill_count = generate_and_count_prefill(engine, BEARS)
    assert prefill_count >= len(engine.encoder.encode(BEARS).ids) - 2


def test_book_with_similar_opening_does_not_consume_saved_cache(engine):
    engine.prefill(BEARS)
    engine.prefill(FOXES)
    engine.prefill([create_user_message("A bee. " * 20)])
    assert generate_and_count_prefill(engine, BEARS)[1] == 0
