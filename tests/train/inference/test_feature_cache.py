from unittest import mock

import pytest
from transformers import SiglipVisionModel

from storybook.illustrator import components
from tests.support.tiny_models.training_writers import ANIMALS


@pytest.mark.parametrize(("cache_features", "passes_per_image"), [(True, 1), (False, 2)])
def test_cache_features_reuses_vision_output_across_runs(
    run_training, cache_features, passes_per_image
):
    spy = mock.patch.object(
        SiglipVisionModel, "forward", autospec=True, side_effect=SiglipVisionModel.forward
    )
    with spy as forward:
        for output in ("first", "second"):
            run_training(output=output, prediction_weight=0, cache_features=cache_features)
    assert forward.call_count == passes_per_image * len(ANIMALS)


def test_second_sq_adapter_run_decodes_no_image(run_training):
    with mock.patch.object(components, "read_image", wraps=components.read_image) as read_image:
        run_training("sq-adapter", "first", stop_at_step=1)
        first_run_count = read_image.call_count
        run_training("sq-adapter", "second", stop_at_step=1)
    assert read_image.call_count == first_run_count > 0
