import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file

from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.loader import load_illustrator
from storybook.illustrator.sq_checkpoint import WEIGHTS_FILE_NAME
from storybook.runtime.manifest import read_manifest
from storybook.settings import Settings
from tests.support.full_size_models.diffusion import use_full_size_models
from train import cli
from train.data.jsonl import write_jsonl
from train.data.records import Record, RecordPage
from train.stages import sq_adapter
from train.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("illustrator_environment")


@pytest.fixture
def records_path(tmp_path):
    """A record with three images, and a record with one."""
    pages = []
    for index in range(3):
        gradient = Image.linear_gradient("L").rotate(60 * index)
        ImageOps.colorize(gradient, "navy", "gold").save(path := tmp_path / f"{index}.png")
        pages.append(RecordPage(image=str(path), text=f"Slope {index}"))
    records = [Record(id="three", pages=pages), Record(id="one", pages=pages[:1])]
    write_jsonl(records, tmp_path / "records.jsonl")
    return tmp_path / "records.jsonl"


def train_adapter(records_path, output_directory, **overrides):
    values = {"resolution": 64, "batch_size": 1, "held_out": 0, "precision": "fp32"} | overrides
    sq_adapter.run(sq_adapter.Options(data=[records_path], output=output_directory, **values))
    return load_file(output_directory / WEIGHTS_FILE_NAME)


def assert_adapter_changes_illustration(directory, photo_path):
    request = IllustrationRequest("page", "A cat", "photos", 0, (photo_path,))
    baseline = load_illustrator(Settings()).draw(request)
    assert load_illustrator(Settings(sq_adapter=directory)).draw(request) != baseline


def test_sq_adapter_command_saves_adapter_that_app_loads(records_path, tmp_path, album, capsys):
    paths = ["--data", str(records_path), "--output", str(tmp_path / "out")]
    cli.main(["sq-adapter", *paths, "--resolution=64", "--batch-size=1", "--learning-rate=0.01"])
    assert "fewer than 2 images: 1" in capsys.readouterr().err
    assert read_manifest(tmp_path / "out").kind == "sq-adapter"
    assert_adapter_changes_illustration(tmp_path / "out", album[0])


def test_sq_adapter_stage_updates_exactly_adapter_parameters(records_path, tmp_path, monkeypatch):
    changed_names, fit = [], Trainer.fit

    def fit_and_compare(trainer, objective, splits):
        parameters = dict(objective.model.named_parameters())
        initial = {name: parameter.clone() for name, parameter in parameters.items()}
        fit(trainer, objective, splits)
        changed_names.extend(name for name in initial if not initial[name].equal(parameters[name]))

    monkeypatch.setattr(Trainer, "fit", fit_and_compare)
    weights = train_adapter(records_path, tmp_path / "out", epochs=2, gradient_checkpointing=True)
    assert len(changed_names) == len(weights)
    assert all(name.startswith("adapter.") or "_ip." in name for name in changed_names)


def test_parent_option_sets_initial_weights(records_path, tmp_path):
    parent = tmp_path / "parent"
    expected = train_adapter(records_path, parent, learning_rate=0.01)
    weights = train_adapter(records_path, tmp_path / "child", parent=parent, learning_rate=1e-9)
    torch.testing.assert_close(weights, expected)


@pytest.mark.slow
def test_sq_adapter_stage_trains_full_size_model(
    records_path, album, shared_data, tmp_path, tmp_path_factory, monkeypatch
):
    for name, value in use_full_size_models(shared_data, tmp_path_factory).items():
        monkeypatch.setenv(name, value)
    weights = train_adapter(records_path, tmp_path / "out", resolution=256, precision="auto")
    assert weights["network.out.weight"].abs().sum() > 0
    assert_adapter_changes_illustration(tmp_path / "out", album[0])
