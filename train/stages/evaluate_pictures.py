"""Stage `evaluate-pictures`: illustrates albums' later pages, and compares with the real images.

The metrics are reported together, because copying a reference image minimizes style distance.
"""

import logging
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from storybook.book import Style
from storybook.errors import StorybookError
from storybook.files import write_atomically
from storybook.illustrator.components import read_image
from storybook.illustrator.interface import IllustrationRequest, Illustrator
from storybook.photos import encode_jpeg
from storybook.pipeline.model_provider import load_illustrator
from storybook.runtime.hardware import select_device
from storybook.settings import read_settings

from ..data.image_validation import ImageValidator
from ..data.records import RecordPage, get_scene_text
from ..data.results import write_json
from ..evaluation.bootstrap import Score, compute_paired_differences, summarize_scores
from ..evaluation.image_grid import GridRow, build_image_grid
from ..evaluation.metrics.image_text_similarity import ImageTextEncoder
from ..evaluation.metrics.style_distance import STYLE_MODEL_ID, StyleEncoder, compute_style_distance
from ..evaluation.report import format_markdown_table
from ..options import DataOptions

logger = logging.getLogger(__name__)


class Options(DataOptions):
    sq_adapter: Path | None = None
    """A trained SQ-Adapter's directory. Default: the illustrator in the app's settings."""
    shown: int = Field(default=3, ge=1)
    """The number of reference images per album."""
    drawn: int = Field(default=2, ge=1)
    """The maximum number of subsequent pages to illustrate."""
    style: Style = "photos"
    """The style to request."""
    encoder: str = "google/siglip-base-patch16-224"
    """The image-text model for text alignment and near-copies."""
    copy_threshold: float = Field(default=0.95, gt=0, le=1)
    """The minimum cosine similarity to an earlier image that counts as a near-copy."""
    samples: int = Field(default=8, ge=1)
    """The number of albums in contact-sheet.jpg."""


def run(options: Options) -> None:
    settings = read_settings()
    if options.sq_adapter:
        overrides = {"illustrator": "sq-adapter", "sq_adapter": options.sq_adapter}
        settings = settings.model_copy(update=overrides)
    if not (albums := list(_read_albums(options))):
        raise StorybookError(f"{options.data[0]}: no album has over {options.shown} pictures.")
    illustrator = load_illustrator(settings)
    scorer = ImageScorer(options, settings.device)
    generated_scores, real_scores = {}, {}
    rows: list[GridRow] = []
    for album_number, (album_id, pages) in enumerate(albums, start=1):
        logger.info("Drawing for album %d of %d: %s", album_number, len(albums), album_id)
        paths = [options.images / str(page.image) for page in pages]
        references, real_paths = paths[: options.shown], paths[options.shown :]
        scenes = [get_scene_text(page) for page in pages[options.shown :]]
        generated = _generate_images(illustrator, references, scenes, options, album_number)
        real_scores[album_id] = scorer.score_images(references, real_paths, scenes)
        generated_scores[album_id] = {
            **scorer.score_images(references, [*generated], [*generated.values()]),
            "not_drawn": Score(1 - len(generated) / len(scenes), len(scenes)),
        }
        if len(rows) < options.samples:
            row = {"Shown": references, "Drawn": [*generated], "Real": real_paths}
            rows.append({label: [*map(read_image, group)] for label, group in row.items()})
    table = {
        "drawn": summarize_scores(generated_scores),
        "real": summarize_scores(real_scores),
        "drawn − real": compute_paired_differences(generated_scores, real_scores),
    }
    note = (
        f"{illustrator.name}. Style is measured with {STYLE_MODEL_ID}, and the rest with "
        f"{options.encoder}, so these figures are not comparable with published ones."
    )
    write_json(options.output / "report.json", {"figures": table, "remarks": [note]})
    write_atomically(options.output / "contact-sheet.jpg", encode_jpeg(build_image_grid(rows, 192)))
    text = f"{format_markdown_table(table)}\n\n{note}\n"
    write_atomically(options.output / "report.md", f"{text}\n![](contact-sheet.jpg)\n".encode())
    print(text)


class ImageScorer:
    def __init__(self, options: Options, device_name: str) -> None:
        self._encoder = ImageTextEncoder(options.encoder, device_name)
        self._style_encoder = StyleEncoder(select_device(device_name))
        self._copy_threshold = options.copy_threshold

    def score_images(
        self, references: Sequence[Path], images: Sequence[Path], scenes: Sequence[str]
    ) -> dict[str, Score]:
        """Return each metric's mean over `images`, where `scenes[i]` describes `images[i]`."""
        if not images:
            return {}
        paths, start = [*references, *images], len(references)
        styles = self._style_encoder(list(map(read_image, paths)))
        embeddings = self._encoder.embed_images(paths)
        max_earlier_similarity = (embeddings @ embeddings.T).tril(-1).amax(1)[start:]
        metrics = {
            "style_distance": compute_style_distance(styles[start:], styles[:start]),
            "near_copies": (max_earlier_similarity >= self._copy_threshold).float(),
        }
        if scene_indices := [index for index, scene in enumerate(scenes) if scene]:
            similarities = (embeddings[start:] * self._encoder.embed_texts(scenes)).sum(1)
            metrics["text_alignment"] = similarities[scene_indices]
        return {name: Score(float(values.mean()), len(values)) for name, values in metrics.items()}


def _read_albums(options: Options) -> Iterator[tuple[str, list[RecordPage]]]:
    for record in ImageValidator(options.images).filter_records(options.read_records()):
        pages = [page for page in record.pages if page.image]
        if len(pages) > options.shown:
            yield record.id, pages[: options.shown + options.drawn]
        else:
            message = "Left out %s: it has no picture after the first %d."
            logger.warning(message, record.id, options.shown)


def _generate_images(
    illustrator: Illustrator,
    references: list[Path],
    scenes: list[str],
    options: Options,
    album_number: int,
) -> dict[Path, str]:
    """Save an image per scene, and return each saved path with its scene. Failures are logged."""
    scenes_by_path = {}
    for page_number, scene in enumerate(scenes, start=len(references) + 1):
        name = f"{album_number}-{page_number}"
        seed = zlib.crc32(f"{options.seed}/{name}".encode())
        request = IllustrationRequest(name, scene, options.style, seed, tuple(references))
        path = options.output / "pictures" / f"{name}.jpg"
        try:
            write_atomically(path, encode_jpeg(illustrator.draw(request)))
            scenes_by_path[path] = scene
        except StorybookError as error:
            logger.warning("Picture %s was not drawn: %s", name, error)
    return scenes_by_path
