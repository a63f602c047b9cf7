import shutil
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file, save_file

from storybook import Settings
from storybook.errors import StorybookError, UnavailableError
from storybook.illustrator import components, loader, model_files, sq_checkpoint, stable_diffusion
from storybook.illustrator.loader import load_illustrator
from storybook.jobs.job import Job
from storybook.runtime import hardware
from storybook.runtime.hub import DownloadError
from storybook.runtime.manifest import Manifest
from storybook.runtime.memory_budget import HardwareInfo
from tests.support.processes import ROOT

LARGE_GPU = HardwareInfo("cuda", 48, has_bf16=True)


def copy_settings(settings, **changes):
    return settings.model_copy(update=changes)


@pytest.fixture
def checkpoint(tiny_settings, tmp_path):
    return shutil.copytree(tiny_settings.diffusion_model, tmp_path / "checkpoint")


@pytest.fixture
def adapter_directory(sq_illustrator, tiny_settings, tmp_path):
    base_model = tiny_settings.diffusion_model
    manifest = Manifest(kind="sq-adapter", stage="sq-adapter", base_model=base_model)
    sq_checkpoint.save_checkpoint(sq_illustrator.adapter, tmp_path / "adapter_directory", manifest)
    return tmp_path / "adapter_directory"


@pytest.fixture
def hub_checkpoint(tiny_settings, tmp_path, monkeypatch):
    """Mocks the Hub: a download copies the files that match its patterns.

    Each repository also has empty files that must not be downloaded. Returns the SD checkpoint.
    """
    repositories = {}
    for name in ("diffusion_model", "lcm_lora", "ip_adapter", "tiny_vae", "klein_model"):
        source = Settings.model_fields[name].default
        repositories[source] = shutil.copytree(getattr(tiny_settings, name), tmp_path / source)
    checkpoint = repositories["Lykon/dreamshaper-8"]
    unused_paths = [
        Path(str(path).replace(".fp16", "")) for path in checkpoint.glob("*/*.safetensors")
    ]
    unused_paths += [
        tmp_path / "h94/IP-Adapter/models/ip-adapter-plus_sd15.safetensors",
        tmp_path / "h94/IP-Adapter/models/image_encoder/pytorch_model.bin",
        tmp_path / "madebyollin/taesd/taesd_decoder.safetensors",
        tmp_path / "black-forest-labs/FLUX.2-klein-4B/flux-2-klein-4b.safetensors",
    ]
    for path in unused_paths:
        path.touch()

    def download_model(source, patterns):
        for path in repositories[source].rglob("*.*"):
            name = path.relative_to(repositories[source]).as_posix()
            if any(fnmatch(name, pattern) for pattern in patterns):
                assert path.stat().st_size, f"{name} is not needed"
                (cached_path := tmp_path / "cache" / source / name).parent.mkdir(0o777, True, True)
                shutil.copy(path, cached_path)
        return tmp_path / "cache" / source

    monkeypatch.setattr(model_files, "download_model", download_model)
    return checkpoint


@pytest.mark.parametrize("name", ["sq-adapter", "klein"])
def test_download_includes_only_required_files(hub_checkpoint, name, draw_request, tmp_path):
    assert load_illustrator(Settings(illustrator=name, device="cpu")).draw(draw_request)
    assert not (tmp_path / "cache/Lykon/dreamshaper-8/vae").exists()


def test_loader_accepts_checkpoint_without_fp16_variant(
    hub_checkpoint, sq_illustrator, draw_request
):
    for path in hub_checkpoint.glob("*/*.safetensors"):
        if ".fp16" not in path.name:
            path.unlink()
    for path in hub_checkpoint.glob("*/*.fp16.safetensors"):
        path.rename(path.with_name(path.name.replace(".fp16", "")))
    assert load_illustrator(Settings(device="cpu")).draw(draw_request) == sq_illustrator.draw(
        draw_request
    )


