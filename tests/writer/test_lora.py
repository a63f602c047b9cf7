from pathlib import Path, PurePosixPath

import numpy as np
import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from storybook.runtime.hub import download_model
from storybook.runtime.manifest import Manifest, read_manifest
from storybook.writer import lora, presets
from storybook.writer.loader import load_model
from storybook.writer.lora import AdapterError, attach_adapter, find_adapter, find_base_preset
from storybook.writer.prompt_template import load_template
from tests.writer.logits import compute_first_logits


@pytest.fixture
def save_adapter(model_directory, tmp_path):
    def save_adapter(**manifest_fields):
        target_modules = r".*language_model.*(up|down)_proj"
        config = LoraConfig(target_modules=target_modules, init_lora_weights=False)
        model = get_peft_model(load_model(model_directory, torch.device("cpu")), config)
        model.save_pretrained(directory := tmp_path / "adapter")
        fields = {"kind": "writer", "prompt_format": 1, **manifest_fields}
        Manifest(stage="sft", base_model=str(model_directory), **fields).save(directory)
        return str(directory)

    return save_adapter


@pytest.mark.parametrize("quantization", ["int4", "nf4"])
def test_quantized_model_applies_adapter(
    load_engine, model_directory, save_adapter, title_prompt, quantization
):
    adapter = save_adapter()
    engine = load_engine(model_directory, quantization, adapter=adapter)
    logits = compute_first_logits(engine, title_prompt)
    adapted_logits, base_logits = (
        compute_first_logits(load_engine(model_directory, adapter=setting), title_prompt)
        for setting in (adapter, "none")
    )
    assert engine.info.storyllava
    assert np.abs(logits - adapted_logits).mean() < np.abs(logits - base_logits).mean()


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"prompt_format": 0}, "template format-0"), ({"kind": "sq-adapter"}, "for the illustrator")],
)
def test_incompatible_manifest_is_rejected(
    load_engine, model_directory, save_adapter, fields, message
):
    with pytest.raises(AdapterError, match=message):
        load_engine(model_directory, adapter=save_adapter(**fields))


def test_adapter_with_missing_tensor_is_rejected(load_engine, model_directory, save_adapter):
    path = Path(save_adapter(), "adapter_model.safetensors")
    save_file({name: tensor.clone() for name, tensor in list(load_file(path).items())[1:]}, path)
    with pytest.raises(AdapterError, match="1 tensors are missing"):
        load_engine(model_directory, adapter=str(path.parent))


def test_invalid_adapter_config_is_rejected(tmp_path):
    (tmp_path / "adapter_config.json").write_text("{")
    with pytest.raises(AdapterError, match=r"adapter_config\.json is not valid JSON"):
        find_base_preset(str(tmp_path))


@pytest.mark.parametrize("preset", [presets.COMPACT, presets.DUO], ids=["compact", "duo"])
def test_shipped_adapter_is_small_and_has_portable_manifest(preset):
    adapter = find_adapter("auto", preset)
    assert adapter.storyllava
    assert sum(path.stat().st_size for path in adapter.directory.iterdir()) < 25e6
    assert not PurePosixPath(read_manifest(adapter.directory).parent).is_absolute()


@pytest.mark.model
@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
@pytest.mark.parametrize(
    ("preset", "model_class"),
    [
        (presets.COMPACT, transformers.AutoModelForImageTextToText),
        (presets.DUO, transformers.AutoModelForCausalLM),
    ],
    ids=["compact", "duo"],
)
def test_shipped_adapter_shapes_match_base_config(preset, model_class):
    """Downloads only config.json, and builds the model on the meta device."""
    config = transformers.AutoConfig.from_pretrained(download_model(preset.model, ["config.json"]))
    adapter = find_adapter("auto", preset)
    with torch.device("meta"):
        model = model_class.from_config(config)
    model = attach_adapter(model, adapter, merge=False)
    expected_shapes = {
        f"base_model.model.{name.replace('.default', '')}": parameter.shape
        for name, parameter in model.named_parameters()
        if "lora_" in name
    }
    weights = load_file(adapter.directory / "adapter_model.safetensors")
    assert {name: tensor.shape for name, tensor in weights.items()} == expected_shapes


@pytest.mark.parametrize(
    ("preset", "adapter_template", "expected"),
    [
        (presets.LARGE, None, "full"),
        (presets.DUO, None, "format-1"),
        (presets.LARGE, "format-2", "format-2"),
    ],
)
def test_select_template_prefers_adapter_manifest(tmp_path, preset, adapter_template, expected):
    adapter = lora.Adapter(tmp_path, "adapter", adapter_template)
    assert lora.select_template(preset, adapter, tmp_path) == expected


def test_shipped_duo_adapter_uses_plan():
    assert load_template(find_adapter("auto", presets.DUO).template).uses_plan
