"""Scenarios that run unchanged on 3f3dd76 and on the current code.

Each runs in a workspace and returns JSON values. `record_fixtures.py` saved those of 3f3dd76.
"""

import datetime as dt
import json
import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

from storybook import Book, Character, Page, Request, Settings, StorybookError, Studio, edits
from storybook.diary import Diary

from .harness import extract_fixtures, mask_values, read_json, run_storybook, run_train
from .mock_server import start_mock_server

PHOTOS = [f"photos/photo-{index:02}.jpg" for index in range(14)]
CAST = (Character(name="Nia", who="my <niece>", look="a red coat"), Character(name="Rex"))

BOOK_REQUESTS = {
    "story": (PHOTOS[:3], Request(seed=7)),
    "picture-book": (
        PHOTOS[:2],
        Request(seed=8, kind="picture-book", ages="3-8", hint="Nia  [learns] to share", cast=CAST),
    ),
    **{
        f"ages-{ages}": (PHOTOS[:1], Request(seed=9, kind="picture-book", ages=ages))
        for ages in ("0-3", "2-5", "6-9")
    },
    "diary": (PHOTOS[:7], Request(seed=10, kind="diary", hint="First swim")),
    "prediction": (PHOTOS[:2], Request(seed=11, mode="predict", pages=4, illustrate=False)),
    "french": (PHOTOS[:1], Request(seed=12, language="French")),
    "14-pages": (PHOTOS, Request(seed=13)),
}

_TRAINING_OPTIONS = "--batch-size 2 --epochs 1 --checkpoint-every 1 --precision fp32"
TRAINING_COMMANDS = {
    "projector": "--vision-model vision --language-model language --held-out 0.3",
    "sft": "--model writer --rank 2 --note-weight 0.5 --held-out 0.3",
    "dpo": "--model writer --parent adapter --nll-weight 0.1 --held-out 0.3",
    "sq-adapter": "--resolution 64 --held-out 0.3",
}
TRAINING_OUTPUTS = {
    "projector": "writer",
    "sft": "adapter",
    "dpo": "dpo-adapter",
    "sq-adapter": "sq-adapter",
}
"""The archive that holds each stage's result from an uninterrupted run."""
WEIGHT_FILES = {
    "projector": "model.safetensors",
    "sft": "adapter_model.safetensors",
    "dpo": "adapter_model.safetensors",
    "sq-adapter": "sq_adapter.safetensors",
}


def run_training(stage: str, data_file: str, output_directory: str) -> None:
    run_train(
        f"{stage} {TRAINING_COMMANDS[stage]} {_TRAINING_OPTIONS} --learning-rate 0.01"
        f" --data {data_file} --output {output_directory}"
    )


def resume_training(stage: str) -> int:
    """Finish `interrupted-STAGE/` and return the number of optimizer steps that it took."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    # With empty --data, the examples can come only from the run's own `train.jsonl`.
    Path("empty.jsonl").touch()
    step_hook = mock.Mock(return_value=None)
    with register_optimizer_step_post_hook(step_hook):
        run_training(stage, "empty.jsonl", f"interrupted-{stage}")
    return step_hook.call_count


def read_training_metadata(output_directory: str) -> dict:
    manifest = read_json(f"{output_directory}/manifest.json")
    return {
        "manifest": mask_values(manifest, "base_model", "data"),
        "report": read_json(f"{output_directory}/report.json"),
    }


def create_server_studio(server) -> Studio:
    return Studio(Settings(server_url=server.url, server_model="mock", illustrator="none"))


def dump_book(book: Book) -> dict:
    return book.model_dump(mode="json", exclude={"revision"})


def summarize_book(book: Book) -> dict:
    pages = [[page.description, page.text] for page in book.pages]
    return {"title": book.title, "writer": book.writer, "pages": pages}


def find_book(studio: Studio, title: str) -> Book:
    return next(book for book in studio.library.books() if book.title == title)


def generate_with_server(request_name: str) -> dict:
    extract_fixtures("inputs")
    with start_mock_server() as server:
        book = create_server_studio(server).tell(*BOOK_REQUESTS[request_name]).result()
    return {"requests": server.requests, "book": summarize_book(book)}


def rewrite_with_server() -> dict:
    extract_fixtures("inputs")
    with start_mock_server() as server:
        studio = create_server_studio(server)
        book = studio.tell(PHOTOS[:2], Request(seed=7)).result()
        server.requests.clear()
        for instruction in ("", "Make it shorter."):
            book = studio.rewrite(book.id, book.pages[1].id, instruction).result()
    return {"requests": server.requests, "book": summarize_book(book)}


def generate_with_local_writer(adapter: str) -> dict:
    extract_fixtures("inputs", "writer", "adapter")
    request = Request(seed=7, mode="predict", pages=3, illustrate=False)
    studio = Studio(Settings(adapter=adapter))
    book = studio.tell(PHOTOS[:2], request).result()
    return summarize_book(studio.rewrite(book.id, book.pages[0].id, "").result())


def draw_with_sq_adapter(sq_adapter: str | None) -> Path:
    """Draw the stored book's predicted page and return the path of the JPEG."""
    extract_fixtures("library", "diffusion", "sq-adapter")
    studio = Studio(Settings(sq_adapter=sq_adapter))
    book = find_book(studio, "Nia Shares")
    # The recorded image has no cast picture in its context. A copy keeps the revision, which is
    # part of this page's seed.
    request = book.request.but(cast=[member.but(picture=None) for member in book.request.cast])
    book = studio.library.add(book.but(id="0" * 12, request=request))
    page = studio.draw(book.id, [book.pages[-1].id]).result().pages[-1]
    assert page.picture, page.problem
    return Path(json.loads(run_storybook(f"show {book.id} --json"))["pages"][-1]["picture"])


