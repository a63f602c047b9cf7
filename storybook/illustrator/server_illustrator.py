"""The Illustrator for an OpenAI-compatible image server. Reference images are sent to it."""

import base64
import binascii
from dataclasses import replace
from pathlib import Path
from typing import Any

import openai
from PIL import Image

from storybook.errors import PhotoError, StorybookError, UnavailableError
from storybook.events import Notice, Progress
from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.prompts import build_klein_prompt
from storybook.jobs.context import emit_event
from storybook.photos import encode_jpeg, read_photo
from storybook.runtime.server_client import ServerClient, find_rejected_parameters
from storybook.runtime.server_errors import RequestRejectedError, ServerSettingsError

_REFERENCE_SIZE_PIXELS = 1024
_MAX_OUTPUT_PIXELS = 2048
_MAX_BOOK_REFERENCES = 2
_MISSING_ENDPOINT_STATUS_CODES = (404, 405, 501)


class ServerIllustrator:
    """Moderation is the server's: the local safety checker does not run."""

    def __init__(self, url: str, model: str | None = None, key: str | None = None) -> None:
        self._client = ServerClient(url, key)
        self._model = model
        self._omitted_parameters: set[str] = set()
        self.supports_references = True
        """False once the server has drawn an image but has no /images/edits endpoint."""
        self.name = f"{model or 'The model'} on {self._client.host}"

    def draw(self, request: IllustrationRequest) -> Image.Image:
        emit_event(Progress("Drawing", page_id=request.page_id, phase="illustration"))
        prompt, paths = _build_prompt(request)
        if paths and self.supports_references:
            try:
                return self._request_image(request, prompt, paths)
            except ServerSettingsError as error:
                # A wrong model name is also a 404, and then the next request fails too.
                if request.original or error.status_code not in _MISSING_ENDPOINT_STATUS_CODES:
                    raise
        if request.original:
            raise UnavailableError(f"{self.name} accepts no images, so it cannot redraw a photo.")
        cast = tuple(replace(member, picture=None) for member in request.cast)
        prompt, _ = build_klein_prompt(replace(request, references=(), cast=cast))
        image = self._request_image(request, prompt, [])
        if paths and self.supports_references:
            self.supports_references = False
            emit_event(Notice(f"{self.name} accepts no reference images, so it draws from text."))
        return image

    def _request_image(
        self, request: IllustrationRequest, prompt: str, paths: list[Path]
    ) -> Image.Image:
        images = [read_photo(path, _REFERENCE_SIZE_PIXELS).image for path in paths]
        files = [
            (f"reference-{number}.jpg", encode_jpeg(image), "image/jpeg")
            for number, image in enumerate(images, 1)
        ]
        ratio = images[0].width / images[0].height if request.original else request.aspect_ratio
        size = _select_size(ratio)
        # gpt-image rejects `response_format` and `seed`, which other servers need.
        parameters = {"response_format": "b64_json", "size": size, "seed": request.seed}
        sent_names = parameters.keys() - self._omitted_parameters

        def send_request(api: openai.OpenAI) -> Any:
            options: dict[str, Any] = {"model": self._model} if self._model else {}
            options["extra_body"] = {name: parameters[name] for name in sent_names}
            if not files:
                return api.images.generate(prompt=prompt, **options)
            return api.images.edit(image=files if files[1:] else files[0], prompt=prompt, **options)

        while True:
            try:
                response = self._client.call(send_request)
                break
            except RequestRejectedError as error:
                if not (rejected_names := find_rejected_parameters(error, sent_names)):
                    raise
                sent_names -= rejected_names
        self._omitted_parameters = parameters.keys() - sent_names
        return self._decode_image(response)

    def _decode_image(self, response: Any) -> Image.Image:
        items = getattr(response, "data", None)
        if not (items and items[0].b64_json):
            # A link is not downloaded, because it may point to any address.
            raise StorybookError(f"{self.name} returned no image data (b64_json).")
        try:
            content = base64.b64decode(items[0].b64_json.rpartition(",")[2])
            return read_photo(Path("illustration"), _MAX_OUTPUT_PIXELS, content).image
        except (binascii.Error, PhotoError):
            raise StorybookError(f"{self.name} returned data that is not an image.") from None


def _build_prompt(request: IllustrationRequest) -> tuple[str, list[Path]]:
    """Extend klein's prompt with the book's images, so that people and places stay the same."""
    prompt, paths = build_klein_prompt(request)
    unused_paths = [path for path in request.references if path not in paths]
    for path in [] if request.original else unused_paths[-_MAX_BOOK_REFERENCES:]:
        paths.append(path)
        prompt += (
            f" Image {len(paths)} is another page of this book: anyone or anywhere that recurs "
            "looks the same, in a new composition."
        )
    return f"{prompt} No text or lettering.", paths


def _select_size(aspect_ratio: float) -> str:
    """Return the size, of the three that OpenAI accepts, nearest to `aspect_ratio`."""
    if 0.8 < aspect_ratio < 1.25:
        return "1024x1024"
    return "1536x1024" if aspect_ratio > 1 else "1024x1536"
