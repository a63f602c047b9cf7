"""The remote API: typed endpoints for Gradio and MCP clients.

Endpoint docstrings are shown on the API page and as MCP tool descriptions. Gradio requires one
line per parameter.
"""

import functools
import hashlib
import inspect
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypedDict, cast, get_args

import gradio as gr
from gradio.events import api
from gradio.route_utils import get_root_url
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, validate_call

from storybook import edits, export, limits
from storybook.book import Ages, Author, Book, Kind, Mode, Style, Tone
from storybook.errors import StorybookError, format_error
from storybook.events import Notice, Progress, Saved, Words
from storybook.export import ExportOptions, Format, Layout, Trim
from storybook.jobs.job import Job
from storybook.serialization import serialize_book
from storybook.studio import build_request

from .app_state import AppState
from .request_context import RequestContext
from .server.api_uploads import VISITOR_HEADER, resolve_photo
from .server.visitor_storage import VISITOR_KEY_PATTERN

ENDPOINT_NAMES = ("tell", "list_books", "get_book", "rewrite_page", "export_book")

_MIN_SESSION_HASH_LENGTH = 10  # Gradio's JavaScript client sends about 11 characters.

logger = logging.getLogger(__name__)

# StorybookApp.preprocess_data reduces each file to its `path`, and MCP clients send strings.
PhotoFile = Annotated[gr.FileData, BeforeValidator(lambda reference: {"path": reference})]


class PageJson(TypedDict):
    text: str
    line: str
    picture: str | None
    predicted: bool
    scene: str
    plan: str
    author: Author
    problem: str | None


class BookJson(TypedDict):
    id: str
    title: str
    date: str | None
    kind: Kind
    seed: int
    writer: str
    pages: list[PageJson]


class ExportJson(TypedDict):
    files: list[str]
    notes: list[str]


class _Endpoints:
    def __init__(self, app_state: AppState) -> None:
        self._app_state = app_state

    def tell(
        self,
        request: gr.Request,
        photos: Annotated[list[PhotoFile], Field(min_length=1, max_length=limits.MAX_PAGES)],
        mode: Mode = "generate",
        pages: int | None = None,
        kind: Kind = "story",
        ages: Ages = "2-5",
        hint: str = "",
        seed: int | None = None,
        language: str = "English",
        style: Style = "photos",
        illustrations: bool = True,
        tone: Tone | None = None,
        rhyme: bool = False,
    ) -> Iterator[BookJson]:
        """Write a book from photos and save it. Streams the book as its text is generated.

        Args:
            photos: In page order. Uploaded files or base64 data URIs; URLs are not fetched.
            mode: "generate" writes a page per photo; "predict" continues after the last photo.
            pages: The total page count. Defaults to one per photo, plus three with "predict".
            kind: The kind of book.
            ages: The readers of a picture book.
            hint: Names, the occasion or other instructions for the writer.
            seed: The same seed gives the same story. Random by default.
            language: The language of the text.
            style: The style of the illustrations.
            illustrations: Whether to illustrate the predicted pages.
            tone: The mood of the story. By default the writer chooses.
            rhyme: Whether to write in verse. Rejected by a writer that cannot.

        Returns:
            The book, with a URL for each picture.
        """
        context = self._create_context(request)
        book_request = build_request(locals())
        edits.resolve_page_count(len(photos), book_request)
        pictures = [resolve_photo(self._app_state, context, photo.path) for photo in photos]
        paths = set(map(context.library.pictures.get_path, pictures))
        context.check_quota(sum(path.stat().st_size for path in paths if path.exists()))
        for book in _stream_book(context.studio.create_book(pictures, book_request)):
            yield _serialize_book(request, context, book)

    def list_books(self, request: gr.Request) -> list[BookJson]:
        """List the caller's books, most recently changed first."""
        context = self._create_context(request)
        return [_serialize_book(request, context, book) for book in context.library.books()]

    def get_book(self, request: gr.Request, book_id: str) -> BookJson:
        """Get one book.

        Args:
            book_id: An id from tell or list_books.
        """
        context = self._create_context(request)
        return _serialize_book(request, context, context.library.get(book_id))

    def rewrite_page(
        self, request: gr.Request, book_id: str, page: int, instruction: str = ""
    ) -> BookJson:
        """Regenerate the text of one page, and return the book. The app can undo this.

        Args:
            book_id: An id from tell or list_books.
            page: The page number, starting at 1.
            instruction: What to change, such as "shorter, and mention the rain".
        """
        context = self._create_context(request)
        page_id = context.library.get(book_id).get_page_by_number(page).id
        context.check_quota()
        book = context.studio.rewrite(book_id, page_id, instruction).result()
        return _serialize_book(request, context, book)

    def export_book(
        self,
        request: gr.Request,
        book_id: str,
        format: Format = "pdf",
        layout: Layout | None = None,
        trim: Trim | None = None,
        narrated: bool = False,
    ) -> ExportJson:
        """Export a book as a file to read, print or keep.

        Args:
            book_id: An id from tell or list_books.
            format: "kdp" and the "lulu" formats are print sets. Several files are one zip.
            layout: Defaults to the book's, else "classic", or "spread" in a print set.
            trim: The page size, in inches. Defaults to the book's.
            narrated: Whether to add speech to "epub" or "html".

        Returns:
            The download URL in files, and messages for the user in notes.
        """
        context = self._create_context(request)
        book = context.library.get(book_id)
        if narrated and format not in export.NARRATED:
            formats = " and ".join(export.NARRATED)
            raise StorybookError(f"narrated works with {formats}, and format is {format!r}.")
        options = ExportOptions(layout=layout, trim=trim, narrated=narrated)
        job = Job(lambda: export.export_book(book, context.library.pictures, format, options))
        result = (context.studio.submit(job) if narrated else job.start_thread("export")).result()
        file_id = context.temporary_files.add_export(book.title, result)
        url = _sign_absolute_url(request, context, "download", file_id)
        return {"files": [url], "notes": result.notes}

    def _create_context(self, request: gr.Request) -> RequestContext:
        visitor_key = _get_visitor_key(request) if self._app_state.settings.hosted else ""
        return self._app_state.create_context(visitor_key, "api")


