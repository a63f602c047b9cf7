from unittest.mock import Mock

import pytest
import torch

from storybook.runtime import hardware


@pytest.fixture(autouse=True)
def reset_probe(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    hardware.probe_accelerator.cache_clear()
    yield
    hardware.probe_accelerator.cache_clear()


def test_select_device_uses_cpu_when_gpu_has_no_kernels(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("no kernel image")))
    assert hardware.select_device().type == "cpu"
    assert "no kernel image" in hardware.probe_accelerator()[1]


@pytest.mark.parametrize(("version", "expected"), [(None, "has no CUDA"), ("13.2", "driver")])
def test_probe_reports_unused_nvidia_card(monkeypatch, version, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", version)
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    assert expected in hardware.probe_accelerator()[1]
