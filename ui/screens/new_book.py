"""The New book screen. Its draft (photos, cast and choices) is stored in the browser."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import gradio as gr
from gradio.components import Component
from pydantic import BaseModel, Field

from storybook import edits, limits
from storybook.book import Ages, Kind, Mode, Picture, Request, Style, Tone
from storybook.errors import PhotoError, StorybookError
from storybook.manuscript import parse_manuscript, read_manuscript

from .. import examples
from ..app_state import AppState
from ..bindings import Action, BoundComponent, build_script_call
from ..job_stream import JobSteps
from ..request_context import RequestContext
from ..responses import AddedPhotosResponse, ManuscriptResponse, PhotoListResponse, UiResponse
from ..samples import load_samples
from ..server.temporary_files import FileId
from .app_status import supports_verse
from .book import poll_new_book
from .book_rendering import STYLE_LABELS, TONE_LABELS
from .cast import get_characters

_LANGUAGES = ["English", "Spanish", "French", "German", "Italian", "Portuguese", "Greek", "Chinese"]

Photos = Annotated[list[Picture], Field(max_length=limits.MAX_PAGES)]


class BookChoices(BaseModel):
    """The form's values. Each field has a Gradio component of the same name."""

    source: Literal["photos", "idea", "manuscript"] = "photos"
    idea: str | None = None
    idea_page_count: float | None = edits.DEFAULT_IDEA_PAGE_COUNT
    manuscript: str | None = None
    tone: Tone | Literal[""] | None = ""
    mode: Mode = "generate"
    kind: Kind = "story"
    ages: Ages = "2-5"
    predicted_page_count: float | None = edits.DEFAULT_PREDICTED_PAGE_COUNT
    style: Style = "photos"
    approve_text: bool = False
    hint: str | None = None
    language: str | None = None
    seed: str | None = None
    rhyme: bool = False


def build_form(app_state: AppState, blocks: gr.Blocks) -> None:
    inputs = _build_source_inputs()
    markup = '<section id="photo-list"></section><section id="manuscript-pages"></section>'
    photo_list = BoundComponent(app_state, "new", markup, ACTIONS)
    with gr.Column(elem_id="choices"):
        inputs |= _build_choice_inputs()
        write_button = gr.Button("Write my book", variant="primary", size="lg", elem_id="write")
    inputs = {name: inputs[name] for name in BookChoices.model_fields}
    components, names = list(inputs.values()), ", ".join(inputs)
    save_call = build_script_call("new_book", f"saveChoices({{ {names} }})")
    change_events = [component.change for component in components]  # type: ignore[attr-defined]
    gr.on(change_events, None, components, js=f"({names}) => {save_call}")
    defaults = json.dumps({name: component.value for name, component in inputs.items()})
    restore_call = build_script_call("new_book", f"restoreChoices({defaults})")
    blocks.load(None, outputs=components, js=f"() => {restore_call}")

    def handle_write_click(payload: dict[str, Any], *values: Any) -> Iterator[Any]:
        payload["arguments"]["choices"] = dict(zip(inputs, values, strict=True))
        yield from photo_list.stream_job(write_book, payload)

    request_call = build_script_call("new_book", "getWriteRequest()")
    photo_list.add_job_listener(
        write_button.click,
        handle_write_click,
        inputs=[photo_list.html, *components],
        js=f"async (_, ...values) => [await {request_call}, ...values]",
        preprocess=False,  # BookChoices validates the values, and its errors reach the page.
        api_name="ui_write_book",
    )


def _build_source_inputs() -> dict[str, Component]:
    defaults = BookChoices()
    inputs: dict[str, Component] = {}
    inputs["source"] = gr.Radio(
        [("From photos", "photos"), ("From an idea", "idea"), ("From a manuscript", "manuscript")],
        value=defaults.source,
        label="Start",
        container=False,
        elem_id="source",
    )
    with gr.Column(elem_id="idea"):
        inputs["idea"] = gr.Textbox(
            label="Your idea",
            placeholder="A hedgehog called Pip is afraid of the dark",
            lines=3,
            max_length=limits.MAX_HINT_CHARACTERS,
        )
        inputs["idea_page_count"] = gr.Slider(
            1, 32, value=defaults.idea_page_count, step=1, label="Length in pages"
        )
    with gr.Column(elem_id="manuscript"):
        inputs["manuscript"] = gr.Textbox(
            label="Your manuscript",
            info="A blank line starts a new page. To keep several verses on a page, "
            "put a line of three hyphens between pages instead.",
            placeholder="# The title\n\nThe first page.\n\nThe second page.",
            lines=8,
            max_lines=14,
        )
    return inputs


