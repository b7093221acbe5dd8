"""Finding images that also occur in a dataset, perhaps resized, mirrored or scanned anew."""

import json
from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scumble.data.dataset import Domain
from scumble.data.decode import decode
from scumble.data.index import remembered
from scumble.data.progress import progress
from scumble.data.threads import map_ahead
from scumble.manifests.cache import Cache
from scumble.manifests.hashes import Indices, digest, positions

VERSION = 1  # Raise it when a change here would find other duplicates.
SIDE, BATCH = 20, 128
LEAST_LIKENESS, SURE_LIKENESS = 0.45, 0.95
RIVALS, LEAD = 5, 0.2
"""Faces or X-rays all look alike, so a match that is not sure must lead the fifth best by this."""

Details = NDArray[np.float32]


def find_duplicates(ours: Domain, others: Sequence[Domain], cache: Cache) -> dict[int, str]:
    """The positions of our images that `others` have too, each with its path there."""

    def search() -> bytes:
        twins = _twins(ours, others).tolist()
        return json.dumps([(at, twin) for at, twin in enumerate(twins) if twin >= 0]).encode()

    contents = [digest(domain.hashes.tobytes()) for domain in (ours, *others)]
    record = remembered(cache, [VERSION, *contents], search)
    paths = [path for domain in others for path in domain.paths]
    return {at: paths[twin] for at, twin in json.loads(record)}


def _twins(ours: Domain, others: Sequence[Domain]) -> Indices:
    """For each of our images, its position among all the others, or -1."""
    hashes = np.concatenate([domain.hashes for domain in others])
    order = np.argsort(hashes)
    equal = np.append(order, -1)[positions(ours.hashes, hashes[order])]
    # A blank image has no detail, so it is found only by its hash.
    return np.where(equal >= 0, equal, _lookalikes(ours, others))


def _lookalikes(ours: Domain, others: Sequence[Domain]) -> Indices:
    own = np.concatenate([*_details(ours)]).reshape(len(ours), -1)
    best, nearest, done = np.zeros((len(own), RIVALS), np.float32), np.full(len(own), -1), 0
    for batch in (batch for domain in others for batch in _details(domain)):
        plain, mirrored = (own @ b.reshape(len(b), -1).T for b in (batch, batch[:, :, ::-1]))
        likeness = np.maximum(plain, mirrored)
        closest = likeness.max(axis=1)
        leading, rising = closest > best[:, -1], closest > best[:, 0]
        nearest[leading] = done + likeness[leading].argmax(axis=1)
        best[rising] = np.sort(np.hstack([best[rising], likeness[rising]]))[:, -RIVALS:]
        done += len(batch)
    needed = (best[:, 0] + LEAD).clip(LEAST_LIKENESS, SURE_LIKENESS)
    return np.where(best[:, -1] >= needed, nearest, -1)


def _details(domain: Domain) -> Iterator[Details]:
    """Where each thumbnail is lighter or darker than its surroundings, at a length of 1 or less."""

    def read(locations: Sequence[str]) -> Details:
        grey = np.stack([decode(location, SIDE) for location in locations]).mean(3, np.float32)
        grey = grey[:, 1:-1, 1:-1]  # Scans differ most at their borders.
        around = sliding_window_view(grey, (3, 3), axis=(1, 2)).mean((3, 4))
        detail = np.tanh((grey[:, 1:-1, 1:-1] - around) / 2)  # Strong edges count like faint ones.
        for axis in (1, 2):  # Frames and horizons are no evidence.
            detail -= detail.mean(axis, keepdims=True)
        return np.asarray(detail / np.linalg.norm(detail, axis=(1, 2), keepdims=True).clip(min=2))

    with progress(f"Comparing {domain.name}", len(domain)) as advance:
        for batch in map_ahead(read, batched(domain.locations, BATCH)):
            advance(len(batch))
            yield batch
