"""Drawing images, their stylized copies and their dream partners."""

from collections.abc import Sequence

import numpy as np

from scumble.data.originals import resized_originals
from scumble.data.pairs import pair_shards
from scumble.data.shards import Rows
from scumble.manifests.cache import Cache
from scumble.manifests.hashes import Indices, Mask, leading_words, positions
from scumble.manifests.pair import Pair
from scumble.trainer.sources import Sources, Split


class TrainingRows:
    """Row i is training image i, and the rows after the originals are their copies."""

    def __init__(self, cache: Cache, sources: Sources, pairs: Sequence[Pair], size: int) -> None:
        train = sources.train
        self.originals = len(train)
        self._domains = train.domains
        self._copies = pairs[0].look.copies if pairs else 0
        self._first_copy = np.zeros(len(train), np.int64)
        self._strides = np.bincount(train.domains, minlength=len(sources.domains)) * self._copies
        # Each domain's pairs in proportion to their pools, so that every style is as likely.
        self._shares = np.ones((len(sources.domains), max(len(sources.domains), 1)))
        self._styled = np.zeros(len(sources.domains), bool)

        parts = [resized_originals(cache, sources.domains, train.hashes, size)]
        for at, domain in enumerate(sources.domains):
            own = [pair for pair in pairs if pair.content.name == domain.name]
            if not own:
                continue
            members = np.flatnonzero(train.domains == at)
            start = sum(map(len, parts))
            self._first_copy[members] = start + np.arange(len(members)) * self._copies
            firsts = positions(train.hashes[members], domain.contents) * self._copies
            wanted = (firsts[:, None] + np.arange(self._copies)).ravel()
            for pair in own:
                parts.append(Rows.join([rows for rows, _ in pair_shards(cache, pair)]).take(wanted))
            pools = np.cumsum([len(pair.style.pool) for pair in own])
            self._shares[at, : len(own)] = pools / pools[-1]
            self._styled[at] = True
        self.rows = Rows.join(parts)

    def draw(self, images: Indices, p: float, rng: np.random.Generator) -> Indices:
        """Each image's row or, with probability p, the row of one of its copies."""
        coin, pair_draw, copy_draw = rng.random((3, *images.shape))
        domains = self._domains[images]
        pair = (pair_draw[..., None] >= self._shares[domains]).sum(axis=-1)
        copy = (copy_draw * self._copies).astype(np.int64)
        rows = self._first_copy[images] + pair * self._strides[domains] + copy
        return np.where((coin < p) & self._styled[domains], rows, images)


class Batches:
    """The images of each step of an epoch.

    `coupled` puts images two by two within their class, so that each finds a dream partner in its
    own batch however many classes there are. `balanced` takes as many from every domain.
    """

    def __init__(
        self, train: Split, batch_size: int, steps: int | None, coupled: bool, balanced: bool
    ) -> None:
        self._labels, self._ids, self._coupled = train.labels, leading_words(train.hashes), coupled
        self._streams = [np.arange(len(train))]
        if balanced:
            self._streams = [np.flatnonzero(train.domains == d) for d in np.unique(train.domains)]
        self._share = max(min(batch_size, len(train)) // len(self._streams), 1)
        self.size = self._share * len(self._streams)
        self.steps = steps or len(train) // self.size

    def epoch(self, rng: np.random.Generator) -> Indices:
        """(steps, size). What does not fill a batch waits for another epoch's shuffle."""
        needed, columns = self.steps * self._share, []
        for members in self._streams:
            passes = [self._shuffled(members, rng) for _ in range(-(-needed // len(members)))]
            columns.append(np.concatenate(passes)[:needed].reshape(self.steps, self._share))
        return np.concatenate(columns, axis=1)

    def _shuffled(self, members: Indices, rng: np.random.Generator) -> Indices:
        order = rng.permutation(members)
        if not self._coupled:
            return order
        order = order[np.argsort(self._labels[order], kind="stable")]
        _, starts, counts = np.unique(self._labels[order], return_index=True, return_counts=True)
        odd = counts % 2 == 1  # Such a class couples its last image with its first.
        order = np.insert(order, (starts + counts)[odd], order[starts[odd]])
        return rng.permutation(order.reshape(-1, 2)).ravel()

    def partners(self, images: Indices) -> tuple[Indices, Mask]:
        """For each image, the place of another of its class, and whether the batch has one."""
        labels, ids = self._labels[images], self._ids[images]
        places = np.arange(len(images))
        eligible = (labels[:, None] == labels) & (ids[:, None] != ids)
        # The next one round the batch: the order is random, and each lends about once.
        distance = np.where(eligible, (places - places[:, None]) % len(images), len(images))
        return distance.argmin(axis=1), eligible.any(axis=1)
