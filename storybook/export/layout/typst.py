"""Compiles Typst templates. Text is passed only as JSON data, so it is never parsed as markup.

Typst cannot be interrupted, retains its caches, and aborts its process when an allocation fails,
so large documents are compiled in a subprocess. Small ones avoid the startup cost.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from storybook.errors import StorybookError
from storybook.events import Progress
from storybook.export.layout.fonts import FONT_DIRECTORY
from storybook.export.layout.palette import ImageWithPalette
from storybook.export.layout.typst_worker import compile_request
from storybook.files import ASSETS_DIRECTORY
from storybook.jobs.context import emit_event, raise_if_cancelled

_WORKER_PATH = Path(__file__).with_name("typst_worker.py")
_MAX_IN_PROCESS_DATA_BYTES = 200_000
_POLL_INTERVAL_SECONDS = 0.1
_DEFAULT_PROGRESS = Progress("Laying out the pages")


def compile_template(
    template: str,
    data: Mapping[str, Any],
    images: Mapping[str, ImageWithPalette],
    use_system_fonts: bool,
    format: Literal["pdf", "png", "svg"] = "pdf",
    query: str = "",
    progress: Progress = _DEFAULT_PROGRESS,
    force_subprocess: bool = False,
    files: Mapping[str, bytes] | None = None,
    ppi: int = 144,
) -> tuple[bytes, Any]:
    """Return the compiled `template`, and the value of the metadata that `query` selects.

    `files` are other inputs, by file name. `ppi` applies to PNG.
    """
    raise_if_cancelled()
    emit_event(progress)
    request = {
        "template": template,
        "format": format,
        "ppi": ppi,
        "query": query,
        "use_system_fonts": use_system_fonts,
        "font_directory": str(FONT_DIRECTORY),
    }
    with tempfile.TemporaryDirectory(prefix="storybook-") as name:
        directory = Path(name)
        for source in (ASSETS_DIRECTORY / "export" / "pdf").glob("*.typ"):
            shutil.copyfile(source, directory / source.name)
        for picture_id, image in images.items():
            (directory / f"{picture_id}.pdf").write_bytes(image.content)
        for file_name, content in (files or {}).items():
            (directory / file_name).write_bytes(content)
        data_bytes = (directory / "data.json").write_bytes(
            json.dumps(data, default=asdict).encode()
        )
        if force_subprocess or data_bytes > _MAX_IN_PROCESS_DATA_BYTES:
            _run_worker(directory, request)
        else:
            compile_request(directory, request)
        query_result = json.loads((directory / "query.json").read_bytes())
        return (directory / "output").read_bytes(), query_result


def compile_svg_pages(
    template: str,
    data: Mapping[str, Any],
    files: Mapping[str, bytes],
    use_system_fonts: bool,
    query: str,
) -> tuple[list[str], Any]:
    """Return each page of `template` as SVG, and the result of `query`."""
    output, result = compile_template(
        template, data, {}, use_system_fonts, "svg", query, files=files
    )
    return output.decode().split("\0"), result


def _run_worker(directory: Path, request: Mapping[str, object]) -> None:
    # -P keeps this directory off sys.path, where this module would shadow the typst package.
    command = [sys.executable, "-P", str(_WORKER_PATH), str(directory), json.dumps(request)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            stderr = None
            while stderr is None:
                raise_if_cancelled()
                with suppress(subprocess.TimeoutExpired):
                    _, stderr = process.communicate(timeout=_POLL_INTERVAL_SECONDS)
        finally:
            process.kill()
    if process.returncode:
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reason = last_line or "The computer may have run out of memory."
        raise StorybookError(f"Typesetting failed with exit status {process.returncode}. {reason}")
