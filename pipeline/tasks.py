"""The two passes of rendering, as tasks that any process with the cache and the images can run.

Decoding, the device, JPEG encoding and writing overlap, also across the ends of tasks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scumble.data.locator import Original, decode_all
from scumble.data.shards import Pixels, Rows, encode_jpeg, write_shard
from scumble.data.threads import map_ahead
from scumble.manifests.hashes import Hashes, as_hashes
from scumble.pipeline.renderer import Renderer

Advance = Callable[[int], None]
LEAST_IMAGES_A_STEP = 8
"""Handing fewer between threads costs more than it overlaps."""


@dataclass(frozen=True, eq=False)
class StyleTask:
    """Measure some styles, and add them to the folder of statistics."""

    originals: list[Original]
    folder: Path

    def __len__(self) -> int:
        return len(self.originals)


@dataclass(frozen=True, eq=False)
class RenderTask:
    """Render one shard each of several pairs that share their content images."""

    originals: list[Original]
    chunk: int
    strength: float
    folders: list[Path]
    styles: Hashes
    """(images, pairs, copies)"""
    stats: Rows
    """One row for each entry of `styles`."""

    def __len__(self) -> int:
        return self.styles.size


def _step(renderer: Renderer) -> int:
    return max(renderer.batch_size, LEAST_IMAGES_A_STEP * 224**2 // max(renderer.size, 224) ** 2)


def _hashes(originals: Sequence[Original]) -> Hashes:
    return as_hashes(expected.decode() for _, expected in originals)


def measure_styles(renderer: Renderer, tasks: Sequence[StyleTask], advance: Advance) -> None:
    step = _step(renderer)
    batches = (batch for task in tasks for batch in batched(task.originals, step))
    images = map_ahead(lambda batch: decode_all(batch, renderer.size), batches)
    measured = map_ahead(lambda wait: list(wait()), map(renderer.style_stats, images), ahead=2)
    rows = _counted(measured, advance)
    for task in tasks:
        blobs = [row.astype("<f4").tobytes() for row in islice(rows, len(task))]
        write_shard(task.folder, 0, blobs, _hashes(task.originals))


def render_shards(renderer: Renderer, tasks: Sequence[RenderTask], advance: Advance) -> None:
    def read(job: tuple[RenderTask, Sequence[int]]) -> tuple[Pixels, NDArray[np.float32], float]:
        task, images = job
        each = task.styles[0].size
        rows = range(images[0] * each, (images[-1] + 1) * each)
        stats = np.frombuffer(bytearray().join(map(task.stats.read, rows)), "<f4")
        pixels = decode_all([task.originals[at] for at in images], renderer.size)
        return pixels, stats.reshape(len(images), each, 2, -1), task.strength

    def compress(wait: Callable[[], Pixels]) -> list[bytes]:
        return [encode_jpeg(copy) for copies in wait() for copy in copies]

    def finished_shards() -> Iterator[tuple[Path, int, list[bytes], Hashes, Hashes]]:
        for task in tasks:
            blobs = np.array(list(islice(jpegs, len(task))), object).reshape(task.styles.shape)
            contents = _hashes(task.originals).repeat(task.styles.shape[2])
            for at, folder in enumerate(task.folders):
                styles = task.styles[:, at].ravel()
                yield folder, task.chunk, list(blobs[:, at].flat), contents, styles

    def steps() -> Iterator[tuple[RenderTask, Sequence[int]]]:
        for task in tasks:
            count = _step(renderer)
            if task.styles[0].size > 8:  # Many copies of few images, to bound the memory.
                count = max(1, count * 8 // task.styles[0].size)
            yield from ((task, images) for images in batched(range(len(task.originals)), count))

    started = (renderer.render(*inputs) for inputs in map_ahead(read, steps()))
    jpegs = _counted(map_ahead(compress, started), advance)
    for _ in map_ahead(lambda shard: write_shard(*shard), finished_shards(), ahead=4):
        pass


def _counted[T](batches: Iterator[Sequence[T]], advance: Advance) -> Iterator[T]:
    for batch in batches:
        advance(len(batch))
        yield from batch
