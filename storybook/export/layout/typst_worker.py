"""Calls the Typst compiler. Imports nothing from Storybook, so it starts quickly as a script."""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import typst


def _load_fonts(use_system_fonts: bool, font_directory: str) -> typst.Fonts:
    return typst.Fonts(use_system_fonts, False, [font_directory])


_load_cached_fonts = cache(_load_fonts)


def compile_request(directory: Path, request: dict[str, Any]) -> None:
    """Compile a template in `directory` to `output`, and write any query result to `query.json`."""
    # A preview reuses its font scan. An export scans again, to find newly installed fonts.
    load_fonts = _load_cached_fonts if request["format"] == "svg" else _load_fonts
    fonts = load_fonts(request["use_system_fonts"], request["font_directory"])
    template_path = directory / f"{request['template']}.typ"
    compiler = typst.Compiler(str(template_path), root=str(directory), font_paths=fonts)
    if request["format"] == "svg":
        pages: Any = compiler.compile(format="svg")
        # XML cannot contain a null character, so it separates the pages.
        (directory / "output").write_bytes(b"\0".join(pages) if isinstance(pages, list) else pages)
    else:
        compiler.compile(
            output=str(directory / "output"), format=request["format"], ppi=request["ppi"]
        )
    result = compiler.query(request["query"], "value", one=True) if request["query"] else "null"
    (directory / "query.json").write_text(result, encoding="utf-8")


if __name__ == "__main__":
    compile_request(Path(sys.argv[1]), json.loads(sys.argv[2]))
