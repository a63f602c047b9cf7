"""Parses and runs recipes: TOML files with one table per step, each a stage and its options."""

import gc
import json
import logging
import re
import shlex
import subprocess
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from storybook.errors import StorybookError
from storybook.files import ASSETS_DIRECTORY, write_atomically

from .options import StageOptions
from .stages import TRAINING_STAGES, load_stage, read_options

RECIPE_DIRECTORY = Path(__file__).with_name("recipes")
_SUBSET_PATTERN = re.compile(r"(.+):(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataSubset:
    """A `data` entry such as "stories.jsonl:1-60,75", with 1-based, inclusive line ranges."""

    source_path: Path
    line_ranges: str
    output_path: Path

    def extract_lines(self) -> None:
        lines, selected_lines = self.source_path.read_bytes().splitlines(), []
        for line_range in self.line_ranges.split(","):
            first, _, last = line_range.partition("-")
            if not 1 <= int(first) <= int(last or first) <= len(lines):
                raise StorybookError(
                    f"{self.source_path}: {line_range} is not a line range within 1-{len(lines)}."
                )
            selected_lines += lines[int(first) - 1 : int(last or first)]
        write_atomically(self.output_path, b"\n".join([*selected_lines, b""]))


@dataclass(frozen=True)
class Step:
    name: str
    stage: str
    options: StageOptions
    subsets: list[DataSubset]


def list_bundled_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml"))


def read_recipe(
    recipe: str,
    output_directory: Path,
    overrides: Sequence[str] = (),
    *,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
) -> list[Step]:
    """Parse `recipe`, a bundled name or a path, and validate every step before any of them runs."""
    tables = _read_tables(recipe)
    inputs = tables.pop("inputs", {})
    for override in overrides:
        name, separator, value = override.partition("=")
        step_name, _, option = name.rpartition(".")
        if separator and step_name in tables:
            tables[step_name][option.replace("-", "_")] = _parse_value(value)
        elif separator and name in inputs:
            inputs[name] = value
        else:
            expected = " or ".join(f"{key}=VALUE" for key in [*inputs, "STEP.OPTION"])
            raise StorybookError(f"--set {override}: expected {expected}.")
    for name in {*only, *skip} - {*tables}:
        raise StorybookError(f"{recipe} has no step {name!r}. Its steps: {', '.join(tables)}.")
    variables = {"output": output_directory.absolute(), "train": RECIPE_DIRECTORY.parent}
    variables["assets"] = ASSETS_DIRECTORY
    variables = {name: _interpolate(value, variables) for name, value in inputs.items()} | variables
    names = [name for name in tables if name in (only or tables) and name not in skip]
    return [_build_step(name, tables[name], variables) for name in names]


def run_recipe(steps: Sequence[Step], output_directory: Path, launcher: str | None = None) -> None:
    """Run each unfinished step. Training stages run as subprocesses of `launcher`, if given."""
    for step in steps:
        marker_path = output_directory / "finished" / f"{step.name}.json"
        options = step.options.model_dump(mode="json")
        if marker_path.is_file() and step.options.output.exists():
            for name, saved_value in json.loads(marker_path.read_bytes()).items():
                if options.get(name) != saved_value:
                    raise StorybookError(
                        f"{step.name} finished with {name}={saved_value}, not {options.get(name)}. "
                        f"Choose another output, or delete {step.options.output} and the "
                        "outputs derived from it."
                    )
            logger.info("%s: already finished.", step.name)
            continue
        logger.info("%s: running.", step.name)
        for subset in step.subsets:
            subset.extract_lines()
        if launcher and step.stage in TRAINING_STAGES:
            command = [*shlex.split(launcher), "-m", str(__package__), step.stage]
            if status := subprocess.run([*command, *format_flags(options)], check=False).returncode:
                raise StorybookError(f"{step.name} failed with exit status {status}.")
        else:
            load_stage(step.stage).run(step.options)
            gc.collect()  # Free this step's models before the next step loads its own.
        write_atomically(marker_path, json.dumps(options, indent=2).encode())


def format_flags(options: dict[str, Any]) -> list[str]:
    """Return the command-line flags for JSON-serialized `options`."""
    flags = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            flags += [
                f"--{flag}={item}" for item in (value if isinstance(value, list) else [value])
            ]
    return flags


def _read_tables(recipe: str) -> dict[str, dict[str, Any]]:
    bundled_names = list_bundled_recipes()
    path = RECIPE_DIRECTORY / f"{recipe}.toml" if recipe in bundled_names else Path(recipe)
    if not path.is_file():
        raise StorybookError(f"{recipe} is neither a file nor one of {', '.join(bundled_names)}.")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise StorybookError(f"{path} is not valid UTF-8 TOML: {error}.") from None
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise StorybookError(f"{path}: {name} must be in a table, such as [inputs] or [sft].")
    return tables


def _build_step(name: str, table: dict[str, Any], variables: dict[str, Any]) -> Step:
    stage = str(table.pop("stage", name))
    values = {option: _interpolate(value, variables) for option, value in table.items()}
    subsets = []
    if isinstance(data := values.get("data"), str | list):
        values["data"] = paths = []
        for index, entry in enumerate([data] if isinstance(data, str) else map(str, data)):
            if match := _SUBSET_PATTERN.fullmatch(entry):
                source_path, line_ranges = Path(match[1]), match[2]
                directory = variables["output"] / "subsets" / name / str(index)
                paths.append(directory / f"{source_path.stem}.{line_ranges}.jsonl")
                subsets.append(DataSubset(source_path, line_ranges, paths[-1]))
            else:
                path = Path(entry)
                paths += sorted(path.parent.glob(path.name)) if "*" in path.name else [path]
    return Step(name, stage, read_options(stage, values), subsets)


def _interpolate(value: Any, variables: dict[str, Any]) -> Any:
    """Replace each {name} in a string, or in a list of strings, with `variables[name]`."""
    if isinstance(value, list):
        return [_interpolate(item, variables) for item in value]

    def get_replacement(match: re.Match[str]) -> str:
        if variables.get(match[1], "") == "":
            raise StorybookError(f"The recipe requires an input: add --set {match[1]}=VALUE.")
        return str(variables[match[1]])

    return re.sub(r"\{(\w+)\}", get_replacement, value) if isinstance(value, str) else value


def _parse_value(text: str) -> Any:
    """Parse `text` as a TOML value, or return it unchanged if it is not one."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
