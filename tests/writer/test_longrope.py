import numpy as np
import pytest
import torch
import transformers

from storybook.writer.torch_decoder import TorchDecoder
from tests.support.tiny_models.training_writers import save_llava_components
from train.training.llava_builder import build_llava_model

THRESHOLD = 16


def create_rope_fields(head_size):
    factors = {"short_factor": [1.0] * (head_size // 2), "long_factor": [8.0] * (head_size // 2)}
    return {
        "max_position_embeddings": 512,
        "original_max_position_embeddings": THRESHOLD,
        "rope_parameters": {"rope_type": "longrope", "rope_theta": 100.0, **factors},
    }


@pytest.mark.parametrize("sliding_window", [None, 512])
@torch.inference_mode()
def test_decoder_matches_full_pass_on_both_sides_of_threshold(sliding_window):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.Phi3Config(
        **sizes,
        **create_rope_fields(16),
        num_hidden_layers=2,
        vocab_size=50,
        pad_token_id=0,
        initializer_range=0.3,
        sliding_window=sliding_window,
    )
    model = transformers.Phi3ForCausalLM(config).eval()
    embeddings, decoder = torch.randn(30, 32), TorchDecoder(model)
    for kept_length, end in [(0, 10), (10, 16), (16, 17), (17, 30), (10, 12), (12, 25), (20, 22)]:
        start = decoder.truncate_cache(kept_length)
        logits = decoder.forward(embeddings[start:end], torch.arange(start, end)[None])
        if end == 10:
            decoder.save_cache_snapshot("prefix")
        expected = model(inputs_embeds=embeddings[None, :end]).logits[0, -1]
        np.testing.assert_allclose(logits, expected, atol=1e-3)


def test_llava_builder_uses_long_factors_at_every_length(tmp_path):
    fields = create_rope_fields(16) | {"hidden_size": 32, "num_attention_heads": 2}
    components = save_llava_components(tmp_path, transformers.Phi3Config, **fields)
    model, _ = build_llava_model(*components, torch.float32)
    rotary_embedding = model.get_decoder().rotary_emb
    short, long = (rotary_embedding(torch.ones(1), torch.arange(n)[None])[0] for n in (8, 32))
    torch.testing.assert_close(short, long[:, :8])
    assert model.config.text_config.rope_parameters["short_factor"][0] == 8
