import argparse

import numpy as np
import pytest
import torch
from transformers import AlbertConfig, AlbertModel, BertConfig, BertModel, BertTokenizer

from storybook.errors import StorybookError
from train.evaluation.metrics.coherence import CoherenceScorer

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}


def test_scorer_loads_checkpoint_in_rovist_format(tmp_path):
    config = AlbertConfig(vocab_size=len(BertTokenizer()), **SIZES)
    for component in (BertTokenizer(), config):
        component.save_pretrained(tmp_path)
    weights = AlbertModel(config).state_dict(prefix="albert_model.") | {
        "linear.weight": torch.zeros(2, 8),
        "linear.bias": torch.tensor([0.2, 0.8]).log(),
    }
    checkpoint = {"model": weights, "opt": argparse.Namespace(hidden_dim=8), "acc": np.float64(0.9)}
    torch.save(checkpoint, tmp_path / "sop.pth.tar")
    scorer = CoherenceScorer(str(tmp_path), "cpu", tmp_path / "sop.pth.tar")
    assert scorer.score_story("We ran. We sat. We sat.") == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("model_class", "config_class"), [(AlbertModel, AlbertConfig), (BertModel, BertConfig)]
)
def test_scorer_rejects_model_without_next_sentence_head(tmp_path, model_class, config_class):
    for component in (BertTokenizer(), model_class(config_class(vocab_size=8, **SIZES))):
        component.save_pretrained(tmp_path)
    with pytest.raises(StorybookError, match="next-sentence head"):
        CoherenceScorer(str(tmp_path), "cpu")


@pytest.mark.model
@pytest.mark.slow
def test_real_bert_scores_story_above_unrelated_sentences():
    score_story = CoherenceScorer("google-bert/bert-base-uncased", "cpu").score_story
    assert score_story("We drove to the beach. The sand was hot. So we ran into the sea.") > 0.9
    assert score_story("We drove to the beach. Interest rates rose in March. Whisk two eggs.") < 0.5
