"""RoViST-C (Wang et al. 2022): the mean probability that each sentence follows the previous one."""

import argparse
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from transformers import (
    AlbertForSequenceClassification,
    AutoConfig,
    AutoModelForNextSentencePrediction,
    AutoTokenizer,
)

from storybook.errors import StorybookError, format_error
from storybook.runtime.hardware import select_device
from storybook.runtime.hub import download_model
from storybook.runtime.pretrained import MissingTensorsError, load_pretrained
from storybook.writer.loader import MODEL_FILES

from .tokenization import tokenize_sentences

_MAX_TOKENS = 512


class CoherenceScorer:
    """`model_id` is the base ALBERT of the authors' `checkpoint`, or else a BERT with its head."""

    def __init__(self, model_id: str, device_name: str, checkpoint: Path | None = None) -> None:
        directory, device = download_model(model_id, MODEL_FILES), select_device(device_name)
        self._tokenizer = AutoTokenizer.from_pretrained(directory)
        self._is_next_label = 1 if checkpoint else 0
        if checkpoint:
            self._model = _load_rovist_checkpoint(directory, checkpoint).to(device).eval()
            return
        try:
            model_class = AutoModelForNextSentencePrediction
            self._model = load_pretrained(model_class, directory, device, torch.float32)
        except (MissingTensorsError, ValueError):  # ValueError: an unsupported architecture.
            raise StorybookError(f"{model_id} has no trained next-sentence head.") from None

    @torch.inference_mode()
    def score_story(self, story: str) -> float | None:
        """Return None if `story` has fewer than two sentences."""
        probabilities = [self._score_pair(*pair) for pair in pairwise(tokenize_sentences(story))]
        return fmean(probabilities) if probabilities else None

    def _score_pair(self, first: str, second: str) -> float:
        if first == second:
            return 0
        inputs = self._tokenizer(
            first,
            second,
            truncation=True,
            max_length=_MAX_TOKENS,
            return_token_type_ids=True,
            return_tensors="pt",
        )
        logits = self._model(**inputs.to(self._model.device)).logits
        return float(logits.softmax(-1)[0, self._is_next_label])


def _load_rovist_checkpoint(model_directory: Path, path: Path) -> Any:
    config = AutoConfig.from_pretrained(model_directory, num_labels=2)
    model = AlbertForSequenceClassification(config)
    try:
        # The checkpoint also pickles its argparse options and a NumPy scalar.
        scalar: Any = np.float64().__reduce__()[0]
        scalars = [scalar, (scalar, "numpy.core.multiarray.scalar")]
        allowed_globals = [argparse.Namespace, np.dtype, np.dtypes.Float64DType, *scalars]
        with torch.serialization.safe_globals(allowed_globals):
            state_dict = torch.load(path, map_location="cpu", weights_only=True)["model"]
        model.load_state_dict(
            {
                name.replace("albert_model.", "albert.").replace("linear.", "classifier."): tensor
                for name, tensor in state_dict.items()
                if not name.endswith("position_ids")
            }
        )
    except Exception as error:  # A corrupt pickle can raise any exception type.
        raise StorybookError(f"{path} is not a RoViST-C model: {format_error(error)}") from None
    return model
