"""Runs, caches and data files written by 3f3dd76 remain valid inputs of `train`."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from . import scenarios
from .harness import assert_contains, extract_fixtures, load_expected, read_json
from .mock_server import TEACHER_PORT, start_mock_server

pytestmark = pytest.mark.usefixtures("model_workspace")

MAX_RELATIVE_ERROR = 0.02
"""Of the distance between the checkpoint's weights and the final weights."""
INPUT_ARCHIVES = {
    "projector": ["projector-inputs"],
    "sft": ["writer"],
    "dpo": ["writer", "adapter"],
    "sq-adapter": ["diffusion"],
}


def compute_distance(weights, other_weights) -> float:
    differences = [(weights[n].float() - other_weights[n].float()).flatten() for n in weights]
    return torch.cat(differences).norm().item()


def list_cache_files() -> set[Path]:
    return set(Path("replies").rglob("*.json"))


@pytest.mark.parametrize("stage", scenarios.TRAINING_COMMANDS)
def test_interrupted_run_resumes_to_recorded_weights(stage):
    output_directory, expected_directory = f"interrupted-{stage}", scenarios.TRAINING_OUTPUTS[stage]
    extract_fixtures("inputs", output_directory, expected_directory, *INPUT_ARCHIVES[stage])
    expected = load_expected(f"training-{stage}")

    assert scenarios.resume_training(stage) == expected["remaining_steps"]

    weights, expected_weights = (
        load_file(Path(directory, scenarios.WEIGHT_FILES[stage]))
        for directory in (output_directory, expected_directory)
    )
    assert weights.keys() == expected_weights.keys()
    tolerance = MAX_RELATIVE_ERROR * expected["remaining_distance"]
    assert compute_distance(weights, expected_weights) < tolerance
    assert_contains(scenarios.read_training_metadata(output_directory), expected["files"])


def test_server_teacher_stages_send_no_request_with_stored_cache():
    extract_fixtures("inputs", "samples", "teacher-cache")
    with start_mock_server(TEACHER_PORT) as server:
        outputs = scenarios.run_server_teacher_stages(server.url)
    assert server.requests == []
    assert_contains(outputs, load_expected("teacher-server"))


@pytest.mark.parametrize("quantization", ["none", "int4", "nf4"])
def test_local_teacher_adds_no_entry_to_stored_cache(quantization):
    extract_fixtures("inputs", "writer", "teacher-cache")
    stored_files = list_cache_files()
    outputs = scenarios.run_local_teacher(quantization)
    assert list_cache_files() == stored_files
    assert_contains(outputs, load_expected(f"teacher-{quantization}"))


def test_sample_stage_writes_recorded_samples():
    extract_fixtures("inputs", "writer", "adapter", "samples")
    assert_contains(scenarios.run_sample_stage(), read_json("samples.jsonl"))


def test_offline_stages_write_recorded_json():
    assert_contains(scenarios.run_offline_stages(), load_expected("offline-stages"))


def test_left_out_files_have_recorded_keys_and_reasons():
    assert_contains(scenarios.collect_left_out_records(), load_expected("left-out"))