def _build_choice_inputs() -> dict[str, Component]:
    defaults = BookChoices()
    inputs: dict[str, Component] = {}
    with gr.Row(elem_id="mode-and-kind"):
        inputs["mode"] = gr.Radio(
            [("Generation", "generate"), ("Prediction", "predict")],
            value=defaults.mode,
            label="How far the story goes",
            info="Generation tells what happened, with a page for each of your pictures. "
            "Prediction then imagines what happens next, and draws the new pages.",
        )
        inputs["kind"] = gr.Radio(
            [("Story", "story"), ("Picture book", "picture-book"), ("Diary", "diary")],
            value=defaults.kind,
            label="Kind",
            info="A story is told as “we”, a picture book has a hero, a diary sticks to facts.",
        )
    inputs["ages"] = gr.Radio(get_args(Ages), value=defaults.ages, label="For ages", elem_id="ages")
    with gr.Row(elem_id="prediction"):
        inputs["predicted_page_count"] = gr.Slider(
            1,
            20,
            value=defaults.predicted_page_count,
            step=1,
            label="New pages after the photos",
            elem_id="predicted-page-count",
        )
        inputs["style"] = gr.Dropdown(
            [(label, style) for style, label in STYLE_LABELS.items()],
            value=defaults.style,
            label="Drawn in the style",
            filterable=False,
        )
        inputs["approve_text"] = gr.Checkbox(
            label="Let me approve the text before anything is drawn"
        )
    inputs["hint"] = gr.Textbox(
        label="Anything the writer should know?",
        placeholder="Mia’s first trip to the zoo",
        max_length=limits.MAX_HINT_CHARACTERS,
        elem_id="hint",
    )
    inputs["rhyme"] = gr.Checkbox(label="Write it in rhyme", elem_id="rhyme")
    with gr.Accordion("Cast, language and seed", open=False, elem_id="more-choices"):
        show_cast_call = build_script_call("new_book", "showCast()")
        gr.HTML('<div id="cast"></div>', apply_default_css=False, js_on_load=show_cast_call)
        with gr.Row():
            inputs["language"] = gr.Dropdown(
                _LANGUAGES, label="Language", allow_custom_value=True, elem_id="language"
            )
            inputs["tone"] = gr.Dropdown(
                [(label, tone) for tone, label in TONE_LABELS.items()],
                value=defaults.tone,
                label="Tone",
                filterable=False,
            )
            inputs["seed"] = gr.Textbox(
                label="Seed", placeholder="The same number gives the same story"
            )
    return inputs


def show_new(
    context: RequestContext, photos: Photos, cast_names: list[str], choices: BookChoices
) -> PhotoListResponse:
    """Render the photo list, and caption it in the background. The browser polls until done."""
    session, models = context.session, context.studio.models
    stored_photos = list(filter(context.library.pictures.contains, photos))
    is_idle = session.prefetch_job is None or session.prefetch_job.done
    if is_idle and stored_photos and models.prefetch_enabled and choices.source == "photos":
        request = _build_prefetch_request(context, len(stored_photos), cast_names, choices)
        if (stored_photos, request) != session.prefetched_input:
            session.prefetch_job = context.studio.prefetch_captions(stored_photos, request)
            session.prefetched_input = stored_photos, request
    is_captioning = bool(session.prefetch_job and not session.prefetch_job.done)
    caption_key = models.writer_info.caption_key if models.writer_info else ""
    sign_url = context.url_signer.sign_url
    html = context.render(
        "photo-list",
        photos=photos,
        stored_photos=stored_photos,
        captions=[
            photo.description or context.library.get_caption(photo.id, caption_key)
            for photo in photos
        ],
        is_captioning=is_captioning,
        example_urls={
            name: sign_url("example", f"examples/{name}/03.jpg")
            for name in examples.list_album_names()
        },
        samples=[
            {
                "label": sample.label,
                "title": sample.read_book().title,
                "cover_url": sign_url("example", sample.photos[0]),
                "reader_url": sign_url("sample", name),
            }
            for name, sample in ({} if photos else load_samples()).items()
        ],
    )
    return PhotoListResponse({"photo-list": html}, is_captioning=is_captioning)


