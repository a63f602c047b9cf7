"""ServerEngine against imitations of real services."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook import Book, Page, Settings, Studio
from storybook.runtime.server_errors import (
    ContextOverflowError,
    ImagesUnsupportedError,
    RequestRejectedError,
    TransientServerError,
)
from storybook.writer.engine import Message, SamplingParams, create_user_message, generate_text
from storybook.writer.reasoning_filter import ReasoningFilter
from storybook.writer.server_engine import ServerEngine
from tests.support import mock_services
from tests.support.mock_openai_server import MockResponse, build_chunk, build_error, run_mock_server
from tests.support.mock_services import ANSWER


def generate_reply(engine, *messages):
    messages = messages or [create_user_message("Hello")]
    return generate_text(engine, messages, SamplingParams(32, temperature=0.3))


def create_studio(server):
    return Studio(Settings(server_url=server.url, server_model="model", illustrator="none"))


@pytest.mark.parametrize("respond", mock_services.CHAT_SERVICES)
def test_service_answers_first_call_and_needs_one_request_afterwards(respond):
    with run_mock_server(respond) as server:
        engine = ServerEngine(server.url)
        assert generate_reply(engine) == ANSWER
        server.requests.clear()
        assert generate_reply(engine) == ANSWER
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    "respond", [mock_services.respond_as_vllm, mock_services.respond_with_unopened_block]
)
def test_saved_book_contains_no_reasoning(respond, make_photos):
    with run_mock_server(respond) as server:
        book = create_studio(server).tell(make_photos(1)).result()
    assert book.pages[0].text.startswith("We walked to the lake.")
    assert "think" not in book.model_dump_json()
    assert "Okay" not in book.model_dump_json()


def test_hidden_reasoning_that_truncates_answer_gets_larger_budget():
    def respond(request):
        return mock_services.stream_reply(request.fields, "hidden")

    sampling = SamplingParams(len(mock_services.REASONING.split()) + 2)
    with run_mock_server(respond) as server:
        engine = ServerEngine(server.url, "model")
        assert generate_text(engine, [create_user_message("Hello")], sampling) == ANSWER


@pytest.mark.parametrize(
    "body",
    [
        build_chunk("Okay", "length", "reasoning"),
        build_chunk("<think>Okay", "length"),
        build_chunk("<think>Okay", "stop"),
        build_chunk("", "length"),
    ],
)
def test_reasoning_without_answer_raises_with_advice(body):
    with (
        run_mock_server(lambda _: MockResponse(body)) as server,
        pytest.raises(RequestRejectedError, match="Turn off thinking"),
    ):
        generate_reply(ServerEngine(server.url, "model"))


def test_late_unopened_block_fails_reply_and_is_withheld_on_retry():
    with run_mock_server(mock_services.respond_as_ollama) as server:
        engine = ServerEngine(server.url, "model")
        generate_reply(engine)
        body = build_chunk("Hmm.") + build_chunk("</think>") + build_chunk(ANSWER, "stop")
        server.respond = lambda _: MockResponse(body)
        with pytest.raises(TransientServerError, match="started its reply with reasoning"):
            generate_reply(engine)
        assert generate_reply(engine) == ANSWER


def test_failed_request_removes_no_parameter_from_later_requests():
    with run_mock_server(lambda _: build_error("Bad prompt: a seed, thinking")) as server:
        engine = ServerEngine(server.url, "model")
        with pytest.raises(RequestRejectedError, match="Bad prompt"):
            generate_reply(engine)
        server.respond = mock_services.respond_as_ollama
        generate_reply(engine)
    assert server.requests[-1].fields.keys() >= {"seed", "reasoning_effort"}


def test_context_overflow_is_reported_without_retry():
    message = "'max_completion_tokens' is too large. This model's maximum context length is 64"
    with (
        run_mock_server(lambda _: build_error(message)) as server,
        pytest.raises(ContextOverflowError, match="Raise the server's context length"),
    ):
        generate_reply(ServerEngine(server.url, "model"))
    assert len(server.requests) == 1


def test_text_only_model_gets_captions_without_images(album):
    with run_mock_server(mock_services.respond_as_text_only_model) as server:
        message = Message("user", (album[0], "A lake."), has_captions=True)
        assert generate_reply(ServerEngine(server.url, "model"), message) == ANSWER


def test_text_only_model_raises_for_uncaptioned_image(album):
    with (
        run_mock_server(mock_services.respond_as_text_only_model) as server,
        pytest.raises(ImagesUnsupportedError, match="cannot read images"),
    ):
        generate_reply(ServerEngine(server.url, "model"), create_user_message(album[0]))


@pytest.mark.parametrize(("context_length", "notice_count"), [(300, 1), (16_384, 0)])
def test_silent_truncation_is_reported_once_per_job(context_length, notice_count):
    def respond(request):
        answer = mock_services.create_unique_answer(request)
        return mock_services.respond_as_ollama(request, context_length, answer)

    pages = tuple(Page(scene=f"A wet road, number {index}.") for index in range(8))
    with run_mock_server(respond) as server:
        studio = create_studio(server)
        studio.library.add(book := Book(title="Rain", pages=pages))
        job = studio.finish(book.id)
        job.result()
    assert sum("context length" in notice for notice in job.notices) == notice_count


answer_texts = st.text("ab <>/[", max_size=8).map(lambda text: f"x{text}.")


@given(before=answer_texts, reasoning=answer_texts, after=answer_texts, size=st.integers(1, 9))
@pytest.mark.parametrize("hold_leading_text", [False, True])
def test_filter_output_is_independent_of_chunking(
    hold_leading_text, before, reasoning, after, size
):
    text = f"{before}<think>{reasoning}</think>{after}"
    reasoning_filter = ReasoningFilter(hold_leading_text=hold_leading_text)
    chunks = [text[index : index + size] for index in range(0, len(text), size)]
    assert "".join(map(reasoning_filter.feed, chunks)) + reasoning_filter.flush() == before + after
