"""Returns the memory of unreferenced models to the operating system."""

import ctypes
import gc
import platform
import sys


def release_unused_memory() -> None:
    """Collect garbage and empty the allocators' caches. Does not load torch."""
    gc.collect()
    if "torch" in sys.modules:
        import torch

        if device := torch.accelerator.current_accelerator(check_available=True):
            getattr(torch, device.type).empty_cache()
    if platform.libc_ver()[0] == "glibc":  # It otherwise keeps a third of a writer's memory.
        ctypes.CDLL(None).malloc_trim(0)
