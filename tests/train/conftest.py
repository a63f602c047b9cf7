"""Fixtures for the training stages."""

import pytest

from storybook.settings import Settings
from tests.support.tiny_models.diffusion import build_tiny_illustrator
from tests.support.tiny_models.training_writers import make_pairs, make_records, save_writer
from train.stages import load_stage, read_options
from train.training.trainer import Trainer


@pytest.fixture
def cpu_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("STORYBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("STORYBOOK_DEVICE", "cpu")


@pytest.fixture(scope="session")
def writer_directory(tmp_path_factory):
    return save_writer(tmp_path_factory.mktemp("llava"))


@pytest.fixture(scope="session")
def tiny_illustrator_variables(tmp_path_factory):
    return build_tiny_illustrator(tmp_path_factory.mktemp("diffusion"))


@pytest.fixture
def illustrator_environment(cpu_environment, tiny_illustrator_variables, monkeypatch):
    for name, value in tiny_illustrator_variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def training_records(tmp_path):
    records = make_records(tmp_path, 12)
    make_pairs(tmp_path, records)
    return records


@pytest.fixture
def make_options(tmp_path, cpu_environment, writer_directory, training_records, request):
    """Return a factory of a stage's Options, for tiny models and `training_records`."""
    lora_options = {"model": str(writer_directory), "rank": 4}
    stage_options = {
        "sft": lora_options,
        "dpo": {**lora_options, "parent": "none", "data": [tmp_path / "pairs.jsonl"]},
        "projector": {
            "vision_model": str(writer_directory.with_name("vision")),
            "language_model": str(writer_directory.with_name("language")),
        },
        "sq-adapter": {"resolution": 64},
    }

    def make(stage="sft", output=None, **overrides):
        if stage == "sq-adapter":
            request.getfixturevalue("illustrator_environment")
        values = {"data": [tmp_path / "records.jsonl"], "output": tmp_path / (output or stage)}
        values |= {"batch_size": 4, "held_out": 0.2, "precision": "fp32", "learning_rate": 5e-3}
        return read_options(stage, values | stage_options[stage] | overrides)

    return make


@pytest.fixture
def run_training(make_options):
    """Return a function that runs a stage with `make_options`, and returns its output directory."""

    def run(stage="sft", output=None, **overrides):
        options = make_options(stage, output, **overrides)
        load_stage(stage).run(options)
        return options.output

    return run


@pytest.fixture
def make_objective(make_options):
    def make(objective_class, **overrides):
        options = make_options(objective_class.stage, **overrides)
        return objective_class(options, Trainer(options, Settings()))

    return make
