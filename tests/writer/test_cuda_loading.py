"""The CUDA loading path, on a CPU, under the `spaces` package's ZeroGPU emulation."""

import os
import subprocess
import sys

import pytest

from tests.support.processes import ROOT, find_free_port
from tests.support.tiny_models.diffusion import build_tiny_illustrator
from tests.support.tiny_models.writers import save_qwen

SCRIPT = """
import spaces
from storybook import Settings
from storybook.illustrator.loader import load_illustrator
from storybook.runtime import hardware
from storybook.writer.loader import load_local_engine

for quantization in ("auto", "none"):
    print(load_local_engine(Settings(quantization=quantization), fall_back=False).info.detail)
print(load_illustrator(Settings()).unet.device.type)
hardware.detect_hardware = lambda device: hardware.HardwareInfo(device.type, 8)
illustrator = load_illustrator(Settings())
print(illustrator.unet.device.type, illustrator.safety_checker.model.device.type)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU runs on Linux")
def test_cuda_models_load_without_hub(tmp_path):
    closed_url = f"http://127.0.0.1:{find_free_port()}"
    environment = build_tiny_illustrator(tmp_path) | {
        "STORYBOOK_WRITER": str(save_qwen(tmp_path / "qwen")),
        "SPACES_ZERO_GPU": "true",
        "SPACES_ZERO_DEVICE_API_URL": closed_url,
        "HF_ENDPOINT": closed_url,
        "HF_DEACTIVATE_ASYNC_LOAD": "1",
    }
    command = [sys.executable, "-c", SCRIPT]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | environment, text=True)
    expected = ["4-bit NF4, on the GPU", "unquantised, on the GPU", "cuda", "cuda cpu"]
    assert output.splitlines()[-4:] == expected
