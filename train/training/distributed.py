"""Collectives over the processes that `accelerate launch` started. They also work with one."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any

import torch
from accelerate import DistributedType, PartialState
from accelerate.utils import gather_object
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from tqdm import tqdm

# Other ranks wait while rank 0 validates every image.
BARRIER_TIMEOUT = timedelta(hours=12)


class ProcessGroup:
    def __init__(self, requested_device: torch.device) -> None:
        self._state = PartialState(cpu=requested_device.type == "cpu", timeout=BARRIER_TIMEOUT)
        self.device: torch.device = self._state.device
        self.world_size: int = self._state.num_processes
        self.rank: int = self._state.process_index
        self.is_main = self.rank == 0

    def barrier(self) -> None:
        self._state.wait_for_everyone()

    def all_gather[Item](self, items: list[Item]) -> list[Item]:
        return list(gather_object(items))

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """Distribute `function` over `items`. Every rank receives all results, in order."""
        offsets = range(0, len(items), self.world_size)
        progress_bar = tqdm(offsets, label, leave=False, disable=not (self.is_main and items))
        # FSDP needs every rank in every forward pass, so idle ranks repeat the last item.
        indices = (min(offset + self.rank, len(items) - 1) for offset in progress_bar)
        results = dict(self.all_gather([(index, function(items[index])) for index in indices]))
        return [results[index] for index in range(len(items))]

    def all_reduce_gradients(self, parameters: Iterable[torch.Tensor]) -> None:
        """Sum the gradients of `parameters` over all ranks, in place."""
        if self._state.distributed_type != DistributedType.NO:
            gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
            bucket = torch.cat([gradient.flatten() for gradient in gradients])
            distributed.all_reduce(bucket)
            totals = bucket.split([gradient.numel() for gradient in gradients])
            for gradient, total in zip(gradients, totals, strict=True):
                gradient.copy_(total.view_as(gradient))

    def shard_frozen_parameters(self, decoder: Any) -> None:
        """Apply FSDP. Trainable parameters stay replicated, so checkpoints are unaffected."""
        mesh = init_device_mesh(self.device.type, (self.world_size,))
        for layer in decoder.layers:
            trainable = {parameter for parameter in layer.parameters() if parameter.requires_grad}
            fully_shard(layer, mesh=mesh, reshard_after_forward=True, ignored_params=trainable)
