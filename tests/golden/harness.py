"""Workspace setup, in-process command execution and comparison with recorded values."""

import io
import json
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

import storybook.cli
import train.cli

FIXTURE_DIRECTORY = Path(__file__).resolve().parent / "fixtures"
REPOSITORY_ROOT = Path(storybook.__file__).resolve().parent.parent
MODEL_MTIME_NS = 1_700_000_000 * 10**9


@contextmanager
def enter_workspace(directory: Path) -> Iterator[None]:
    """Change to `directory` and replace all STORYBOOK_* variables.

    Run options and teacher cache keys contain model paths, so those paths must be relative.
    """
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STORYBOOK_")]:
            patch.delenv(name)
        patch.setenv("STORYBOOK_HOME", str(directory / "library"))
        patch.setenv("STORYBOOK_CACHE", str(directory / "cache"))
        patch.setenv("STORYBOOK_DEVICE", "cpu")
        patch.setenv("STORYBOOK_WRITER", "writer")
        patch.setenv("STORYBOOK_ADAPTER", "none")
        patch.setenv("STORYBOOK_QUANTIZATION", "none")
        patch.setenv("STORYBOOK_ILLUSTRATOR", "sq-adapter")
        patch.setenv("STORYBOOK_DIFFUSION_MODEL", "diffusion/dreamshaper-8")
        patch.setenv("STORYBOOK_LCM_LORA", "diffusion/lcm-lora-sdv1-5")
        patch.setenv("STORYBOOK_IP_ADAPTER", "diffusion/IP-Adapter")
        patch.setenv("STORYBOOK_TINY_VAE", "diffusion/taesd")
        patch.setenv("NO_COLOR", "1")
        patch.chdir(directory)
        yield


def force_float32():
    """Return a patch that hides bf16 CPU support, because the fixtures were recorded in fp32."""
    return mock.patch("torch.cpu._is_avx512_bf16_supported", return_value=False)


def extract_fixtures(*archive_names: str) -> None:
    """Extract each `fixtures/NAME.zip` into the working directory."""
    for name in archive_names:
        with zipfile.ZipFile(FIXTURE_DIRECTORY / f"{name}.zip") as archive:
            archive.extractall()
    set_model_mtime()


def set_model_mtime() -> None:
    """Fix the mtime of the writer's weights, which is part of a local teacher's cache key."""
    for path in Path("writer").glob("*.safetensors"):
        os.utime(path, ns=(MODEL_MTIME_NS, MODEL_MTIME_NS))


def run_storybook(command_line: str) -> str:
    """Run `storybook COMMAND_LINE` in this process and return its standard output."""
    with mock.patch.object(sys, "argv", ["storybook", *command_line.split()]):
        return _capture_output(storybook.cli.main)


def run_train(command_line: str, *extra_arguments: str) -> str:
    """Run `storybook-train COMMAND_LINE` in this process and return its standard output."""
    return _capture_output(lambda: train.cli.main([*command_line.split(), *extra_arguments]))


def _capture_output(main) -> str:
    with redirect_stdout(io.StringIO()) as output:
        try:
            main()
        except SystemExit as exit_request:
            assert not exit_request.code, f"exit status {exit_request.code}"
    return output.getvalue()


def read_json(path: str | Path):
    """Parse a JSON file, or a JSON Lines file into a list."""
    text = Path(path).read_text(encoding="utf-8")
    if Path(path).suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    return json.loads(text)


def load_expected(name: str):
    return read_json(FIXTURE_DIRECTORY / "expected" / f"{name}.json")


def mask_values(value, *keys: str):
    """Return `value` with the entry for each of `keys`, at any depth, replaced by its type name."""
    if isinstance(value, dict):
        return {
            key: type(item).__name__ if key in keys else mask_values(item, *keys)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [mask_values(item, *keys) for item in value]
    return value


def assert_contains(actual, expected, path: str = "$") -> None:
    """Assert that `actual` equals `expected`, except that its dicts may have additional keys."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), path
        for key, item in expected.items():
            assert key in actual, f"{path} has no key {key!r}"
            assert_contains(actual[key], item, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path}: length {len(actual)} != {len(expected)}"
        for index, item in enumerate(expected):
            assert_contains(actual[index], item, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-2, abs=1e-3), f"{path}: {actual}"
    else:
        assert actual == expected, f"{path}: {actual!r} != {expected!r}"
