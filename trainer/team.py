"""The processes that `torchrun` started for one run. Without it, a team of one."""

import atexit
import os
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from scumble.data.devices import use_device


class Team:
    def __init__(self, device: str | None) -> None:
        self.rank, self.size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        self.device = use_device(device, int(os.environ.get("LOCAL_RANK", 0)))
        if self.size > 1 and not dist.is_initialized():
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            # The leader may spend long resizing a new dataset while the others wait.
            dist.init_process_group(backend, timeout=timedelta(hours=4))
            atexit.register(dist.destroy_process_group)

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes."""
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This process's part of a batch or a list."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather[T](self, value: T) -> list[T]:
        """Every process's value, in rank order. It also makes them wait for each other."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def average(self, tensors: Sequence[Tensor], share: float) -> None:
        """Replace each tensor by its mean over the team, in which this process has this share.

        Gradients are summed here, not by DistributedDataParallel, which does not support the
        `autograd.grad` call that a dream makes between its two forward passes.
        """
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]).mul_(share)
            dist.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))

    def follow_leader(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, src=0)
