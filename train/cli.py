"""The `storybook-train` command. A stage's flags are the fields of its `Options` class."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from storybook.errors import StorybookError, format_error, is_out_of_memory

from .recipe import list_bundled_recipes, read_recipe, run_recipe
from .stages import STAGES, load_stage, read_options

logger = logging.getLogger(__package__)


class _ArgumentParser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"storybook-train {command}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise StorybookError(f"{self.prog}: {message}.")


def main(argv: Sequence[str] | None = None) -> None:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        if command in ("-h", "--help"):
            print(_format_usage())
        elif command in _COMMANDS:
            run_command, description = _COMMANDS[command]
            run_command(_ArgumentParser(command, description), arguments)
        else:
            _run_stage(command, arguments)
    except KeyboardInterrupt:
        logger.warning("Interrupted. Run the same command to resume.")
        sys.exit(130)
    except Exception as error:
        if not (isinstance(error, StorybookError | OSError) or is_out_of_memory(error)):
            raise
        logger.error(format_error(error))
        sys.exit(1)
    finally:
        logger.removeHandler(handler)


def _format_usage() -> str:
    lines = (f"  {name:<19}{summary}" for name, (_, summary) in (STAGES | _COMMANDS).items())
    return "\n".join(["usage: storybook-train COMMAND [--help] ...", "", *lines])


def _run_stage(name: str, arguments: Sequence[str]) -> None:
    stage = load_stage(name)
    parser = _ArgumentParser(name, STAGES[name][1])
    for option, field in stage.Options.model_fields.items():
        parser.add_argument(f"--{option.replace('_', '-')}", **_build_argument_spec(field))
    stage.run(read_options(name, vars(parser.parse_args(arguments))))


def _build_argument_spec(field: FieldInfo) -> dict[str, Any]:
    """Return keywords for `add_argument`. Values stay strings, for pydantic to validate."""
    help_text = field.description or ""
    if not field.is_required() and (default := field.get_default()) not in (None, [], ()):
        help_text += f" [default: {default}]"
    help_text = help_text.replace("%", "%%")
    spec = {"default": argparse.SUPPRESS, "required": field.is_required(), "help": help_text}
    origins = set(map(get_origin, [field.annotation, *get_args(field.annotation)]))
    if get_origin(field.annotation) is Literal:
        spec["metavar"] = "|".join(map(str, get_args(field.annotation)))
    if field.annotation is bool:
        spec["action"] = argparse.BooleanOptionalAction
    elif origins & {list, tuple}:
        spec |= {"action": "extend", "nargs": "+"}
    return spec


def _run_recipe_command(parser: _ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("recipe", help=f"{', '.join(list_bundled_recipes())}, or a TOML file.")
    parser.add_argument("--output", type=Path, required=True, help="Directory for all results.")
    repeated: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    parser.add_argument("--set", **repeated, metavar="NAME=VALUE", help="An input, or STEP.OPTION.")
    parser.add_argument("--only", **repeated, metavar="STEP", help="Run only these steps.")
    parser.add_argument("--skip", **repeated, metavar="STEP", help="Skip these steps.")
    parser.add_argument(
        "--launch",
        metavar="COMMAND",
        help='Launcher for the training stages, such as "accelerate launch --num_processes 4".',
    )
    parsed = parser.parse_args(arguments)
    steps = read_recipe(
        parsed.recipe, parsed.output, parsed.set, only=parsed.only, skip=parsed.skip
    )
    run_recipe(steps, parsed.output, parsed.launch)


def _run_score_command(parser: _ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("stories", type=Path, help="JSON: {id: text} or {id: [text, ...]}.")
    parser.add_argument("--references", type=Path, help="Same format, for CIDEr and ROUGE-L.")
    parser.add_argument("--per-story", action="store_true", help="Add each story's metrics.")
    parser.add_argument("--json", action="store_true", help="Print one JSON value.")
    parsed = parser.parse_args(arguments)
    from .stages.score import score

    metrics = score(parsed.stories, parsed.references, parsed.per_story)
    if parsed.json:
        print(json.dumps(metrics, indent=2))
        return
    for name, value in (metrics.pop("per_story", {}) | metrics).items():
        print(f"{name}: {value}")


_COMMANDS = {
    "score": (_run_score_command, "Compute text metrics for a file of stories, with no model."),
    "run": (_run_recipe_command, "Run a recipe's steps in order, skipping finished ones."),
}
