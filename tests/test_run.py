"""`python run`, which must work before anything is installed."""

import os
import platform
import runpy
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.processes import ROOT

ECHO_ARGUMENTS = '[ "$1" = -V ] && exit; echo "$2/$4"; exit 7'


@pytest.fixture
def run_launcher(tmp_path):
    """Run the script in a clone that requires another Python version."""
    shutil.copy(ROOT / "run", tmp_path)
    (tmp_path / ".python-version").write_text("3.1\n")
    environment = {**os.environ, "PATH": str(tmp_path)}
    command = [sys.executable, tmp_path / "run", "test", "-k", "two words"]
    return lambda: subprocess.run(command, env=environment, capture_output=True, text=True)


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_launcher_delegates_to_installed_python(run_launcher, tmp_path):
    write_program(tmp_path / "python3.1", ECHO_ARGUMENTS)
    result = run_launcher()
    assert (result.returncode, result.stdout) == (7, "test/two words\n")


def test_launcher_downloads_missing_python(run_launcher, tmp_path):
    python, marker = tmp_path / "downloaded-python", tmp_path / "installed"
    write_program(python, ECHO_ARGUMENTS)
    write_program(
        tmp_path / "uv", f'[ "$2" = install ] && : > {marker}; [ -e {marker} ] && echo {python}'
    )
    result = run_launcher()
    assert (result.returncode, result.stdout.splitlines()[-1]) == (7, "test/two words")


@pytest.mark.parametrize("has_launcher", [False, True])
def test_launcher_names_python_that_cannot_be_downloaded(run_launcher, tmp_path, has_launcher):
    write_program(tmp_path / "uv", "exit 1")
    if has_launcher:
        write_program(tmp_path / "python3.1", "exit 127")
    result = run_launcher()
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "Install 3.1 from python.org" in result.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize(("exit_status", "uses_pypi"), [(0, False), (2, True)])
def test_install_torch_selects_backend_or_reports_pypi(
    tmp_path, monkeypatch, capsys, exit_status, uses_pypi
):
    write_program(tmp_path / "uv", f'echo "$@" > {tmp_path}/arguments; exit {exit_status}')
    monkeypatch.setenv("PATH", str(tmp_path))
    runpy.run_path(str(ROOT / "run"))["install_torch"]()
    assert "--torch-backend auto" in (tmp_path / "arguments").read_text()
    assert ("Using PyPI's build" in capsys.readouterr().out) == uses_pypi


@pytest.mark.parametrize(
    ("system", "machine", "version", "expected"),
    [
        ("Darwin", "arm64", "15.1", ""),
        ("Darwin", "arm64", "13.6.1", "macOS 14 or later, not 13.6.1"),
        ("Darwin", "x86_64", "15.1", "a Mac with Apple silicon, and a Python built for it"),
        ("Windows", "AMD64", "", ""),
        ("Linux", "aarch64", "2.36", ""),
        ("Linux", "x86_64", "2.17", "a Linux with glibc 2.28 or later"),
    ],
)
def test_find_unsupported_platform_names_requirement(
    monkeypatch, system, machine, version, expected
):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "mac_ver", lambda: (version,))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", version))
    assert runpy.run_path(str(ROOT / "run"))["find_unsupported_platform"]() == expected


def test_requires_python_ends_at_python_version_file():
    minor_version = int((ROOT / ".python-version").read_text().split(".")[1])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"].endswith(f"<3.{minor_version + 1}")
