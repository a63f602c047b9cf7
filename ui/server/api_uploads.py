"""Photos from API clients, which are stripped of metadata on arrival and passed as tokens."""

import base64
import reprlib
import secrets
from pathlib import Path
from typing import BinaryIO

from storybook.book import Picture
from storybook.errors import NotFoundError, PhotoError, StorybookError
from storybook.library import Library

from ..app_state import AppState
from ..request_context import RequestContext
from .visitor_storage import VISITOR_KEY_PATTERN

VISITOR_HEADER = "X-Storybook-Visitor"

# An upload request carries no session id, so without VISITOR_HEADER its photo is staged in this
# library until a call presents the photo's token.
_STAGING_VISITOR_KEY = secrets.token_hex(32)


def store_photo(app_state: AppState, visitor_key: str | None, name: str, stream: BinaryIO) -> str:
    """Add the photo in `stream` to the library of `visitor_key`, and return its token.

    A failure is carried in the token, because Gradio's clients discard an upload's error message.
    """
    is_staged = not VISITOR_KEY_PATTERN.fullmatch(visitor_key or "")
    context = app_state.create_context(_STAGING_VISITOR_KEY if is_staged else visitor_key or "", "")
    try:
        picture = _add_photo(app_state, context, name, stream.read())
    except StorybookError as error:
        return app_state.url_signer.create_token("photo-error", str(error))
    return app_state.url_signer.create_token("photo", context.owner_id, picture.model_dump_json())


def resolve_photo(app_state: AppState, context: RequestContext, reference: str) -> Picture:
    """Return the picture for a token or a data URI, in the library of `context`."""
    if reference.startswith("data:"):
        try:
            content = base64.b64decode(reference.partition(";base64,")[2], validate=True)
        except ValueError:
            raise PhotoError("photos contains a data URI that is not valid base64.") from None
        return _add_photo(app_state, context, "photo", content)
    token = reference.rpartition("/file=")[2]  # `gradio upload-mcp` wraps the token in a URL.
    if claims := app_state.url_signer.verify_token("photo-error", token):
        raise PhotoError(claims[0])
    if claims := app_state.url_signer.verify_token("photo", token):
        owner_id, picture = claims[0], Picture.model_validate_json(claims[1])
        if owner_id == context.owner_id:
            return picture
        staging_directory = app_state.visitors.open_directory(_STAGING_VISITOR_KEY)
        staged_pictures = Library(staging_directory).pictures
        if owner_id == staging_directory.name and staged_pictures.contains(picture):
            content = staged_pictures.get_path(picture).read_bytes()
            app_state.prepare_upload(context.owner_id, len(content))
            context.library.pictures.add_bytes(content)
            return picture
    raise NotFoundError(
        f"photos contains {reprlib.repr(reference)}, which is not one of your uploads. The server "
        "reads no paths or URLs: pass handle_file(LOCAL_PATH), an upload token or a data URI."
    )


def _add_photo(app_state: AppState, context: RequestContext, name: str, content: bytes) -> Picture:
    app_state.prepare_upload(context.owner_id, len(content))
    return context.library.pictures.add_photo(Path(Path(name).name), content)
