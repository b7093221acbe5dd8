"""What a `stylize` command still has to render. Planning does not import torch."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from scumble.data.dataset import Domain
from scumble.data.memo import Memo
from scumble.data.pairs import Job
from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import nearest_existing
from scumble.manifests.hashes import Hashes, as_hashes, digest_json, distinct
from scumble.manifests.pair import Look, Pair
from scumble.pipeline.pairing import choose_styles

PAIRS_AT_ONCE = 8
"""Each has a shard in memory, so this bounds the memory of a dataset with many domains."""
JPEG_BYTES_PER_PIXEL = 0.7
BYTES_PER_STYLE = 4096


@dataclass(frozen=True, eq=False)
class Unit:
    """One chunk of a content domain, for the pairs that lack it."""

    pairs: list[Pair]
    chunk: int

    @property
    def contents(self) -> Hashes:
        return self.pairs[0].chunks[self.chunk]

    @cached_property
    def styles(self) -> Hashes:
        """(images, pairs, copies)"""
        return np.stack([choose_styles(pair, self.contents) for pair in self.pairs], axis=1)


class Plan:
    def __init__(
        self,
        job: Job,
        domains: Sequence[Domain],
        pairs: Sequence[Pair],
        share: tuple[int, int] = (1, 1),
    ) -> None:
        self.job, self.domains, self.pairs = job, domains, pairs
        self.look: Look = pairs[0].look
        self.reused = 0
        self.units: list[Unit] = []
        finished = {pair.key for pair in pairs if job.cache.is_finished(pair)}
        # Shares are dealt before looking at the cache, so parts agree whenever they start.
        index, count = share
        for group, chunk in list(_chunks(pairs))[index - 1 :: count]:
            lacking = [
                pair
                for pair in group
                if pair.key not in finished and not job.cache.has_sound_chunk(pair, chunk)
            ]
            present = len(group) - len(lacking)
            self.reused += present * len(group[0].chunks[chunk]) * self.look.copies
            if lacking:
                self.units.append(Unit(lacking, chunk))

    @property
    def renders(self) -> int:
        return sum(unit.styles.size for unit in self.units)

    @property
    def stats_folder(self) -> Path:
        return self.job.cache.folder("styles", digest_json([self.look.stylizer, self.look.size]))

    @cached_property
    def unmeasured_styles(self) -> Hashes:
        if not self.units:
            return as_hashes([])
        used = distinct(np.concatenate([unit.styles.ravel() for unit in self.units]))
        return Memo([self.stats_folder]).missing(used)

    @property
    def disk_bytes(self) -> int:
        each = JPEG_BYTES_PER_PIXEL * self.look.size**2 + 700  # JPEG's tables and the shard's row
        return int(self.renders * each + len(self.unmeasured_styles) * BYTES_PER_STYLE)

    def check_disk(self) -> None:
        root = self.job.cache.root
        free = shutil.disk_usage(nearest_existing(root)).free
        if self.disk_bytes > free:
            raise ScumbleError(
                f"These copies need about {self.disk_bytes / 1e6:,.0f} MB of disk, but {root} has "
                f"{free / 1e6:,.0f} MB free. Make room (`scumble cache rm`), choose another "
                "--cache, or lower --size or --copies."
            )


def _chunks(pairs: Sequence[Pair]) -> Iterator[tuple[list[Pair], int]]:
    for _, same_content in groupby(pairs, key=lambda pair: pair.content):
        sharing = list(same_content)
        for start in range(0, len(sharing), PAIRS_AT_ONCE):
            group = sharing[start : start + PAIRS_AT_ONCE]
            yield from ((group, chunk) for chunk in range(len(group[0].chunks)))
