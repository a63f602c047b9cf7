import pytest
import torch
from safetensors.torch import load_file

from storybook.errors import StorybookError
from tests.support.tiny_models.training_writers import ADAPTER_FILE_NAME
from tests.support.tiny_models.writers import save_text_only
from train.stages.sft import SftObjective
from train.training.turns import iterate_story_turns


def read_flat_weights(directory):
    weights = load_file(directory / ADAPTER_FILE_NAME)
    return torch.cat([weight.flatten() for weight in weights.values()]).float()


def test_layers_option_adapts_only_last_layers(tmp_path, run_training):
    directory = run_training(model=str(save_text_only(tmp_path / "text")), layers=1, int8=True)
    weights = load_file(directory / ADAPTER_FILE_NAME)
    assert weights
    assert all(".layers.1." in name and weight.any() for name, weight in weights.items())


def test_int8_gradient_approximates_float_gradient(tmp_path, make_objective, training_records):
    directory = save_text_only(tmp_path / "text")
    turns = list(iterate_story_turns(training_records[0], tmp_path))

    def compute_gradient(int8):
        model = make_objective(SftObjective, model=str(directory), int8=int8).model
        model([[turns]])[0][0].mean().backward()
        return torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])

    similarity = torch.cosine_similarity(compute_gradient(True), compute_gradient(False), 0)
    assert 0.98 < similarity < 0.99999


def test_int8_with_qlora_is_rejected(make_objective):
    with pytest.raises(StorybookError, match="cannot be combined with qlora"):
        make_objective(SftObjective, int8=True, qlora=True)


def test_keep_interpolates_finished_run_with_parent(run_training):
    parent = run_training(output="parent")
    initial = read_flat_weights(parent)
    trained = read_flat_weights(run_training(parent=str(parent)))
    interpolated = read_flat_weights(run_training(parent=str(parent), keep=0.25))
    fraction = (interpolated - initial).norm() / (trained - initial).norm()
    assert fraction == pytest.approx(0.25, abs=0.02)