def read_books() -> dict:
    extract_fixtures("library")
    library = Studio().library
    return {
        "books": [dump_book(book) for book in library.books()],
        "characters": [character.model_dump(mode="json") for character in library.characters()],
    }


def read_undo_history() -> list:
    extract_fixtures("library")
    studio = Studio()
    book_id, revisions = find_book(studio, "Nia Shares").id, []
    with suppress(StorybookError):
        while len(revisions) < 100:
            revisions.append(dump_book(studio.library.undo(book_id)))
    return revisions


def query_diary() -> dict:
    extract_fixtures("library")
    diary = Diary(Studio())
    results = {
        "calendar": diary.calendar(),
        "on_this_day": diary.on_this_day(dt.date(2030, 4, 13)),
        **{f"search {query}": diary.search(query) for query in ("swim", "birds", "daisy")},
    }
    return {
        name: [[str(entry.date), entry.title] for entry in entries]
        for name, entries in results.items()
    }


def write_pending_diary_entries() -> list:
    extract_fixtures("library")
    return run_diary_continue()


def run_diary_continue() -> list:
    """Run `storybook diary-continue` against the mock server and return its requests."""
    with start_mock_server() as server:
        variables = {"STORYBOOK_SERVER_URL": server.url, "STORYBOOK_SERVER_MODEL": "mock"}
        with mock.patch.dict(os.environ, variables):
            run_storybook("diary-continue")
    return server.requests


def caption_stored_picture() -> list:
    """Return the requests for a new page whose picture has a caption only in the `notes` table."""
    extract_fixtures("library")
    with start_mock_server() as server:
        studio = create_server_studio(server)
        book = find_book(studio, "Nia Shares")
        page = Page(picture=book.pages[0].picture.but(description=""))
        studio.edit(book.id, edits.add_page, None, page)
        studio.finish(book.id).result()
    return server.requests


def list_sql_columns() -> dict:
    extract_fixtures("library")
    list(Studio().library.books())  # Applies pending migrations.
    query = (
        "SELECT t.name, c.name FROM pragma_table_list AS t, pragma_table_info(t.name) AS c"
        " WHERE t.type IN ('table', 'virtual') AND t.name NOT LIKE 'sqlite%'"
        " AND t.name != 'history'"  # Its contents are checked through `undo`.
    )
    with closing(sqlite3.connect("library/library.sqlite")) as connection:
        return {f"{table}.{column}": True for table, column in sorted(connection.execute(query))}


