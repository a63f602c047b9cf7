from collections import Counter
from random import Random

import pytest

from train.training.diffusion_loss import sample_condition_mask, sample_context_images


def test_sample_condition_mask_drops_each_case_with_probability_5_percent():
    rng = Random(0)
    counts = Counter(sample_condition_mask(rng) for _ in range(20_000))
    dropout_counts = [counts[mask] for mask in [(False, True), (True, False), (False, False)]]
    assert dropout_counts == pytest.approx([1000] * 3, rel=0.1)


def test_sample_context_images_returns_sorted_subsets_of_each_length():
    contexts = [sample_context_images([0, 1, 3, 4, 5], 4, Random(seed)) for seed in range(50)]
    assert {len(context) for context in contexts} == {1, 2, 3, 4}
    assert all(context == sorted(set(context) - {2}) for context in contexts)
