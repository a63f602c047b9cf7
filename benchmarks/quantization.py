"""The writer's loss on held-out stories, in four bits and unquantised.

python -m benchmarks.quantization RECORDS IMAGES
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import torch

from storybook import Settings
from storybook.writer.engine import create_assistant_message
from storybook.writer.loader import load_local_engine
from storybook.writer.local_engine import LocalEngine
from train.data.records import read_records
from train.training.turns import Turn, iterate_story_turns


@torch.inference_mode()
def iterate_token_losses(engine: LocalEngine, turns: list[Turn]) -> Iterator[float]:
    """Yield each reply token's loss, prefilling and decoding as the app does."""
    encoder, decoder = engine.encoder, engine.decoder
    cached_length = 0
    for turn in turns:
        prompt = encoder.encode(turn.request)
        start = decoder.truncate_cache(cached_length)
        embeddings = encoder.embed(prompt.ids, prompt.images)
        logits = decoder.forward(
            embeddings[start:], encoder.compute_position_ids(prompt)[..., start:]
        )
        cached_length = len(prompt.ids)
        conversation = encoder.encode(
            [*turn.request, create_assistant_message(turn.reply)], generation_prompt=False
        )
        # The last two tokens are the end-of-turn delimiter.
        for position, token in enumerate(conversation.ids[cached_length:-2], start=cached_length):
            yield -float(torch.from_numpy(logits).log_softmax(0)[token])
            logits = decoder.forward(encoder.embed([token]), torch.tensor([[position]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("images", type=Path)
    options = parser.parse_args()
    records = list(read_records([options.records]))
    for quantization in ("int4", "none"):
        engine = load_local_engine(Settings(quantization=quantization))
        template_name = engine.info.template
        stories = [
            [*iterate_story_turns(r, options.images, template_name=template_name)] for r in records
        ]
        losses = [loss for turns in stories for loss in iterate_token_losses(engine, turns)]
        print(f"{quantization}, {engine.encoder.model.dtype}: {fmean(losses):.3f}")
    print(f"{len(stories)} stories, {len(losses)} tokens")


if __name__ == "__main__":
    main()