def show_manuscript(context: RequestContext, text: str) -> UiResponse:
    """Render the pages that `text` is split into, or the reason why it cannot be split."""
    manuscript, error_message = None, ""
    try:
        manuscript = parse_manuscript(text) if text.strip() else None
    except StorybookError as error:
        error_message = str(error)
    html = context.render("manuscript-pages", manuscript=manuscript, error_message=error_message)
    return UiResponse({"manuscript-pages": html})


def open_manuscript(context: RequestContext, file_ids: tuple[FileId]) -> ManuscriptResponse:
    with context.temporary_files.consume_uploads(file_ids) as (path,):
        return ManuscriptResponse(text=read_manuscript(path).format_text())


def add_photos(context: RequestContext, file_ids: list[FileId]) -> AddedPhotosResponse:
    with context.temporary_files.consume_uploads(file_ids) as paths:
        return _store_photos(context, paths)


def add_example(context: RequestContext, name: str) -> AddedPhotosResponse:
    context.check_quota()
    return AddedPhotosResponse(photos=examples.add_album(context.library, name))


def write_book(
    context: RequestContext, photos: Photos, cast_names: list[str], choices: BookChoices
) -> JobSteps:
    text = (choices.manuscript or "") if choices.source == "manuscript" else ""
    context.check_quota(len(text.encode()))
    request = _build_request(context, len(photos), cast_names, choices)
    if choices.source == "manuscript":
        job = context.studio.illustrate_manuscript(parse_manuscript(text), request)
    else:
        job = context.studio.create_book(photos if choices.source == "photos" else [], request)
    yield from poll_new_book(context, job, fallback_route="new")


def _build_request(
    context: RequestContext, photo_count: int, cast_names: list[str], choices: BookChoices
) -> Request:
    seed = (choices.seed or "").strip()
    if seed and not (seed.isdecimal() and len(seed) <= 18):
        raise StorybookError(f"The seed is “{seed}”. Use a whole number of at most 18 digits.")
    characters = get_characters(context)
    page_count = photo_count + round(choices.predicted_page_count or 0)
    request = Request.from_input(
        **choices.model_dump(include={"mode", "kind", "ages", "style"}),
        language=choices.language or _LANGUAGES[0],
        pages=page_count if choices.mode == "predict" and photo_count else None,
        hint=choices.hint or "",
        tone=choices.tone or None,
        illustrate=not choices.approve_text,
        cast=[characters[name] for name in cast_names if name in characters],
    )
    # A stored draft keeps the value of the rhyme checkbox while it is hidden.
    if choices.source == "idea" or (choices.source == "photos" and choices.kind != "diary"):
        request = request.but(rhyme=choices.rhyme and supports_verse(context))
    if choices.source == "manuscript":
        request = request.but(mode="generate", kind="picture-book", pages=None, hint="")
    elif choices.source == "idea":
        if not (idea := (choices.idea or "").strip()):
            raise StorybookError("Type your idea for the story first.")
        page_count = round(choices.idea_page_count or edits.DEFAULT_IDEA_PAGE_COUNT)
        request = request.but(mode="generate", kind="picture-book", pages=page_count, hint=idea)
    else:
        edits.resolve_page_count(photo_count, request)
    return request.but(seed=int(seed)) if seed else request


def _build_prefetch_request(
    context: RequestContext, photo_count: int, cast_names: list[str], choices: BookChoices
) -> Request:
    """Return the request with a fixed seed. Invalid choices are reported only by `write_book`."""
    try:
        return _build_request(context, photo_count, cast_names, choices).but(seed=0)
    except StorybookError:
        return Request(seed=0)


def _store_photos(context: RequestContext, paths: list[Path]) -> AddedPhotosResponse:
    """Add the valid photos among `paths` to the library, and report the others."""
    context.check_quota()
    photos, errors = [], []
    for path in paths:
        try:
            photos.append(context.library.pictures.add_photo(path))
        except PhotoError as error:
            errors.append(str(error))
    return AddedPhotosResponse(photos=photos, error="\n".join(errors) or None)


ACTIONS: list[Action] = [show_new, show_manuscript, open_manuscript, add_photos, add_example]
