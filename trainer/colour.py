"""Whether the sources have any colour to speak of.

Without it, batch norm learns to magnify the filters that answer to colour, which were nearly
silent, and they then mislead the network on a colour image.
"""

from itertools import accumulate

import numpy as np

from scumble.data.decode import decode
from scumble.data.index import remembered
from scumble.data.threads import map_ahead
from scumble.manifests.cache import Cache
from scumble.manifests.hashes import leading_words
from scumble.trainer.sources import Sources

SAMPLE, SIDE = 1000, 32
LEAST_SHARE = 0.01
"""Fewer coloured images than this are strays, which most batches never see."""
FAINTEST_COLOUR = 8
"""Levels between a thumbnail's channels. Lossy formats leave a few in a grey picture."""


def are_grey(sources: Sources, cache: Cache) -> bool:
    inputs = [SAMPLE, SIDE, LEAST_SHARE, FAINTEST_COLOUR, sources.fingerprint]
    answer = remembered(cache, inputs, lambda: b"colour" if _have_colour(sources) else b"grey")
    return answer == b"grey"


def _have_colour(sources: Sources) -> bool:
    train = sources.train

    def is_coloured(at: int) -> bool:
        domain, member = sources.domains[train.domains[at]], train.members[at]
        pixels = decode(domain.locations[member], SIDE, bytes(domain.hashes[member]))
        return bool(np.ptp(pixels, axis=2).max() >= FAINTEST_COLOUR)

    # The lowest hashes are a random sample that no renaming changes.
    sample = np.argsort(leading_words(train.hashes))[:SAMPLE]
    counts = accumulate(map_ahead(is_coloured, sample))
    return any(count >= LEAST_SHARE * len(sample) for count in counts)
