"""Finding an image's file from its content hash."""

from collections.abc import Sequence

import numpy as np

from scumble.data.dataset import Domain
from scumble.data.decode import decode
from scumble.data.shards import Pixels
from scumble.manifests.hashes import Hashes, positions

Original = tuple[str, bytes]
"""An image's location, and the hash that its bytes must still have."""


class Locator:
    def __init__(self, domains: Sequence[Domain]) -> None:
        hashes = np.concatenate([domain.hashes for domain in domains])
        self._order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._order]
        self._locations = [location for domain in domains for location in domain.locations]
        self._paths = [path for domain in domains for path in domain.paths]

    def _find(self, hashes: Hashes) -> list[int]:
        found: list[int] = self._order[positions(hashes, self._hashes)].tolist()
        return found

    def originals(self, hashes: Hashes) -> list[Original]:
        locations = (self._locations[at] for at in self._find(hashes))
        return list(zip(locations, hashes.tolist(), strict=True))

    def paths(self, hashes: Hashes) -> list[str]:
        return [self._paths[at] for at in self._find(hashes)]


def decode_all(originals: Sequence[Original], size: int) -> Pixels:
    return np.stack([decode(location, size, expected) for location, expected in originals])
