"""CPU time of torch's SDPA against attention as matrix products over chunks of queries.

    python -m benchmarks.attention [--dtype bfloat16] [--runs 5]

The product uses SDPA. A ratio well below 1 would justify a kernel of its own for that CPU.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import torch
from torch import Tensor

from storybook.runtime import hardware

QUERY_CHUNK_SIZE = 128

AttentionFunction = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]


@dataclass(frozen=True)
class Workload:
    name: str
    head_count: int
    token_count: int
    head_size: int
    is_training: bool = False
    """Training adds an explicit causal mask, as a token tree does, and a backward pass."""


WORKLOADS = (
    Workload("compact's vision tower", 12, 1024, 64),
    Workload("UNet, first block", 8, 4096, 40),
    Workload("UNet, second block", 8, 1024, 80),
    Workload("compact, training", 15, 512, 64, is_training=True),
    Workload("compact, training", 15, 1536, 64, is_training=True),
    Workload("duo, training", 32, 768, 64, is_training=True),
)


def compute_sdpa(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask)


def compute_chunked_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None
) -> Tensor:
    """Inputs are [1, heads, tokens, head_size]. `mask` is additive and hides all later tokens."""
    query = query * query.shape[-1] ** -0.5
    if mask is None:  # One head at a time keeps a chunk's scores in the CPU cache.
        heads = [
            torch.cat([(chunk @ k.T).softmax(-1) @ v for chunk in q.split(2 * QUERY_CHUNK_SIZE)])
            for q, k, v in zip(query[0], key[0], value[0], strict=True)
        ]
        return torch.stack(heads)[None]
    outputs = []
    for start in range(0, query.shape[2], QUERY_CHUNK_SIZE):
        end = start + QUERY_CHUNK_SIZE
        scores = query[:, :, start:end] @ key[:, :, :end].mT + mask[start:end, :end]
        outputs.append(scores.softmax(-1) @ value[:, :, :end])
    return torch.cat(outputs, dim=2)


def measure_workload(workload: Workload, dtype: torch.dtype, run_count: int) -> list[float]:
    """Return the median CPU seconds of SDPA and of the chunked kernel, in alternating runs."""
    shape = (1, workload.head_count, workload.token_count, workload.head_size)
    query, key, value = (
        torch.randn(shape, dtype=dtype, requires_grad=workload.is_training) for _ in range(3)
    )
    mask = None
    if workload.is_training:
        mask = torch.full([workload.token_count] * 2, -torch.inf, dtype=dtype).triu(1)

    def time_attention(compute_attention: AttentionFunction) -> float:
        start_seconds = time.process_time()
        output = compute_attention(query, key, value, mask)
        if workload.is_training:
            torch.autograd.grad(output.sum(), (query, key, value))
        return time.process_time() - start_seconds

    kernels = (compute_sdpa, compute_chunked_attention)
    # Also the warm-up.
    expected, actual = (kernel(query, key, value, mask) for kernel in kernels)
    torch.testing.assert_close(actual, expected, atol=0.05, rtol=0.05)
    runs = [[time_attention(kernel) for kernel in kernels] for _ in range(run_count)]
    return [median(seconds) for seconds in zip(*runs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], help="default: the app's")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    cpu = torch.device("cpu")
    dtype = getattr(torch, options.dtype) if options.dtype else hardware.get_compute_dtype(cpu)
    print(f"torch {torch.__version__}, {dtype}, {hardware.get_cpu_thread_count()} threads")
    for workload in WORKLOADS:
        sdpa_seconds, chunked_seconds = measure_workload(workload, dtype, options.runs)
        print(
            f"{workload.name}, {workload.token_count} tokens: SDPA {sdpa_seconds * 1e3:.0f} ms, "
            f"chunked {chunked_seconds * 1e3:.0f} ms, ratio {chunked_seconds / sdpa_seconds:.2f}"
        )


if __name__ == "__main__":
    main()
