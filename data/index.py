"""Hashing and checking every image once, and remembering the outcome until its file changes."""

import io
import json
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np

from scumble.data.progress import progress
from scumble.manifests.cache import Cache
from scumble.manifests.files import publish
from scumble.manifests.hashes import (
    HASH_DTYPE,
    HASH_LENGTH,
    Hashes,
    Mask,
    as_hashes,
    digest,
    digest_json,
    positions,
)

VERSION = 3  # Raise it when the layout changes, or the decoder's idea of what is readable.
UNKNOWN, UNREADABLE = b"", b"-"
SECONDS_ALONE = 0.5
SECONDS_WORTH_WORKERS = 3.0
SECONDS_PER_BATCH = 0.25
SECONDS_BETWEEN_SAVES = 60.0

Outcome = tuple[bytes, bool, str]
"""A hash and whether the image is faint, or else UNREADABLE or UNKNOWN and the reason."""


def _remember(path: Path, body: bytes) -> None:
    with suppress(OSError):  # With a read-only cache, the next start is just as slow.
        publish(path, digest(body).encode() + body)


def _recall(path: Path) -> bytes:
    """What `_remember` wrote, or nothing if it is missing or damaged."""
    with suppress(OSError), path.open("rb") as file:
        checksum, body = file.read(HASH_LENGTH), file.read()
        if digest(body).encode() == checksum:
            return body
    return b""


def remembered(cache: Cache, inputs: list[object], work_out: Callable[[], bytes]) -> bytes:
    """An answer that depends on nothing but `inputs`, worked out only if the cache lacks it."""
    path = cache.folder("index") / f"{digest_json(inputs)}.index"
    if not (answer := _recall(path)):
        _remember(path, answer := work_out())
    return answer


@dataclass
class _Index:
    fingerprint: str
    """Of all locations and stamps together: if it holds, no row need be looked up."""
    keys: Hashes
    """Of each location with its stamp."""
    hashes: Hashes
    faint: Mask
    reasons: dict[str, str]
    """By key."""

    @classmethod
    def read(cls, path: Path) -> Self:
        with suppress(ValueError, TypeError):
            if body := _recall(path):
                header = io.BytesIO(body).readline()
                fingerprint, faint_rows, reasons = json.loads(header)
                keys, hashes = np.frombuffer(body, HASH_DTYPE, offset=len(header)).reshape(2, -1)
                faint = np.zeros(len(keys), bool)
                faint[faint_rows] = True
                return cls(fingerprint, keys, hashes.copy(), faint, dict(reasons))
        return cls("", as_hashes([]), as_hashes([]), np.zeros(0, bool), {})

    def write(self, path: Path) -> None:
        faint_rows = np.flatnonzero(self.faint).tolist()
        header = json.dumps([self.fingerprint, faint_rows, self.reasons]).encode() + b"\n"
        _remember(path, b"".join((header, self.keys.tobytes(), self.hashes.tobytes())))

    def carried_over(self, fingerprint: str, locations: list[str], stamps: list[int]) -> Self:
        """The index of these files, with all that this one knows of them."""
        pairs = zip(stamps, locations, strict=True)
        keys = as_hashes(digest(_encode(f"{stamp} {location}")) for stamp, location in pairs)
        order = np.argsort(self.keys)
        at = positions(keys, self.keys[order])
        hashes = np.append(self.hashes[order], UNKNOWN)[at]
        faint = np.append(self.faint[order], False)[at]
        failed = (key.decode() for key in keys[hashes == UNREADABLE])
        reasons = {key: self.reasons[key] for key in failed}
        return type(self)(fingerprint, keys, hashes, faint, reasons)


def index_images(
    source: Path, locations: list[str], stamps: list[int], cache: Path
) -> tuple[Hashes, Mask, dict[int, str]]:
    """Each image's content hash, whether it is faint, and the reason for each row without one."""
    path = cache / "index" / f"{digest(_encode(f'{VERSION} {source}'))}.index"
    fingerprint = digest(_encode("\0".join(locations))) + digest(array("q", stamps).tobytes())
    index = _Index.read(path)
    unsaved = index.fingerprint != fingerprint
    if unsaved:
        index = index.carried_over(fingerprint, locations, stamps)
    rows = np.flatnonzero(index.hashes == UNKNOWN).tolist()
    saved_at = time.monotonic()
    try:
        with progress("Checking images", len(rows)) as advance:
            outcomes = _check_all([locations[row] for row in rows])
            for row, (found, faint, reason) in zip(rows, outcomes, strict=True):
                if reason:
                    index.reasons[index.keys[row].decode()] = reason
                index.faint[row], index.hashes[row] = faint, found
                unsaved |= found != UNKNOWN
                advance(1)
                if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                    index.write(path)
                    saved_at = time.monotonic()
    finally:
        if unsaved:
            index.write(path)
    failed = np.flatnonzero((index.hashes == UNKNOWN) | (index.hashes == UNREADABLE)).tolist()
    reasons = {row: index.reasons[index.keys[row].decode()] for row in failed}
    return index.hashes, index.faint, reasons


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # File names need not be valid Unicode.


def _check(locations: list[str]) -> list[Outcome]:
    from scumble.data.decode import UnreadableImage, hash_and_check

    outcomes = []
    for location in locations:
        try:
            found, faint = hash_and_check(location)
            outcomes.append((found.encode(), faint, ""))
        except UnreadableImage as error:
            outcomes.append((UNREADABLE if error.lasting else UNKNOWN, False, error.reason))
    return outcomes


def _check_all(locations: list[str]) -> Iterator[Outcome]:
    """Begin alone, and start workers only if the pace shows that they would pay."""
    if not locations:
        return
    yield from _check(locations[:1])  # Not timed, since it imports the decoder.
    start = time.monotonic()
    for done in range(1, len(locations)):
        yield from _check(locations[done : done + 1])
        elapsed, left = time.monotonic() - start, len(locations) - done - 1
        if elapsed >= SECONDS_ALONE and elapsed / done * left > SECONDS_WORTH_WORKERS:
            batch = 1 + int(SECONDS_PER_BATCH * done / elapsed)
            yield from _check_in_workers(locations[done + 1 :], batch)
            return


def _check_in_workers(locations: list[str], batch: int) -> Iterator[Outcome]:
    import joblib

    tasks = map(joblib.delayed(_check), batched(locations, batch))
    for outcomes in joblib.Parallel(n_jobs=-1, return_as="generator")(tasks):
        yield from outcomes
