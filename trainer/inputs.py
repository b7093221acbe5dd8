"""The sources' pixels, ready for a run and kept for the next one that needs the same."""

from collections.abc import Sequence

import torch

from scumble.data.dataset import Domain
from scumble.data.decode import decode
from scumble.data.shards import Pixels
from scumble.data.threads import map_ahead
from scumble.manifests.cache import Cache, verify_shard
from scumble.manifests.hashes import Indices
from scumble.manifests.pair import Pair
from scumble.trainer.feed import GIGABYTE, Feed, resident_bytes
from scumble.trainer.sampling import TrainingRows
from scumble.trainer.sources import Sources

VERIFIED_BYTES = 2 * GIGABYTE
"""Up to this much is checked whole before training starts. Every row is checked as it is read."""


class Inputs:
    def __init__(
        self,
        cache: Cache,
        sources: Sources,
        pairs: Sequence[Pair],
        size: int,
        device: torch.device,
        resident_gb: float | None,
    ) -> None:
        self.sources = sources
        self.rows = TrainingRows(cache, sources, pairs, size)
        rows, val = self.rows.rows, sources.val
        if rows.addresses["length"].sum() <= VERIFIED_BYTES:
            list(map_ahead(verify_shard, rows.shards))
        budget = resident_bytes(device, resident_gb)
        self.val = file_feed(sources.domains, val.domains, val.members, size, device, budget)
        self.train = Feed(rows.image, len(rows), size, device, budget - self.val.bytes_held)


def file_feed(
    domains: Sequence[Domain],
    owners: Indices,
    members: Indices,
    size: int,
    device: torch.device,
    budget: int = 0,
) -> Feed:
    """Images straight from their files, so that `train` scores the pixels that `predict` sees."""

    def read(at: int) -> Pixels:
        domain, member = domains[owners[at]], members[at]
        return decode(domain.locations[member], size, bytes(domain.hashes[member]))

    return Feed(read, len(members), size, device, budget)
