"""Every documented name of 3f3dd76 still exists. Additions are allowed."""

import dataclasses
import inspect
import json
import os
import pkgutil
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from storybook import Request, Settings, StorybookError, Studio, edits, events

from . import scenarios
from .harness import (
    REPOSITORY_ROOT,
    assert_contains,
    extract_fixtures,
    load_expected,
    read_json,
    run_storybook,
    run_train,
)
from .mock_server import start_mock_server

pytestmark = pytest.mark.usefixtures("workspace")

# Leading positional parameters. `_` has an undocumented name, and `=` marks a default.
SIGNATURES = {
    "storybook:Studio": "settings=",
    "storybook:Studio.tell": "self photos request= order=",
    "storybook:Studio.finish": "self book_id",
    "storybook:Studio.rewrite": "self book_id page_id instruction=",
    "storybook:Studio.draw": "self book_id page_ids= style=",
    "storybook:Studio.continue_from": "self book_id page_id direction=",
    "storybook:Studio.edit": "self book_id edit",
    "storybook:Studio.use_picture": "self book_id page_id file",
    "storybook:Job.result": "self",
    "storybook:Job.stop": "self",
    "storybook.edits:set_title": "_ _ seen=",
    "storybook.edits:set_byline": "_ _ seen=",
    "storybook.edits:set_text": "_ _ _ seen=",
    "storybook.edits:set_scene": "_ _ _ seen=",
    "storybook.edits:set_description": "_ _ _ seen=",
    "storybook.edits:set_cast": "_ _",
    "storybook.edits:set_style": "_ _",
    "storybook.edits:add_page": "_ _= _=",
    "storybook.edits:delete_page": "_ _ seen=",
    "storybook.edits:move_page": "_ _ _",
    "storybook.edits:restore_text": "_ _ _",
    "storybook.edits:restore_picture": "_ _ _",
    "storybook.export:export_book": "book pictures format options=",
    "storybook.export:Export.save": "self path",
    "storybook.export.importing:import_file": "path library",
    "storybook.diary:Diary": "studio",
    "storybook.diary:Diary.add": "self _",
    "storybook.diary:Diary.search": "self _",
    "storybook.diary:Diary.entries": "self _= _=",
    "storybook.diary:Diary.calendar": "self _= _=",
    "storybook.diary:Diary.on_this_day": "self _",
    "storybook.diary:Diary.set_date": "self _ _ _=",
    "storybook.diary:Diary.set_note": "self _ _",
    "storybook.diary:Diary.swap": "self _ _ _",
    "storybook.diary:Diary.gather": "self _ _ _=",
    "storybook.diary:Diary.export": "self _ _ _= _= _=",
}
FIELDS = {
    "storybook:Book": "id title byline request pages date created_at writer revision",
    "storybook:Page": (
        "id text author picture scene predicted problem earlier_texts earlier_pictures"
    ),
    "storybook:Picture": "id width height source description taken_at",
    "storybook:Character": "name who look picture",
    "storybook:Request": "mode pages kind ages hint seed language style cast illustrate",
    "storybook.events:Progress": "message done total unit page_id",
    "storybook.events:Notice": "message",
    "storybook.events:Noted": "picture",
    "storybook.events:Words": "page_id draft settled",
    "storybook.events:Saved": "book",
    "storybook.export:Export": "files notes",
    "storybook.export:ExportOptions": "layout trim narrated",
}
SETTING_VALUES = {
    **dict.fromkeys(["home", "cache", "sq_adapter"], str(Path("value").absolute())),
    **dict.fromkeys(["writer", "adapter", "server_url", "server_model", "server_key"], "value"),
    **dict.fromkeys(["diffusion_model", "lcm_lora", "ip_adapter", "tiny_vae"], "value"),
    **dict.fromkeys(["klein_model", "voice", "username", "password"], "value"),
    **{"device": "mps", "quantization": "nf4", "illustrator": "klein", "hosted": "True"},
    **{"queue_size": "3", "visitor_hours": "1.5", "visitor_megabytes": "5"},
}
PRESET_MODELS = {
    "large": "Qwen/Qwen3.5-9B",
    "standard-gpu": "Qwen/Qwen3.5-4B",
    "standard": "Qwen/Qwen3.5-2B",
    "duo": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "compact": "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
}
CLI_OPTIONS = load_expected("cli-options")


@pytest.mark.parametrize(("name", "signature"), SIGNATURES.items(), ids=SIGNATURES)
def test_callable_accepts_documented_parameters(name, signature):
    actual = inspect.signature(pkgutil.resolve_name(name))
    expected_names = signature.split()
    actual.bind(*expected_names)
    actual.bind(*(name for name in expected_names if not name.endswith("=")))
    for expected_name, actual_name in zip(expected_names, actual.parameters, strict=False):
        assert expected_name.removesuffix("=") in ("_", actual_name)


@pytest.mark.parametrize(("name", "field_names"), FIELDS.items(), ids=FIELDS)
def test_class_has_documented_fields(name, field_names):
    cls = pkgutil.resolve_name(name)
    if dataclasses.is_dataclass(cls):
        assert {field.name for field in dataclasses.fields(cls)} >= set(field_names.split())
    else:
        assert set(cls.model_fields) >= set(field_names.split())


