"""StoryLLaVA's captions (3.2.1): Florence-2 on the whole image and on each SAM region.

The paper filters captions by phrase, with no details. Here a sentence is retained only if each of
its noun phrases has at least the log-probability given the image that it has given a blank one.
"""

import threading
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import AutoProcessor

from storybook.photos import read_photo
from storybook.runtime.hardware import select_device
from storybook.runtime.hub import download_model
from storybook.text import split_sentences, split_words
from storybook.writer.loader import MODEL_FILES, load_model

from ..evaluation.metrics.noun_phrases import extract_noun_phrases
from .cached_engine import get_or_compute, hash_image
from .sam_regions import RegionProposer

_IMAGE_TASK = "<MORE_DETAILED_CAPTION>"
_REGION_TASK = "<CAPTION>"
_MAX_REGION_TOKENS = 40
_IMAGE_SIZE_PIXELS = 768


class FlorenceCaptioner:
    def __init__(
        self, florence_id: str, sam_id: str, max_regions: int, max_tokens: int, device_name: str
    ) -> None:
        device = select_device(device_name)
        model_directory = download_model(florence_id, MODEL_FILES)
        self._processor = AutoProcessor.from_pretrained(model_directory)
        self._model = load_model(model_directory, device)
        self._sam = (
            RegionProposer(download_model(sam_id, MODEL_FILES), device) if max_regions else None
        )
        self._max_regions, self._max_tokens = max_regions, max_tokens
        self._key_prefix = (florence_id, sam_id, max_regions, max_tokens)
        self._lock = threading.Lock()

    def get_caption(self, cache_directory: Path, image_path: Path) -> str:
        key = repr((self._key_prefix, hash_image(image_path)))  # A stored format.
        with self._lock:
            return get_or_compute(cache_directory, key, lambda: self._generate_caption(image_path))

    def _generate_caption(self, image_path: Path) -> str:
        image = read_photo(image_path, _IMAGE_SIZE_PIXELS).image
        sentences = self._generate_sentences(image, _IMAGE_TASK, self._max_tokens)
        for box in self._sam.propose_boxes(image, self._max_regions) if self._sam else ():
            region = image.crop(box)
            for sentence in self._generate_sentences(region, _REGION_TASK, _MAX_REGION_TOKENS):
                if has_new_noun(sentence, " ".join(sentences)):
                    sentences.append(sentence)
        return " ".join(sentences)

    @torch.inference_mode()
    def _generate_sentences(self, image: Image.Image, task: str, max_tokens: int) -> list[str]:
        token_ids = self._model.generate(
            **self._preprocess(image, task), max_new_tokens=max_tokens, num_beams=3, do_sample=False
        )
        text = " ".join(self._processor.decode(token_ids[0], skip_special_tokens=True).split())
        encoding = self._processor.tokenizer(text, return_offsets_mapping=True)
        labels = torch.tensor([encoding["input_ids"]], device=self._model.device)
        blank = Image.new("RGB", image.size, "gray")
        gains = self._compute_nll(blank, task, labels) - self._compute_nll(image, task, labels)
        return filter_grounded_sentences(text, encoding["offset_mapping"], gains.tolist())

    def _compute_nll(self, image: Image.Image, task: str, labels: torch.Tensor) -> torch.Tensor:
        logits = self._model(**self._preprocess(image, task), labels=labels).logits
        return torch.nn.functional.cross_entropy(logits[0].float(), labels[0], reduction="none")

    def _preprocess(self, image: Image.Image, task: str) -> Any:
        inputs = self._processor(text=task, images=image, return_tensors="pt")
        return inputs.to(self._model.device, self._model.dtype)


def filter_grounded_sentences(
    text: str, token_spans: list[tuple[int, int]], gains: list[float]
) -> list[str]:
    """`gains[i]` is the log-probability that the image adds to the token at `token_spans[i]`."""
    sentences, remainder = split_sentences(text)
    tokens = list(zip(token_spans, gains, strict=True))
    grounded_sentences, offset = [], 0
    for sentence in sentences or [remainder]:
        spans = [(offset + p.start, offset + p.end) for p in extract_noun_phrases(sentence)]
        phrase_gains = (
            sum(gain for (start, end), gain in tokens if start < phrase_end and end > phrase_start)
            for phrase_start, phrase_end in spans
        )
        if sentence and all(gain >= 0 for gain in phrase_gains):
            grounded_sentences.append(sentence.strip())
        offset += len(sentence)
    return grounded_sentences


def has_new_noun(sentence: str, caption: str) -> bool:
    """Return whether a noun phrase in `sentence` ends in a word that `caption` lacks."""
    head_nouns = {w for p in extract_noun_phrases(sentence) for w in split_words(p.text)[-1:]}
    return not head_nouns.issubset(split_words(caption))
