"""Training images at their training size, cached so that a large photo is decoded once."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from scumble.data.dataset import Domain
from scumble.data.decode import decode
from scumble.data.locator import Locator, Original
from scumble.data.memo import Memo
from scumble.data.progress import progress
from scumble.data.shards import Rows, encode_jpeg, write_shard
from scumble.data.threads import map_ahead
from scumble.manifests.cache import Cache
from scumble.manifests.files import nearest_existing
from scumble.manifests.hashes import Hashes, digest_json
from scumble.manifests.pair import CODEC, in_shards


def resized_originals(cache: Cache, domains: Sequence[Domain], wanted: Hashes, size: int) -> Rows:
    folders = [cache.folder("originals", digest_json([CODEC, size]))]
    memo = Memo(folders)
    missing = memo.missing(wanted)
    if not len(missing):
        return memo.rows(wanted)

    if not os.access(nearest_existing(folders[0]), os.W_OK):
        folders.append(_scratch_folder() / folders[0].name)

    def compress(originals: Sequence[Original]) -> list[bytes]:
        return [encode_jpeg(decode(location, size, expected)) for location, expected in originals]

    locator = Locator(domains)
    with progress("Resizing", len(missing)) as advance:
        for hashes in in_shards(missing, size):
            blobs = []
            for batch in map_ahead(compress, batched(locator.originals(hashes), 32)):
                blobs += batch
                advance(len(batch))
            write_shard(folders[-1], 0, blobs, hashes)
    return Memo(folders).rows(wanted)


def _scratch_folder() -> Path:
    """Stands in for a read-only cache until this process ends."""
    folder, owner = tempfile.mkdtemp(prefix="scumble-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not in a forked loader.
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)