def test_missing_model_is_reported_before_importing_diffusers(tmp_path):
    script = (
        "import sys, storybook, storybook.pipeline.model_provider\n"
        f"settings = storybook.Settings(diffusion_model={str(tmp_path / 'none')!r})\n"
        "try: storybook.pipeline.model_provider.load_illustrator(settings)\n"
        "except Exception as error: print(error, 'diffusers' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert output.endswith("none: there is no such directory. False\n")


@pytest.mark.parametrize("name", ["diffusion_model", "lcm_lora", "ip_adapter", "tiny_vae"])
def test_loader_names_directory_without_model_files(tiny_settings, name, tmp_path):
    with pytest.raises(UnavailableError, match=f"{tmp_path.name}.* has no "):
        load_illustrator(copy_settings(tiny_settings, **{name: str(tmp_path)}))


def test_checkpoint_without_safety_checker_uses_default(tiny_settings, checkpoint, monkeypatch):
    shutil.rmtree(checkpoint / "safety_checker")
    monkeypatch.setattr(model_files, "DEFAULT_SAFETY_CHECKER_SOURCE", tiny_settings.diffusion_model)
    directory = model_files.download_safety_checker(str(checkpoint))
    assert directory == Path(tiny_settings.diffusion_model, "safety_checker")


def test_safety_checker_with_missing_tensors_is_rejected(tiny_settings, checkpoint):
    path = checkpoint / "safety_checker/model.fp16.safetensors"
    save_file(
        {name: tensor.clone() for name, tensor in load_file(path).items() if "fc1.w" not in name},
        path,
    )
    with pytest.raises(UnavailableError, match="safety_checker lacks 1 tensors"):
        load_illustrator(copy_settings(tiny_settings, diffusion_model=str(checkpoint)))


def test_corrupt_checkpoint_raises_one_line_error(tiny_settings, checkpoint):
    (checkpoint / "unet/diffusion_pytorch_model.fp16.safetensors").write_bytes(b"truncated")
    with pytest.raises(UnavailableError, match=r"checkpoint could not be loaded: [^\n]*$"):
        load_illustrator(copy_settings(tiny_settings, diffusion_model=str(checkpoint)))


def test_adapter_with_wrong_shape_is_rejected(tiny_settings, adapter_directory):
    path = adapter_directory / sq_checkpoint.WEIGHTS_FILE_NAME
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file({**weights, "norm.bias": torch.zeros(5)}, path)
    with pytest.raises(StorybookError, match=r"does not fit .* 1 tensors .* norm\.bias"):
        load_illustrator(copy_settings(tiny_settings, sq_adapter=adapter_directory))


def test_corrupt_adapter_is_rejected(tiny_settings, adapter_directory):
    (adapter_directory / sq_checkpoint.WEIGHTS_FILE_NAME).write_bytes(b"truncated")
    with pytest.raises(StorybookError, match="is corrupt"):
        load_illustrator(copy_settings(tiny_settings, sq_adapter=adapter_directory))


def test_directory_without_adapter_weights_is_rejected(tiny_settings, tmp_path):
    with pytest.raises(StorybookError, match="is not a trained SQ-Adapter"):
        load_illustrator(copy_settings(tiny_settings, sq_adapter=tmp_path))


def test_writer_adapter_is_rejected(tiny_settings, tmp_path):
    Manifest(kind="writer", stage="sft", base_model="compact").save(tmp_path)
    with pytest.raises(StorybookError, match="for the writer"):
        load_illustrator(copy_settings(tiny_settings, sq_adapter=tmp_path))


def test_adapter_for_other_checkpoint_emits_notice(adapter_directory):
    job = Job(lambda: sq_checkpoint.find_checkpoint(adapter_directory, "someone/else"))
    job.run()
    assert "not on someone/else" in next(iter(job)).message


@pytest.mark.parametrize(
    ("hardware_info", "fields", "expected"),
    [
        (LARGE_GPU, {}, True),
        (HardwareInfo("cuda", 24, has_bf16=True), {}, False),
        (HardwareInfo("cuda", 48), {}, False),
        (HardwareInfo("cpu", 512, has_bf16=True), {}, False),
        (LARGE_GPU, {"sq_adapter": "mine"}, False),
        (LARGE_GPU, {"diffusion_model": "mine"}, False),
        (LARGE_GPU, {"illustrator": "sq-adapter"}, False),
        (HardwareInfo("cuda", 12), {"illustrator": "klein"}, True),
    ],
)
def test_klein_is_default_only_on_large_bf16_gpu(hardware_info, fields, expected):
    assert loader.should_use_klein(Settings(**fields), hardware_info) == expected


@pytest.mark.parametrize(
    ("hardware_info", "quantization", "expected"),
    [
        (HardwareInfo("cpu", 16), "auto", True),
        (HardwareInfo("cpu", 16), "none", False),
        (HardwareInfo("cpu", 16, has_amx=True), "auto", False),
        (LARGE_GPU, "auto", False),
    ],
)
def test_unet_is_quantized_only_on_cpu_without_amx(
    tiny_settings, monkeypatch, hardware_info, quantization, expected
):
    monkeypatch.setattr(hardware, "detect_hardware", lambda _: hardware_info)
    monkeypatch.setattr(stable_diffusion, "optimize_unet", optimize_unet := Mock())
    illustrator = load_illustrator(copy_settings(tiny_settings, quantization=quantization))
    quantized_models = [call.args[0] for call in optimize_unet.mock_calls]
    assert quantized_models == ([illustrator.unet] if expected else [])


@pytest.mark.parametrize("error", [DownloadError("No connection."), torch.OutOfMemoryError()])
def test_auto_falls_back_from_unavailable_klein(hub_checkpoint, monkeypatch, error):
    monkeypatch.setattr(hardware, "detect_hardware", lambda _: LARGE_GPU)
    monkeypatch.setattr(model_files, "download_klein", Mock(side_effect=error))
    job = Job(lambda: load_illustrator(Settings(device="cpu")))
    job.run()
    assert "Trying the SQ-Adapter illustrator instead" in job.notices[0]
    assert "SQ-Adapter" in job.result().name


@pytest.mark.parametrize(("setting", "error_type"), [("auto", TypeError), ("klein", DownloadError)])
def test_klein_error_is_raised_for_bug_or_explicit_choice(monkeypatch, setting, error_type):
    monkeypatch.setattr(hardware, "detect_hardware", lambda _: LARGE_GPU)
    monkeypatch.setattr(model_files, "download_klein", Mock(side_effect=error_type("from klein")))
    with pytest.raises(error_type, match="from klein"):
        load_illustrator(Settings(illustrator=setting, device="cpu"))


def test_non_finite_fp16_picture_reloads_in_fp32(tiny_settings, draw_request, monkeypatch):
    decode = components.Autoencoder.decode

    def decode_with_fp16_nans(self, latents):
        return decode(self, latents) * (torch.nan if self.model.dtype == torch.float16 else 1)

    monkeypatch.setattr(components.Autoencoder, "decode", decode_with_fp16_nans)
    monkeypatch.setattr(hardware, "get_compute_dtype", lambda _: torch.float16)
    illustrator = load_illustrator(copy_settings(tiny_settings, quantization="none"))
    job = Job(lambda: [illustrator.draw(draw_request) for _ in range(2)])
    job.run()
    assert all(image.convert("L").getextrema()[1] > 100 for image in job.result())
    assert ["full precision" in notice for notice in job.notices] == [True]