@pytest.mark.parametrize("name", ["Book", "Page", "Picture", "Character", "Request"])
def test_value_class_has_but_method(name):
    assert callable(pkgutil.resolve_name(f"storybook:{name}.but"))


def test_but_returns_modified_copy():
    assert Request(seed=1).but(hint="Rain") == Request(seed=1, hint="Rain")


def test_library_has_documented_attributes():
    names = "get books undo delete restore characters save_character pictures"
    assert set(dir(Studio().library)) >= set(names.split())


def test_job_iteration_yields_documented_events():
    extract_fixtures("inputs")
    with start_mock_server() as server:
        job = scenarios.create_server_studio(server).tell(scenarios.PHOTOS[:1], Request(seed=7))
        event_types = {type(event) for event in job}
    assert event_types >= {events.Progress, events.Words, events.Saved}


def test_edit_with_stale_seen_raises_storybook_error():
    extract_fixtures("library")
    studio = Studio()
    book = scenarios.find_book(studio, "Nia Shares")
    with pytest.raises(StorybookError):
        studio.edit(book.id, edits.set_title, "New title", seen="Stale title")


@pytest.mark.parametrize(("name", "value"), SETTING_VALUES.items(), ids=SETTING_VALUES)
def test_settings_reads_environment_variable(name, value, monkeypatch):
    monkeypatch.setenv(f"STORYBOOK_{name.upper()}", value)
    actual = getattr(Settings(), name)
    is_secret = name in ("server_key", "password")
    assert (actual.get_secret_value() if is_secret else str(actual)) == value


def test_teacher_request_is_authorized_with_teacher_key(monkeypatch):
    extract_fixtures("inputs")
    monkeypatch.setenv("STORYBOOK_TEACHER_KEY", "mock-key")
    with start_mock_server() as server:
        run_train(
            "rewrite --data records.jsonl --limit 1 --output out.jsonl"
            f" --teacher mock --teacher-url {server.url}"
        )
    assert server.authorization == "Bearer mock-key"


@pytest.mark.parametrize(("preset", "model"), PRESET_MODELS.items(), ids=PRESET_MODELS)
def test_preset_name_resolves_to_released_model(preset, model, monkeypatch):
    """The error for an adapter of another model names the preset's model, before any download."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    extract_fixtures("inputs", "adapter")
    manifest = read_json("adapter/manifest.json") | {"base_model": "example/other-model"}
    Path("adapter/manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
    studio = Studio(Settings(writer=preset, adapter="adapter"))
    with pytest.raises(StorybookError, match=re.escape(model)):
        studio.tell(scenarios.PHOTOS[:1]).result()


@pytest.mark.parametrize(
    ("program", "command"),
    [(program, command) for program, commands in CLI_OPTIONS.items() for command in commands],
)
def test_command_help_lists_released_flags_and_values(program, command):
    run_command = run_train if program == "train" else run_storybook
    actual = scenarios.list_cli_options(run_command, command)
    for key, expected in CLI_OPTIONS[program][command].items():
        assert set(actual[key]) >= set(expected)


def test_evaluate_help_lists_released_metrics():
    metrics = "text page-match cider rouge-l meteor rovist-c groovist judge"
    assert set(re.findall(r"[\w-]+", run_train("evaluate --help"))) >= set(metrics.split())


def test_json_output_contains_recorded_values():
    assert_contains(scenarios.collect_json_output(), load_expected("json-output"))


@pytest.mark.parametrize("module", ["storybook", "train"])
def test_module_runs_as_main(module):
    result = subprocess.run(
        [sys.executable, "-m", module, "--help"],
        env={**os.environ, "PYTHONPATH": str(REPOSITORY_ROOT)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "storybook" in result.stdout


def test_package_declares_documented_scripts():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    assert set(project["project"]["scripts"]) >= {"storybook", "storybook-app", "storybook-train"}


@pytest.mark.parametrize(
    "path",
    [
        *("app.py", "run", "train/teacher/pictures.json"),
        *(f"train/recipes/{recipe}.toml" for recipe in ("paper", "one-gpu", "cpu")),
        *(f"assets/adapters/{preset}/manifest.json" for preset in ("compact", "duo")),
    ],
)
def test_documented_path_exists(path):
    assert (REPOSITORY_ROOT / path).is_file()


def test_recipe_launches_train_module_with_expanded_placeholders():
    Path("recipe.toml").write_text(
        '[sft]\ndata = "{train}/teacher/trips.jsonl"\n'
        'parent = "{assets}/adapters/compact"\noutput = "{output}/sft"\n',
        encoding="utf-8",
    )
    launcher = "import json, sys; open('argv.json', 'w').write(json.dumps(sys.argv))"
    run_train("run recipe.toml --output out --launch", shlex.join([sys.executable, "-c", launcher]))
    assert read_json("argv.json")[1:4] == ["-m", "train", "sft"]
    options = read_json("out/finished/sft.json")
    assert Path(options["data"][0]).samefile(REPOSITORY_ROOT / "train/teacher/trips.jsonl")
    assert Path(options["parent"]).samefile(REPOSITORY_ROOT / "assets/adapters/compact")
    assert Path(options["output"]).resolve() == Path("out/sft").resolve()