def register_endpoints(app_state: AppState) -> None:
    """Add the endpoints to the enclosing `gr.Blocks`."""
    endpoints = _Endpoints(app_state)
    for name in ENDPOINT_NAMES:
        # JobScheduler limits concurrency, and does so fairly.
        api(_wrap_endpoint(getattr(endpoints, name)), api_name=name, concurrency_limit=None)


def append_default_arguments(endpoint: Callable[..., Any], arguments: list[Any]) -> list[Any]:
    """Complete the positional `arguments` of an HTTP caller, which may predate a parameter."""
    _request, *parameters = inspect.signature(endpoint).parameters.values()
    omitted = parameters[len(arguments) :]
    return [*arguments, *(p.default for p in omitted if p.default is not p.empty)]


def _wrap_endpoint(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """Add argument validation, error conversion and MCP encoding to `endpoint`."""
    signature = inspect.signature(endpoint)
    validated_endpoint = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(endpoint)

    def call_endpoint(*args: Any) -> Any:
        # Passed by name, so that a validation error names the parameter.
        return validated_endpoint(**signature.bind(*args).arguments)

    @functools.wraps(endpoint)
    def return_result(request: gr.Request, *args: Any) -> Any:
        with _convert_errors():
            return _encode_result(request, call_endpoint(request, *args))

    @functools.wraps(endpoint)
    def stream_results(request: gr.Request, *args: Any) -> Iterator[Any]:
        with _convert_errors():
            for result in call_endpoint(request, *args):
                yield _encode_result(request, result)

    if not inspect.isgeneratorfunction(endpoint):
        return return_result
    # Gradio derives the output schema from the return annotation, and does not unwrap Iterator.
    (item_type,) = get_args(signature.return_annotation)
    stream_results.__signature__ = signature.replace(return_annotation=item_type)  # type: ignore[attr-defined]
    return stream_results


@contextmanager
def _convert_errors() -> Iterator[None]:
    """Raise any error as `gr.Error`, the only type whose message Gradio sends to the client."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, StorybookError | ValidationError):
            logger.exception("An API call failed")
        raise gr.Error(format_error(error), print_exception=False) from None


def _is_mcp_call(request: gr.Request) -> bool:
    return bool(request.headers.get("x-gradio-user") == "mcp")


def _encode_result(request: gr.Request, result: object) -> object:
    """Gradio sends `str(result)` to an MCP client, so encode it as JSON first."""
    return json.dumps(result, ensure_ascii=False) if _is_mcp_call(request) else result


def _get_visitor_key(request: gr.Request) -> str:
    """Return the key in VISITOR_HEADER, or else a key derived from the client's session."""
    visitor_key: str | None = request.headers.get(VISITOR_HEADER)
    session_hash = request.session_hash or ""
    # All MCP callers share the session of Gradio's internal client.
    has_own_session = len(session_hash) >= _MIN_SESSION_HASH_LENGTH and not _is_mcp_call(request)
    if visitor_key is None and has_own_session:
        return hashlib.sha256(session_hash.encode()).hexdigest()
    if visitor_key and VISITOR_KEY_PATTERN.fullmatch(visitor_key):
        return visitor_key
    raise StorybookError(
        f"Set the {VISITOR_HEADER} header to a secret of 32 to 64 random lowercase hexadecimal "
        "digits. It identifies your library on this server."
    )


def _stream_book(job: Job[Book]) -> Iterator[Book]:
    """Yield the book after each change, with unsaved text included. Closing stops `job`."""
    try:
        for events in job.iterate_batches():
            for event in events:
                if isinstance(event, Progress):
                    fraction = event.done / event.total if event.total else None
                    gr.Progress()(fraction, desc=event.label)
                elif isinstance(event, Notice):
                    gr.Warning(event.message)
            book, words = job.book, job.words
            if book and any(isinstance(event, Saved | Words) for event in events):
                pages = [
                    page.but(text=words.draft) if words and page.id == words.page_id else page
                    for page in book.pages
                ]
                yield book.but(pages=pages)
        yield job.result()
    finally:
        if not job.done:
            job.stop()


def _serialize_book(request: gr.Request, context: RequestContext, book: Book) -> BookJson:
    book_json = serialize_book(
        book, lambda picture: _sign_absolute_url(request, context, "picture", picture.id, "full")
    )
    return cast(BookJson, book_json)


def _sign_absolute_url(
    request: gr.Request, context: RequestContext, route: str, *claims: str
) -> str:
    http_request = cast(Any, request.request)
    root_url = get_root_url(http_request, http_request.url.path, http_request.app.root_path)
    return f"{root_url}/{context.url_signer.sign_url(route, context.owner_id, *claims)}"
