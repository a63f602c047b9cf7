"""`respond` functions for `run_mock_server` that imitate each service's validation and errors."""

import base64
import io
import random
import string

from PIL import Image

from tests.support.mock_openai_server import MockResponse, build_chunk, build_error, build_event

ANSWER = "We walked to the lake. Ducks swam past us."
REASONING = "Okay, the user wants a story. " + "I should think about that. " * 60
ILLUSTRATION_COLOR = (200, 40, 40)


def count_prompt_tokens(messages):
    """Count 4 tokens per message, 256 per image, and 1 per 4 characters."""
    token_count = 4 * len(messages)
    for content in (message["content"] for message in messages):
        for part in [{"text": content}] if isinstance(content, str) else content:
            token_count += len(part["text"]) // 4 if "text" in part else 256
    return token_count


def stream_reply(fields, reasoning_field=None, answer=ANSWER):
    """Stream one word per token. `reasoning_field` is a delta field, "hidden" or None."""
    tokens = [(f"{word} ", reasoning_field) for word in REASONING.split() if reasoning_field]
    tokens += [(f"{word} ", "content") for word in answer.split()]
    limit = fields.get("max_completion_tokens") or fields["max_tokens"]
    chunks = [build_chunk(text, None, name) for text, name in tokens[:limit] if name != "hidden"]
    usage = {"prompt_tokens": count_prompt_tokens(fields["messages"])}
    usage |= {"completion_tokens": len(chunks)}
    usage |= {"total_tokens": usage["prompt_tokens"] + len(tokens[:limit])}
    chunks.append(build_chunk("", "length" if len(tokens) > limit else "stop"))
    if "stream_options" in fields:
        chunks.append(build_event({"choices": [], "usage": usage}))
    return MockResponse("".join(chunks) + "data: [DONE]\n\n")


def create_unique_answer(request):
    """Return two sentences that differ for each request, so that the page loop accepts them."""
    generator = random.Random(request.body)
    words = ["".join(generator.choices(string.ascii_lowercase, k=4)) for _ in range(12)]
    return f"We {' '.join(words[:6])}. They {' '.join(words[6:])}."


def respond_as_openai(request):
    for name in ("chat_template_kwargs", "reasoning_effort"):
        if name in request.fields:
            return build_error(f"Unrecognized request argument supplied: {name}", param=None)
    return stream_reply(request.fields)


def respond_as_openai_reasoning(request):
    fields = request.fields
    if "chat_template_kwargs" in fields:
        return build_error("Unknown parameter: 'chat_template_kwargs'.", code="unknown_parameter")
    if "max_tokens" in fields:
        return build_error(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
    if fields.get("temperature", 1) != 1:
        return build_error("Unsupported value: 'temperature' does not support 0.3 with this model.")
    if "top_p" in fields:
        return build_error("Unsupported parameter: 'top_p' is not supported with this model.")
    if fields.get("reasoning_effort") == "none":
        return build_error(
            "Unsupported value: 'reasoning_effort' does not support 'none' with this model. "
            "Supported values are: 'minimal', 'low', 'medium', and 'high'."
        )
    return stream_reply(fields, "hidden")


def respond_as_gemini(request):
    message = "\n".join(
        f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
        for name in ("chat_template_kwargs", "seed")
        if name in request.fields
    )
    if not message and request.fields.get("reasoning_effort") == "none":
        message = "The model does not support setting thinking_budget to 0."
    if message:
        error = {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}
        return MockResponse([{"error": error}], 400)
    return stream_reply(request.fields, "hidden")


def respond_as_ollama(request, context_length=4096, answer=ANSWER):
    """Ignore `chat_template_kwargs`, and drop the oldest messages that exceed `context_length`."""
    fields = request.fields
    while count_prompt_tokens(fields["messages"]) > context_length and fields["messages"][1:]:
        del fields["messages"][0]
    is_reasoning = fields.get("reasoning_effort") != "none"
    return stream_reply(fields, "reasoning" if is_reasoning else None, answer)


def respond_as_lm_studio(request):
    """Imitate a model whose reasoning cannot be turned off."""
    return stream_reply(request.fields, "reasoning_content")


def respond_as_vllm(request):
    """Imitate a version without the effort "none", run with no reasoning parser."""
    if request.fields.get("reasoning_effort") in ("none", "minimal"):
        message = (
            "[{'type': 'literal_error', 'loc': ('body', 'reasoning_effort'), "
            "'msg': \"Input should be 'low', 'medium' or 'high'\"}]"
        )
        return MockResponse({"object": "error", "message": message, "code": 400}, 400)
    return stream_reply(request.fields, answer=f"<think> {REASONING} </think> {ANSWER}")


def respond_with_unopened_block(request):
    """Imitate a chat template that ends with <think>, as DeepSeek-R1's does."""
    return stream_reply(request.fields, answer=f"{REASONING} </think> {ANSWER}")


def respond_with_unnamed_rejection(request):
    if "seed" in request.fields:
        return build_error("Request contains an invalid argument.")
    return stream_reply(request.fields)


def respond_as_text_only_model(request):
    if b"image_url" in request.body:
        return build_error("this model does not support image input")
    return stream_reply(request.fields)


def respond_as_openai_images(request):
    for name in ("response_format", "seed"):
        if name in request.fields:
            return build_error(f"Unknown parameter: '{name}'.", param=name)
    stream = io.BytesIO()
    Image.new("RGB", (96, 96), ILLUSTRATION_COLOR).save(stream, "PNG")
    return MockResponse({"data": [{"b64_json": base64.b64encode(stream.getvalue()).decode()}]})


CHAT_SERVICES = [
    respond_as_openai,
    respond_as_openai_reasoning,
    respond_as_gemini,
    respond_as_ollama,
    respond_as_lm_studio,
    respond_as_vllm,
    respond_with_unopened_block,
    respond_with_unnamed_rejection,
]
