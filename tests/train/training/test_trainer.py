import subprocess
import sys

import pytest
import torch
from diffusers import UNet2DConditionModel
from torch.nn.modules.module import register_module_forward_hook

from storybook.errors import StorybookError
from tests.support.processes import ROOT, find_free_port, wait_until
from tests.support.tiny_models.training_writers import (
    ADAPTER_FILE_NAME,
    make_records,
    read_checkpoint_weights,
    read_report,
)
from tests.support.tiny_models.writers import save_qwen
from train.data.jsonl import write_jsonl
from train.recipe import format_flags
from train.stages import TRAINING_STAGES, load_stage
from train.training.likelihood import LogProbabilityModel


def build_arguments(stage, options):
    return ["-m", "train", stage, *format_flags(options.model_dump(mode="json"))]


@pytest.fixture
def trace_training(run_training, monkeypatch):
    """Run two steps, and return (unclipped gradients, report, largest training batch)."""
    gradients, batch_sizes = [], []
    clip_gradients = torch.nn.utils.clip_grad_norm_

    def record_gradients(parameters, max_norm):
        gradients.extend(parameter.grad.flatten().clone() for parameter in parameters)
        return clip_gradients(parameters, max_norm)

    def record_batch_size(module, inputs, _):
        is_model = isinstance(module, LogProbabilityModel | UNet2DConditionModel)
        if is_model and torch.is_grad_enabled():
            batch_sizes.append(len(inputs[0]))

    def trace(stage, output, **overrides):
        gradients.clear()
        batch_sizes.clear()
        with register_module_forward_hook(record_batch_size):
            directory = run_training(stage, output, stop_at_step=2, learning_rate=1e-4, **overrides)
        return torch.cat(gradients), read_report(directory), max(batch_sizes)

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", record_gradients)
    return trace


@pytest.mark.parametrize(
    ("stage", "overrides"),
    [
        ("sft", {"note_weight": 0.5, "tasks": "both"}),
        ("sft", {"model": "qwen", "prediction_weight": 0}),
        ("dpo", {"nll_weight": 0.2}),
        ("projector", {}),
        ("sq-adapter", {}),
    ],
    ids=["sft", "sft with recurrent layers", "dpo", "projector", "sq-adapter"],
)
def test_micro_batches_match_single_examples(trace_training, tmp_path, stage, overrides):
    if "model" in overrides:
        overrides = overrides | {"model": str(save_qwen(tmp_path / "qwen"))}
        make_records(tmp_path, 12, pages=1)
    expected_gradients, expected_report, _ = trace_training(stage, "single", **overrides)
    # 3 does not divide batch_size=4, so the micro-batches are unequal.
    gradients, report, max_batch_size = trace_training(
        stage, "batched", micro_batch_size=3, **overrides
    )
    assert max_batch_size == 3
    assert (gradients - expected_gradients).norm() < 1e-3 * expected_gradients.norm()
    assert report["held_out"] > 1
    for phase in ("before", "after"):
        assert report[phase] == pytest.approx(expected_report[phase], abs=1e-3)


def test_killed_run_resumes_to_identical_weights(make_options, run_training, training_records):
    overrides = {"epochs": 4, "checkpoint_every": 2}
    expected_directory = run_training(output="uninterrupted", **overrides)
    options = make_options(**overrides)
    with subprocess.Popen([sys.executable, *build_arguments("sft", options)], cwd=ROOT) as process:
        try:
            wait_until((options.output / "run/checkpoint.pt").exists, 180)
        finally:
            process.kill()
    assert not (options.output / ADAPTER_FILE_NAME).exists()
    write_jsonl(training_records[:2], options.data[0])
    run_training(**overrides)
    expected_content = (expected_directory / ADAPTER_FILE_NAME).read_bytes()
    assert (options.output / ADAPTER_FILE_NAME).read_bytes() == expected_content
    assert read_report(options.output) == read_report(expected_directory)


@pytest.mark.parametrize("stage", TRAINING_STAGES)
def test_stopped_run_resumes_to_identical_weights(run_training, stage):
    expected_directory = run_training(stage, "uninterrupted", micro_batch_size=2, stop_at_step=2)
    run_training(stage, micro_batch_size=2, stop_at_step=1)
    directory = run_training(stage, micro_batch_size=2, stop_at_step=2)
    weights, expected = map(read_checkpoint_weights, (directory, expected_directory))
    torch.testing.assert_close(weights, expected, atol=0, rtol=0)


def test_stop_at_step_preserves_learning_rate_schedule(run_training):
    expected = read_checkpoint_weights(run_training(output="uninterrupted", epochs=2))
    run_training(epochs=2, stop_at_step=3)
    weights = read_checkpoint_weights(run_training(epochs=2))
    torch.testing.assert_close(weights, expected, atol=0, rtol=0)


def test_stop_at_step_before_checkpoint_is_rejected(run_training):
    run_training(stop_at_step=2)
    with pytest.raises(StorybookError, match="stop_at_step=1, but the run is at step 2"):
        run_training(stop_at_step=1)


@pytest.mark.parametrize(
    ("stage", "overrides"),
    [("sft", {}), ("sft", {"fsdp": True}), ("dpo", {"fsdp": True, "micro_batch_size": 2})],
    ids=["data parallel", "fsdp", "dpo with fsdp and micro-batches"],
)
def test_two_processes_match_one(make_options, monkeypatch, stage, overrides):
    single, distributed = make_options(stage, "one"), make_options(stage, "two", **overrides)
    load_stage(stage).run(single)
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launcher += ["--num_processes=2", "--main_process_ip=127.0.0.1"]
    launcher.append(f"--main_process_port={find_free_port()}")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    subprocess.run([*launcher, *build_arguments(stage, distributed)], cwd=ROOT, check=True)
    weights, expected = map(read_checkpoint_weights, (distributed.output, single.output))
    torch.testing.assert_close(weights, expected, atol=1e-4, rtol=0)
    report = read_report(distributed.output)
    assert report["processes"] == 2
    assert report["after"] == pytest.approx(read_report(single.output)["after"], 1e-5, 1e-4)