def collect_json_output() -> dict:
    extract_fixtures("library", "inputs")
    book_id = find_book(Studio(), "Nia Shares").id

    def run_json(command_line: str):
        return json.loads(run_storybook(f"{command_line} --json"))

    outputs = {
        "show": run_json(f"show {book_id}"),
        "list": run_json("list"),
        "photos": run_json(f"photos {PHOTOS[0]} {PHOTOS[-1]}"),
        "check": run_json("check"),
        "diary-list": run_json("diary-list"),
        "diary-search": run_json("diary-search swim"),
        "export": run_json(f"export {book_id} --format project -o project.zip"),
        "diary-gather": mask_values(run_json("diary-gather 2024-04-13 2024-04-13"), "id", "seed"),
    }
    return mask_values(outputs, "picture", "date_label", "notes", "stray")


def list_cli_options(run_command, command: str) -> dict:
    """Return the flags and the enumerated values in the help text of `command`."""
    help_text = run_command(f"{command} --help")
    flags = re.findall(r"(?:^ {2}|, | / )(--?[a-z][\w-]*)", help_text, re.MULTILINE)
    choices = re.findall(r"[\w.-]+(?:\|[\w.-]+)+", help_text)
    return {"flags": sorted(set(flags)), "values": sorted({*"|".join(choices).split("|")} - {""})}


def read_output_files(*patterns: str) -> dict:
    """Parse the files under `out/` that match `patterns`, masking human-readable messages."""
    paths = sorted(path for pattern in patterns for path in Path("out").glob(pattern))
    outputs = {path.as_posix(): read_json(path) for path in paths}
    return mask_values(outputs, "detail", "remarks")


def run_server_teacher_stages(server_url: str) -> dict:
    """Run each stage that queries a teacher, with `replies/` as the cache."""
    teacher = f"--teacher mock --teacher-url {server_url} --cache replies"
    run_train(f"captions --data records.jsonl --overwrite --output out/captions.jsonl {teacher}")
    run_train(f"topics --data out/captions.jsonl --output out/topics.jsonl {teacher}")
    run_train(f"rewrite --data out/topics.jsonl --output out/rewrite.jsonl {teacher}")
    run_train(f"preferences --data samples.jsonl --output out/pairs.jsonl {teacher}")
    run_train(
        "evaluate --data records.jsonl --limit 2 --output out/evaluation --cache replies"
        f" --writer mock --writer-url {server_url} --judge mock --judge-url {server_url}"
        " --metrics text rouge-l judge"
    )
    (sheet,) = Path("out/evaluation/sheet").glob("*.csv")
    sheet_lines = sheet.read_text(encoding="utf-8").splitlines()
    return read_output_files("*.json*", "evaluation/*.json*") | {sheet.name: sheet_lines}


def run_local_teacher(quantization: str) -> dict:
    """Caption one record with the local writer, with `replies/` as the cache."""
    with mock.patch.dict(os.environ, STORYBOOK_QUANTIZATION=quantization):
        run_train(
            "captions --data records.jsonl --limit 1 --overwrite --method notes --teacher writer"
            f" --cache replies --output out/{quantization}.jsonl"
        )
    return read_output_files(f"{quantization}.jsonl")


def run_sample_stage() -> list:
    run_train(
        "sample --data records.jsonl --limit 2 --model writer --adapter adapter --samples 2"
        " --quantization none --level page --pages 1 --predicted 0.5 --output out/samples.jsonl"
    )
    return read_json("out/samples.jsonl")


def run_offline_stages() -> dict:
    """Run the commands that need no model: import, check, preferences --scores and score."""
    extract_fixtures("inputs", "samples", "library")
    run_train("import --dataset library --output out/library.jsonl")
    run_train("check --data records.jsonl invalid.jsonl --output out/check.json")
    run_train("preferences --data samples.jsonl --scores scores.jsonl --output out/pairs.jsonl")
    outputs = read_output_files("*.json*")
    faults = outputs["out/check.json"]["faults"]
    faults.update({kind: len(messages) for kind, messages in faults.items()})
    score_output = run_train("score stories.json --references references.json --per-story --json")
    return mask_values(outputs, "image") | {"score": json.loads(score_output)}


def collect_left_out_records() -> dict:
    extract_fixtures("inputs")
    with start_mock_server() as server:
        for stage in ("captions", "topics", "rewrite"):
            extra_files = "invalid.jsonl rejected.jsonl" if stage == "rewrite" else "invalid.jsonl"
            run_train(
                f"{stage} --data records.jsonl {extra_files} --output out/{stage}.jsonl"
                f" --teacher mock --teacher-url {server.url}"
            )
    return read_output_files("*.left-out.jsonl", "*.report.json")
