import pytest

from benchmarks import gpu
from benchmarks.story import create_uncached_photos
from tests.support.full_size_models import diffusion, writers


@pytest.mark.slow
def test_gpu_benchmark_runs_every_section_with_tiny_models(tmp_path, monkeypatch, capsys):
    text_config = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 4}
    text_config |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    text_config |= {"linear_num_key_heads": 1, "linear_num_value_heads": 1}
    vision_config = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    monkeypatch.setitem(writers.CONFIGS_BY_PRESET, "tiny", (text_config, vision_config))
    monkeypatch.setattr(writers, "VOCABULARY_SIZE", 16_000)
    monkeypatch.setattr(diffusion, "DREAMSHAPER_CONFIGS", None)
    monkeypatch.setattr(gpu, "STEP_COUNT", 1)
    monkeypatch.setattr(gpu, "BATCH_SIZE", 2)
    gpu.measure_all(gpu.build_models(tmp_path, "tiny"), create_uncached_photos(tmp_path, 2))
    assert capsys.readouterr().out.count("; peak") == 9
