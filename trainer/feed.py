"""Batches of uint8 pixels on the device: held there when they fit, streamed when they do not."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from scumble.data.devices import upload
from scumble.data.progress import progress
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
        self._read, self.count, self.device = read, count, device
        self._resident: Tensor | None = None
        if 0 < count * size * size * 3 <= budget:
            pixels = torch.empty((count, size, size, 3), dtype=torch.uint8, device=device)
            groups = in_order(count, 64)
            with progress("Decoding", count) as advance:
                for group, batch in zip(groups, self.batches(groups), strict=True):
                    pixels[group[0] : group[-1] + 1] = batch
                    advance(len(group))
            self._resident = pixels

    @property
    def bytes_held(self) -> int:
        return 0 if self._resident is None else self._resident.numel()

    def batches(self, groups: Iterable[Indices]) -> Iterator[Tensor]:
        """One (B, S, S, 3) tensor for each group of indices."""
        if (pixels := self._resident) is not None:
            return (pixels.index_select(0, upload(group, self.device)) for group in groups)
        decoded = map_ahead(lambda group: np.stack([*map(self._read, group.tolist())]), groups)
        return (upload(batch, self.device) for batch in decoded)
