"""Bytes computed once per image and kept for every dataset: style statistics, resized originals."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from scumble.data.shards import Rows, read_index
from scumble.manifests.cache import shards_in
from scumble.manifests.errors import DamageError
from scumble.manifests.hashes import Hashes, as_hashes, distinct, positions


class Memo:
    """The rows of the shards in some folders, found by content hash. It grows by whole shards."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        parts, hashes = [], [as_hashes([])]
        for path in (path for folder in folders for path in shards_in(folder)):
            with suppress(DamageError):  # Its rows count as missing, so they are computed again.
                index = read_index(path)
                parts.append(Rows.of_shard(path, index))
                hashes.append(index["content"].copy())
        joined = np.concatenate(hashes)
        self._order = np.argsort(joined, kind="stable")
        self._hashes, self._rows = joined[self._order], Rows.join(parts)

    def missing(self, wanted: Hashes) -> Hashes:
        return distinct(wanted[positions(wanted, self._hashes) < 0])

    def rows(self, wanted: Hashes) -> Rows:
        at = positions(wanted, self._hashes)
        if (at < 0).any():
            raise DamageError(self._folders[0], "lost a shard while this command ran")
        return self._rows.take(self._order[at])
