import os
import shutil
from unittest.mock import DEFAULT, Mock

import numpy as np
import pytest
import torch

from storybook import Settings
from storybook.errors import UnavailableError
from storybook.jobs.job import Job
from storybook.runtime import hardware, int4
from storybook.runtime.hub import DownloadError
from storybook.runtime.manifest import Manifest
from storybook.writer import loader, presets
from storybook.writer.quantized_cache import MAX_ENTRY_COUNT
from tests.support.tiny_models.writers import save_llava, save_qwen, save_text_only
from tests.writer.logits import compute_first_logits


@pytest.fixture(scope="module")
def llava_directory(tmp_path_factory):
    return save_llava(tmp_path_factory.mktemp("llava"))


@pytest.fixture
def download_model(llava_directory, monkeypatch):
    """Resolves every preset to a tiny LLaVA, on a machine whose default is `compact`."""
    download_model = Mock(return_value=llava_directory)
    monkeypatch.setattr(loader, "download_model", download_model)
    monkeypatch.setattr(hardware, "detect_hardware", lambda _: hardware.HardwareInfo("cpu", 8))
    return download_model


def run_loader(writer="standard", **options):
    settings = Settings(writer=writer, adapter="none", quantization="none", device="cpu")
    job = Job(lambda: loader.load_local_engine(settings, **options))
    job.run()
    return job


def fail_first_load(monkeypatch, error):
    load_pretrained = Mock(wraps=loader.load_pretrained, side_effect=[error, DEFAULT])
    monkeypatch.setattr(loader, "load_pretrained", load_pretrained)


@pytest.mark.parametrize("quantization", ["int4", "nf4"])
def test_quantized_logits_correlate_with_unquantized(
    load_engine, model_directory, title_prompt, quantization
):
    expected = compute_first_logits(load_engine(model_directory), title_prompt)
    logits = compute_first_logits(load_engine(model_directory, quantization), title_prompt)
    assert np.corrcoef(expected, logits)[0, 1] > 0.93
    assert not np.allclose(expected, logits)


def test_text_only_int4_logits_correlate_with_unquantized(
    load_engine, text_only_directory, title_prompt
):
    expected = compute_first_logits(load_engine(text_only_directory), title_prompt)
    logits = compute_first_logits(load_engine(text_only_directory, "int4"), title_prompt)
    assert 0.93 < np.corrcoef(expected, logits)[0, 1] < 1


def test_loader_falls_back_after_download_error(download_model):
    download_model.side_effect = [DownloadError("No connection."), DEFAULT]
    job = run_loader()
    assert job.result().info.model == presets.COMPACT.model
    assert job.notices == ["No connection. Trying the compact writer instead."]


@pytest.mark.parametrize("error", [MemoryError(), torch.OutOfMemoryError()])
def test_loader_falls_back_after_out_of_memory(download_model, monkeypatch, error):
    fail_first_load(monkeypatch, error)
    job = run_loader()
    assert job.result().info.model == presets.COMPACT.model
    assert "Qwen3.5-2B does not fit in memory" in job.notices[0]


def test_loader_raises_download_error_when_fallback_is_disabled(download_model):
    download_model.side_effect = [DownloadError("No connection."), DEFAULT]
    with pytest.raises(DownloadError):
        run_loader(fall_back=False).result()


def test_loader_raises_programming_error_without_fallback(download_model, monkeypatch):
    fail_first_load(monkeypatch, AttributeError("bug"))
    with pytest.raises(AttributeError, match="bug"):
        loader.load_local_engine(Settings(writer="standard", quantization="none", device="cpu"))
    download_model.assert_called_once()


@pytest.mark.parametrize("file_name", ["model.safetensors", "config.json"])
def test_loader_reports_corrupt_file_without_fallback(download_model, tmp_path, file_name):
    download_model.return_value = shutil.copytree(download_model.return_value, tmp_path / "model")
    (tmp_path / "model" / file_name).write_bytes(b"truncated")
    with pytest.raises(UnavailableError, match=r"could not be loaded: [^\n]*$"):
        run_loader().result()
    download_model.assert_called_once()


def test_loader_reports_missing_directory_without_fallback(tmp_path):
    with pytest.raises(UnavailableError, match="no such directory"):
        run_loader(str(tmp_path / "missing")).result()


@pytest.mark.parametrize("preset", [presets.COMPACT, presets.DUO, presets.LARGE])
def test_auto_writer_is_base_model_of_named_adapter(download_model, tmp_path, preset):
    fields = {"base_model": preset.model, "prompt_format": 1}
    Manifest(kind="writer", stage="sft", **fields).save(tmp_path)
    for file_name in ("adapter_config.json", "adapter_model.safetensors"):
        (tmp_path / file_name).touch()
    download_model.side_effect = DownloadError
    with pytest.raises(DownloadError):
        loader.load_local_engine(Settings(writer="auto", adapter=str(tmp_path)), fall_back=False)
    download_model.assert_called_once_with(preset.model, loader.MODEL_FILES)


def test_quantized_cache_evicts_only_its_own_oldest_entries(load_engine, llava_directory, tmp_path):
    entry_names = [f"{index:016x}" for index in range(MAX_ENTRY_COUNT)]
    deleted_names = {entry_names[0], f".{'a' * 16}.partial"}
    old_names = ["my-novel", *entry_names, f".{'a' * 16}.partial"]
    for mtime, name in enumerate(old_names):
        (tmp_path / "writers" / name).mkdir(parents=True)
        os.utime(tmp_path / "writers" / name, (mtime, mtime))
    load_engine(llava_directory, "int4")
    names = {path.name for path in (tmp_path / "writers").iterdir()}
    assert set(old_names) - names == deleted_names
    assert len(names - set(old_names)) == 1


def test_int4_writer_is_quantized_once(load_engine, model_directory, title_prompt, monkeypatch):
    expected = compute_first_logits(load_engine(model_directory, "int4"), title_prompt)
    monkeypatch.setattr(int4, "add_matmul", Mock(side_effect=AssertionError("quantized again")))
    logits = compute_first_logits(load_engine(model_directory, "int4"), title_prompt)
    np.testing.assert_array_equal(logits, expected)


def test_reasoning_tokens_are_suppressed(load_engine, tmp_path):
    engine = load_engine(save_qwen(tmp_path / "qwen"))
    token_ids = engine.encoder.tokenizer.convert_tokens_to_ids(["<think>", "<tool_call>"])
    assert set(token_ids) <= set(engine.suppressed_ids)


def test_named_captioner_has_its_own_caption_key(load_engine, llava_directory, tmp_path):
    captioner = str(save_qwen(tmp_path / "qwen"))
    engine = load_engine(llava_directory, captioner=captioner)
    assert engine.caption_engine.info.model == engine.info.caption_key == captioner
    assert load_engine(llava_directory).info.caption_key == str(llava_directory)


def test_auto_captioner_falls_back_to_compact(download_model, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "detect_hardware", lambda _: hardware.HardwareInfo("cpu", 32, 8))
    writer_directory = save_text_only(tmp_path / "writer")
    download_model.side_effect = [writer_directory, DownloadError("No connection."), DEFAULT]
    job = run_loader("auto")
    requested_models = [call.args[0] for call in download_model.mock_calls]
    assert requested_models == [p.model for p in (presets.DUO, presets.STANDARD, presets.COMPACT)]
    assert job.result().info.caption_key == presets.DUO.model
    assert "with the compact model instead" in job.notices[0]
