"""Florence-2 and SAM run as their real architectures with tiny random weights."""

import re
from unittest.mock import Mock

import torch
import transformers

from tests.support.fake_models import FakeEngine
from tests.train.fake_teacher import install_engine
from tests.train.record_files import create_record, run_stage
from train.inference import florence_captioner, sam_regions
from train.stages import captions

TOKENS = ["a", "b", "c", "d", "e", "Ġ"]


def save_tiny_florence(directory):
    vocabulary = {word: n for n, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *TOKENS])}
    tokenizer = transformers.RobertaTokenizer(
        vocab=vocabulary, merges=[], extra_special_tokens={"image_token": "<image>"}
    )
    image_processor = transformers.CLIPImageProcessor(
        size={"height": 64, "width": 64}, do_center_crop=False
    )
    image_processor.image_seq_length = 5
    transformers.Florence2Processor(image_processor, tokenizer).save_pretrained(directory)
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 16}
    stack_sizes = {
        f"{stack}_{name}": n for stack in ("encoder", "decoder") for name, n in sizes.items()
    }
    config = transformers.Florence2Config(
        text_config=transformers.BartConfig(
            vocab_size=len(tokenizer), d_model=16, init_std=0.5, **stack_sizes
        ),
        vision_config=transformers.Florence2VisionConfig(
            depths=[1] * 4,
            embed_dim=[8] * 4,
            num_heads=[1] * 4,
            num_groups=[1] * 4,
            projection_dim=16,
        ),
        image_token_id=tokenizer.image_token_id,
    )
    model = transformers.Florence2ForConditionalGeneration(config)
    model.generation_config.suppress_tokens = [0, 1, 3, *range(4 + len(TOKENS), len(tokenizer))]
    model.generation_config.min_new_tokens = 4
    model.save_pretrained(directory)
    return str(directory)


def save_tiny_sam(directory):
    size = {"height": 64, "width": 64}
    image_processor = transformers.SamImageProcessor(size={"longest_edge": 64}, pad_size=size)
    transformers.SamProcessor(image_processor).save_pretrained(directory)
    config = transformers.SamConfig(
        vision_config={
            "hidden_size": 16,
            "output_channels": 32,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "image_size": 64,
            "mlp_dim": 16,
            "num_pos_feats": 16,
            "global_attn_indexes": [0],
        },
        prompt_encoder_config={"hidden_size": 32, "image_size": 64},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 16, "num_attention_heads": 1},
    )
    transformers.SamModel(config).save_pretrained(directory)
    return str(directory)


def test_florence_method_captions_image_and_region_once(tmp_path, monkeypatch, make_photos):
    torch.manual_seed(0)
    install_engine(monkeypatch, FakeEngine())
    # Random weights fail the quality and grounding filters, so disable both.
    monkeypatch.setattr(sam_regions, "MIN_PREDICTED_IOU", -100)
    monkeypatch.setattr(sam_regions, "AREA_FRACTION_RANGE", (0, 1))
    sentence_filter = Mock(side_effect=lambda text, *_: [text])
    monkeypatch.setattr(florence_captioner, "filter_grounded_sentences", sentence_filter)
    records = [create_record("a", ["x"], make_photos(1))]
    options = {
        "method": "florence",
        "florence_model": save_tiny_florence(tmp_path / "florence"),
        "sam_model": save_tiny_sam(tmp_path / "sam"),
        "regions": 1,
        "max_tokens": 8,
    }
    for _ in range(2):
        (record,), _ = run_stage(captions, tmp_path, records, **options)
    image_call, _region_call = sentence_filter.call_args_list
    text, token_spans, gains = image_call.args
    assert record.pages[0].caption.startswith(text)
    assert len(token_spans) == len(gains) and any(gains)


def test_filter_grounded_sentences_drops_sentence_with_ungrounded_phrase():
    text = "A dog is on the grass. The boy is near a red kite. The sky is blue. There is a"
    matches = list(re.finditer(r"\w+", text))
    gains = [{"kite": -2, "is": -9}.get(word[0], 0.5) for word in matches]
    sentences = florence_captioner.filter_grounded_sentences(
        text, [word.span() for word in matches], gains
    )
    assert sentences == ["A dog is on the grass.", "The sky is blue."]


def test_has_new_noun_ignores_new_adjectives():
    assert florence_captioner.has_new_noun("A red ball.", "A dog is on the grass.")
    assert not florence_captioner.has_new_noun("A small dog.", "A dog is on the grass.")
