import pytest

from storybook.runtime.memory_budget import HardwareInfo, select_illustrator_placement
from storybook.writer.selection import select_writer_models

# The memory that each machine reports, then its writer, captioner, quantization and placement.
MACHINES = {
    "8 GB laptop": (HardwareInfo("cpu", 7.7, 4), "compact compact int4 device"),
    "one core": (HardwareInfo("cpu", 15.6, 1), "compact compact int4 device"),
    "CPU Basic Space": (HardwareInfo("cpu", 16, 2), "duo compact int4 device"),
    "12 GB laptop": (HardwareInfo("cpu", 11.6, 4), "duo compact int4 device"),
    "Core i5, 16 GB": (HardwareInfo("cpu", 15.4, 4), "duo small int4 device"),
    "Ryzen 5, 16 GB": (HardwareInfo("cpu", 15.3, 6), "duo standard int4 device"),
    "workstation": (HardwareInfo("cpu", 125, 32), "duo standard int4 device"),
    "M1, 8 GB": (HardwareInfo("mps", 8, 4), "compact compact int4 device"),
    "M2, 16 GB": (HardwareInfo("mps", 16, 4), "duo small none device"),
    "M3 Pro, 36 GB": (HardwareInfo("mps", 36, 6), "duo standard none device"),
    "GTX 1650": (HardwareInfo("cuda", 3.8, 4), "duo compact nf4 cpu"),
    "RTX 2060": (HardwareInfo("cuda", 5.8, 6), "duo standard nf4 cpu"),
    "RTX 4060": (HardwareInfo("cuda", 7.7, 6), "duo small nf4 split"),
    "RTX 3080": (HardwareInfo("cuda", 9.8, 8), "standard-gpu standard-gpu nf4 split"),
    "RTX 3060": (HardwareInfo("cuda", 11.7, 6), "standard-gpu standard-gpu nf4 device"),
    "T4": (HardwareInfo("cuda", 14.7, 2), "standard-gpu standard-gpu nf4 device"),
    "RTX 4090": (HardwareInfo("cuda", 23.6, 8), "large large nf4 device"),
}


@pytest.mark.parametrize(("hardware", "expected"), MACHINES.values(), ids=MACHINES)
def test_selection_matches_real_machines(hardware, expected):
    selection = select_writer_models(hardware)
    names = [selection.writer.name, selection.captioner.name, selection.quantization]
    assert [*names, select_illustrator_placement(hardware)] == expected.split()
