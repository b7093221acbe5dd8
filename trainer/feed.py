"""Batches of uint8 pixels on the device: held there when they fit, streamed when they do not."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from scumble.data.devices import upload
from scumble.data.shards import Pixels
from scumble.data.threads import map_ahead
from scumble.manifests.hashes import Indices

GIGABYTE = 10**9


def resident_bytes(device: torch.device, gigabytes: float | None) -> int:
    if gigabytes is not None:
        return int(gigabytes * GIGABYTE)
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return min(4 * GIGABYTE, int(0.4 * torch.cuda.mem_get_info(device)[0]))
    return GIGABYTE // 2  # Decoding is a small part of a step here.


def in_order(count: int, batch_size: int) -> list[Indices]:
    return [np.arange(at, min(at + batch_size, count)) for at in range(0, count, batch_size)]


class Feed:
    def __init__(
        self,
        read: Callable[[int], Pixels],
        count: int,
        size: int,
        device: torch.device,
        budget: int = 0,
    ) -> None:
        self._read, self.count, self._size, self.device = read, count, size, device
        decoded = count * size * size * 3
        self.bytes_held = decoded if decoded <= budget else 0

    def batches(self, groups: Iterable[Indices]) -> Iterator[Tensor]:
        """One (B, S, S, 3) tensor for each group of indices."""
        if self.bytes_held:
            return (self._resident.index_select(0, upload(g, self.device)) for g in groups)
        return self._streamed(groups)

    def _streamed(self, groups: Iterable[Indices]) -> Iterator[Tensor]:
        decoded = map_ahead(lambda group: np.stack([*map(self._read, group.tolist())]), groups)
        return (upload(batch, self.device) for batch in decoded)

    @cached_property
    def _resident(self) -> Tensor:
        shape, groups = (self.count, self._size, self._size, 3), in_order(self.count, 64)
        pixels = torch.empty(shape, dtype=torch.uint8, device=self.device)
        for group, batch in zip(groups, self._streamed(groups), strict=True):
            pixels[group[0] : group[-1] + 1] = batch
        return pixels
