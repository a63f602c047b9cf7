import torch
from transformers import AutoModel, AutoModelForImageTextToText

from storybook.writer import prompts
from storybook.writer.engine import SamplingParams, generate_text
from tests.support.tiny_models.training_writers import (
    load_app_engine,
    read_checkpoint_weights,
    read_report,
)


def test_projector_stage_trains_only_projector(run_training, writer_directory):
    directory = run_training("projector", batch_size=8, learning_rate=0.01, epochs=3)
    report = read_report(directory)
    assert report["after"]["loss"] < report["before"]["loss"]
    model = AutoModelForImageTextToText.from_pretrained(directory).model
    original_layers = AutoModel.from_pretrained(writer_directory.with_name("language")).layers
    torch.testing.assert_close(
        model.language_model.layers.state_dict(), original_layers.state_dict()
    )
    expected = read_checkpoint_weights(directory)
    torch.testing.assert_close(model.multi_modal_projector.state_dict(), expected)


def test_projector_stage_saves_writer_that_app_loads(tmp_path, run_training):
    engine = load_app_engine(run_training("projector", stop_at_step=1))
    request = prompts.build_caption_prompt(tmp_path / "duck.png")
    assert generate_text(engine, request, SamplingParams(8))
