"""Finding images that also occur in a dataset, perhaps resized, recompressed or mirrored."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from scumble.data.dataset import Domain
from scumble.data.decode import decode
from scumble.data.progress import progress
from scumble.data.threads import in_batches, map_ahead
from scumble.manifests.hashes import positions

SIDE = 16
ALIKE = 0.95
"""The correlation of two thumbnails from which they count as one picture."""


def find_duplicates(ours: Sequence[Domain], others: Sequence[Domain]) -> list[dict[int, str]]:
    """For each of `ours`, the positions of images that `others` have too, and their paths."""
    thumbnails = [np.concatenate(list(_thumbnails(domain))) for domain in ours]
    found: list[dict[int, str]] = [{} for _ in ours]
    for other in others:
        done = 0
        for batch in _thumbnails(other):
            both_ways = np.concatenate([batch, batch[:, :, ::-1]]).reshape(-1, SIDE**2)
            for own, twins in zip(thumbnails, found, strict=True):
                likeness = own.reshape(-1, SIDE**2) @ both_ways.T
                for at in np.flatnonzero(likeness.max(1) >= ALIKE).tolist():
                    twins[at] = other.paths[done + likeness[at].argmax() % len(batch)]
            done += len(batch)
        # Equal files come last, so that they are the ones named. A blank image is found only here.
        order = np.argsort(other.hashes)
        for domain, twins in zip(ours, found, strict=True):
            places = positions(domain.hashes, other.hashes[order]).tolist()
            twins |= {
                at: other.paths[order[place]] for at, place in enumerate(places) if place >= 0
            }
    return found


def _thumbnails(domain: Domain) -> Iterator[NDArray[np.float32]]:
    """Batches (B, SIDE, SIDE) in grey, each with mean 0 and length 1."""

    def read(locations: Sequence[str]) -> NDArray[np.float32]:
        grey = np.stack([decode(location, SIDE) for location in locations]).mean(3, np.float32)
        grey -= grey.mean((1, 2), keepdims=True)
        grey /= np.linalg.norm(grey, axis=(1, 2), keepdims=True).clip(min=1)
        return np.asarray(grey)

    with progress(f"Comparing {domain.name}", len(domain)) as advance:
        for batch in map_ahead(read, in_batches(domain.locations, 128)):
            advance(len(batch))
            yield batch
