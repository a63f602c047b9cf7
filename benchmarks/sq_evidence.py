"""Does the SQ-Adapter learn? Train a small diffusion model, freeze it, and train the adapter on it.

    python -m benchmarks.sq_evidence RECORDS OUTPUT

Each held-out book shows its first four pictures, and is scored on the rest.
"""

import argparse
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from PIL import Image
from torch import Tensor

from benchmarks import small_diffusion as small
from benchmarks.small_diffusion import EncodedBook
from storybook.illustrator.components import silence_libraries
from train.data.records import read_records
from train.data.splits import is_held_out
from train.evaluation.bootstrap import Score, compute_paired_differences, summarize_scores
from train.evaluation.image_grid import build_image_grid
from train.evaluation.metrics.style_distance import StyleEncoder, compute_style_distance
from train.evaluation.report import format_markdown_table

CONTEXT_PAGE_COUNT = 4
SAMPLED_PAGE_COUNT = 4
NOISE_SAMPLE_COUNT = 8
GRID_ROW_COUNT = 12
SQ_CONDITION = "SQ-Adapter"
CONDITIONS = ("No adapter", "One reference", SQ_CONDITION, "Another book's pictures")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model-steps", type=int, default=2000)
    parser.add_argument("--adapter-steps", type=int, default=1500)
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    silence_libraries()
    encoder = small.BookEncoder(Path())
    records = [record for record in read_records([options.records]) if len(record.pages) > 1]
    train, validation, test = split_books([encoder.encode_book(record) for record in records])
    torch.manual_seed(0)
    model = small.create_model()

    def compute_validation_loss() -> float:
        return fmean(
            compute_loss(model, book, book.features[:CONTEXT_PAGE_COUNT], 2) for book in validation
        )

    train_model = partial(
        small.train_model,
        model,
        train,
        encoder.encode_text([""])[0],
        compute_validation_loss=compute_validation_loss,
    )
    train_model(options.model_steps)
    model.add_adapter(train[0].features.shape[1])
    train_model(options.adapter_steps)
    torch.save(model.state_dict(), options.output / "model.pt")
    sizes = f"Books: {len(train)} to train, {len(validation)} to validate, {len(test)} held out."
    report = "\n".join([sizes, "", *compare_conditions(model, test, options.output), ""])
    (options.output / "report.md").write_text(report, encoding="utf-8")
    print(report)


def split_books(
    books: Sequence[EncodedBook],
) -> tuple[list[EncodedBook], list[EncodedBook], list[EncodedBook]]:
    """Return training, validation and test books with disjoint groups and standardized features."""
    sizes = Counter(book.record.group or book.record.id for book in books)

    def is_in_split(book: EncodedBook, fraction: float) -> bool:
        # Only a book that shares pictures with no other is an independent sample.
        is_independent = sizes[book.record.group or book.record.id] == 1
        return (
            is_independent
            and len(book.latents) > CONTEXT_PAGE_COUNT + 1
            and is_held_out(book.record, fraction)
        )

    deviation, mean = torch.std_mean(
        torch.cat([b.features for b in books if not is_in_split(b, 0.5)]), 0
    )
    books = [replace(book, features=(book.features - mean) / deviation) for book in books]
    return (
        [book for book in books if not is_in_split(book, 0.5)],
        [book for book in books if is_in_split(book, 0.5) and not is_in_split(book, 0.4)],
        [book for book in books if is_in_split(book, 0.4)],
    )


@torch.no_grad()
def compute_loss(
    model: small.SmallDenoiser, book: EncodedBook, context: Tensor, noise_sample_count: int
) -> float:
    """Return the denoising loss of `book`, with the same noise under every condition."""
    latents, text = (
        torch.cat([tensor[CONTEXT_PAGE_COUNT:]] * noise_sample_count)
        for tensor in (book.latents, book.text)
    )
    generator = torch.Generator().manual_seed(zlib.crc32(book.record.id.encode()))
    with small.create_autocast():
        return float(model(latents, text, [context] * len(text), generator).mean())


def compare_conditions(
    model: small.SmallDenoiser, books: Sequence[EncodedBook], output: Path
) -> list[str]:
    """Save the image grid in `output`, and return the report's lines."""
    assert model.denoiser
    encode_style = StyleEncoder(small.CPU, size_pixels=2 * small.IMAGE_SIZE_PIXELS)
    scores: dict[str, dict[str, dict[str, Score]]] = {name: {} for name in CONDITIONS}
    rows: list[dict[str, list[Image.Image]]] = []
    for index, book in enumerate(books):
        own_features, other_features = (
            book.features[:CONTEXT_PAGE_COUNT],
            books[index - 1].features[:CONTEXT_PAGE_COUNT],
        )
        real_images = small.decode_latents(book.latents)
        unseen_styles = encode_style(real_images[CONTEXT_PAGE_COUNT:])
        rows.append({"Shown": real_images[:CONTEXT_PAGE_COUNT]})
        for name, context in zip(
            CONDITIONS, (own_features, own_features[-1:], own_features, other_features), strict=True
        ):
            model.denoiser.adapter.set_scale(name != "No adapter")
            sampled_images = small.sample_images(
                model, book.text[CONTEXT_PAGE_COUNT:][:SAMPLED_PAGE_COUNT], context, seed=index
            )
            distance = compute_style_distance(encode_style(sampled_images), unseen_styles).mean()
            scores[name][book.record.id] = {
                "denoising loss × 100": Score(
                    100 * compute_loss(model, book, context, NOISE_SAMPLE_COUNT)
                ),
                "style distance": Score(float(distance)),
            }
            rows[-1][name] = sampled_images[:3]
    build_image_grid(rows[:GRID_ROW_COUNT], 2 * small.IMAGE_SIZE_PIXELS).save(
        output / "contact-sheet.jpg", quality=90
    )
    others = [name for name in CONDITIONS if name != SQ_CONDITION]
    return [
        format_markdown_table({name: summarize_scores(scores[name]) for name in CONDITIONS}),
        "\nEach, less the SQ-Adapter's figure for the same book:\n",
        format_markdown_table(
            {
                name: compute_paired_differences(scores[name], scores[SQ_CONDITION])
                for name in others
            }
        ),
        "\nThe contact sheet's rows:\n",
        *(f"1. *{book.record.title}*. {book.record.credit}" for book in books[:GRID_ROW_COUNT]),
    ]


if __name__ == "__main__":
    main()
