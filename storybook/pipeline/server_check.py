"""Checks a model server with a generated image, so that no photo is sent."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageDraw

from storybook.errors import StorybookError
from storybook.events import Progress
from storybook.illustrator.interface import IllustrationRequest
from storybook.jobs.context import emit_event
from storybook.stored_settings import ServerConnection, ServerRole
from storybook.writer.engine import Engine, SamplingParams, create_user_message, generate_text

_MAX_REPLY_TOKENS = 40


def list_server_models(connection: ServerConnection) -> list[str]:
    from storybook.runtime.server_client import ServerClient

    client = ServerClient(connection.url, connection.get_key())
    emit_event(Progress(f"Listing the models on {client.host}"))
    if not (names := client.list_models()):
        raise StorybookError(f"The server {client.host} has no models. Download one there first.")
    return names


def check_server(role: ServerRole, connection: ServerConnection) -> str:
    """Send one request, and return a description of the result. Raise StorybookError on failure."""
    emit_event(Progress(f"Testing {connection.host}"))
    started_at = time.monotonic()
    arguments = connection.url, connection.model, connection.get_key()
    if role == "writer":
        from storybook.writer.server_engine import ServerEngine

        result = f"Shown a red circle, it wrote: “{describe_test_image(ServerEngine(*arguments))}”"
    else:
        from storybook.illustrator.server_illustrator import ServerIllustrator

        illustrator = ServerIllustrator(*arguments)
        with _create_test_image() as path:
            request = IllustrationRequest("test", "A red ball on grass", "watercolour", 0, (path,))
            image = illustrator.draw(request)
        source = "a reference image" if illustrator.supports_references else "text only"
        result = f"It drew a picture of {image.width} by {image.height} pixels from {source}."
    return f"The server answered in {time.monotonic() - started_at:.1f} seconds. {result}"


def describe_test_image(engine: Engine) -> str:
    """Return the reply of `engine` to an image of a red circle."""
    with _create_test_image() as path:
        message = create_user_message(path, "Describe this picture in one short sentence.")
        reply = generate_text(engine, [message], SamplingParams(_MAX_REPLY_TOKENS))
    if not reply:
        raise StorybookError(f"{engine.info.model} returned an empty reply.")
    return " ".join(reply.split())


@contextmanager
def _create_test_image() -> Iterator[Path]:
    image = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(image).ellipse((48, 48, 208, 208), fill="red")
    with tempfile.TemporaryDirectory() as directory:
        image.save(path := Path(directory, "circle.png"))
        yield path
