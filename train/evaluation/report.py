"""The evaluation report: tables, one plot per metric, and sample stories."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps

from storybook.files import atomic_output, write_atomically
from storybook.photos import encode_jpeg, read_photo

from ..data.results import write_json
from .albums import Album
from .bootstrap import Estimate

Table = Mapping[str, Mapping[str, Estimate]]
"""Keyed by column label and then by metric."""

_TILE_PIXELS = 320
_TILES_PER_ROW = 5
_PLOTS_PER_ROW = 4


def write_report(report: Mapping[str, Any], albums: Sequence[Album], directory: Path) -> None:
    """Write `report` as JSON, PNG and HTML. The HTML includes the stories of `albums`."""
    write_json(directory / "report.json", report)
    save_plots(report["figures"], directory / "figures.png")
    samples = [
        (album, save_montage(album, directory / f"sample-{album_number}.jpg"))
        for album_number, album in enumerate(albums, start=1)
    ]
    tables = [_format_rows(report[key]) for key in ("figures", "differences")]
    write_html(directory / "report.html", report=report, tables=tables, samples=samples)


def format_markdown_table(table: Table) -> str:
    header, *rows = _format_rows(table)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def write_html(path: Path, /, **context: Any) -> None:
    """Render the template that has the same file name as `path`."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    write_atomically(path, environment.get_template(path.name).render(context).encode())


def save_montage(album: Album, path: Path) -> str | None:
    """Save the album's images as numbered tiles. Return the file name, or None for no images."""
    if not (count := len(album.image_paths)):
        return None
    column_count, row_count = min(count, _TILES_PER_ROW), math.ceil(count / _TILES_PER_ROW)
    montage = Image.new("RGB", (column_count * _TILE_PIXELS, row_count * _TILE_PIXELS), "white")
    for tile_index, (page_index, image_path) in enumerate(album.image_paths.items()):
        row, column = divmod(tile_index, _TILES_PER_ROW)
        origin = (column * _TILE_PIXELS, row * _TILE_PIXELS)
        image = read_photo(image_path, _TILE_PIXELS).image
        montage.paste(ImageOps.pad(image, (_TILE_PIXELS - 4,) * 2, color="white"), origin)
        ImageDraw.Draw(montage).text(
            origin, f" {page_index + 1}", "black", font_size=24, stroke_width=3, stroke_fill="white"
        )
    write_atomically(path, encode_jpeg(montage, quality=85))
    return path.name


def save_plots(table: Table, path: Path) -> None:
    metrics = _list_metrics(table)
    row_count = max(1, math.ceil(len(metrics) / _PLOTS_PER_ROW))
    figure = Figure(figsize=(12, row_count * (0.9 + 0.3 * len(table))))
    figure.subplots_adjust(0.12, 0.3 / row_count, 0.98, 1 - 0.25 / row_count, wspace=0.15, hspace=1)
    for plot_index, metric in enumerate(metrics):
        axes = figure.add_subplot(row_count, _PLOTS_PER_ROW, plot_index + 1, title=metric)
        for y, estimates in enumerate(table.values()):
            if estimate := estimates.get(metric):
                axes.plot(estimate["value"], y, "o", color=f"C{y}")
                if "low" in estimate:
                    axes.hlines(y, estimate["low"], estimate["high"], color=f"C{y}")
        labels = [writer if plot_index % _PLOTS_PER_ROW == 0 else "" for writer in table]
        axes.set_yticks(range(len(table)), labels, parse_math=False)
        axes.set_ylim(len(table) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
    with atomic_output(path) as temporary_path:
        figure.savefig(temporary_path, format="png")


def _list_metrics(table: Table) -> list[str]:
    return [*dict.fromkeys(metric for column in table.values() for metric in column)]


def _format_rows(table: Table) -> list[list[str]]:
    rows = [["measure", *table]]
    for metric in _list_metrics(table):
        rows.append([metric, *(_format_cell(column.get(metric)) for column in table.values())])
    return rows


def _format_cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    interval = f" ({estimate['low']:.3f} to {estimate['high']:.3f})" if "low" in estimate else ""
    return f"{estimate['value']:.3f}{interval}, n={estimate['stories']}"
