import json

import pytest

from storybook.errors import StorybookError
from train.stages import TRAINING_STAGES
from train.training.checkpoints import Checkpoint

MUTABLE_OPTIONS = {
    *("data", "images", "output", "stop_at_step", "micro_batch_size", "checkpoint_every"),
    *("measure_every", "cache_features", "gradient_checkpointing", "fsdp", "keep"),
}


@pytest.mark.parametrize("stage", TRAINING_STAGES)
def test_save_options_omits_exactly_the_mutable_options(make_options, tmp_path, stage):
    options = make_options(stage)
    Checkpoint(tmp_path, options).save_options()
    saved_names = json.loads((tmp_path / "options.json").read_bytes()).keys()
    assert saved_names == type(options).model_fields.keys() - MUTABLE_OPTIONS


def test_resume_rejects_changed_option(run_training):
    run_training(epochs=0.1)
    with pytest.raises(StorybookError, match="rank=4 and cannot resume with rank=8"):
        run_training(epochs=0.1, rank=8)
