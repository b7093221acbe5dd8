"""Stylized copies for someone else's training loop."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from scumble.data.decode import decode
from scumble.data.pairs import Job
from scumble.data.shards import Pixels
from scumble.manifests.cache import Cache
from scumble.manifests.errors import ScumbleError
from scumble.trainer.recipe import CopyUse
from scumble.trainer.sampling import TrainingRows
from scumble.trainer.sources import Names, Sources, as_names, assign_roles

Transform = Callable[[Image.Image], Any]


class StylizedDataset(torch.utils.data.Dataset[tuple[Any, int]]):
    """The sources' training images, each replaced by a stylized copy with probability `p`.

    Name the `target`, the `sources`, or `sources="all"`. `options` are `p` and those of `stylize`,
    which must have rendered the copies. An item is `(image, label)`: `transform` of a Pillow image,
    or without one a float (3, size, size) tensor in 0 to 1. Every access draws afresh from torch's
    generator, which a DataLoader seeds anew for each worker and epoch.
    """

    def __init__(
        self,
        dataset: str | Path,
        *,
        target: Names = None,
        sources: Names = None,
        style_sources: Names = None,
        transform: Transform | None = None,
        val_transform: Transform | None = None,
        cache: str | Path | None = None,
        **options: Any,
    ) -> None:
        config = CopyUse.create(options)
        job = Job.open(dataset, config, Cache(cache))
        (domains, _), *others = assign_roles(job.dataset, target, sources)
        if others:
            raise ScumbleError(
                'Say which domains may be trained on: give target=, sources= or sources="all".'
            )
        pairs = []
        if config.p and config.mode != "none":
            pairs = job.pairs(domains, as_names(style_sources, job.dataset))
            job.require(pairs, domains)
        chosen = Sources(job.dataset, domains)
        self.p, self.transform, self.classes = config.p, transform, chosen.classes
        self.labels = chosen.train.labels
        self.validation = ValidationImages(chosen, config.size, val_transform)
        self._rows = TrainingRows(job.cache, chosen, pairs, config.size)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        index = range(len(self))[index]
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        [row] = self._rows.draw(np.array([index]), self.p, rng)
        return _as_item(self._rows.rows.image(row), self.transform), int(self.labels[index])


class ValidationImages(torch.utils.data.Dataset[tuple[Any, int]]):
    """The sources' validation images, none of which is trained on or lends a style."""

    def __init__(self, sources: Sources, size: int, transform: Transform | None) -> None:
        places = zip(sources.val.domains, sources.val.members, strict=True)
        self._locations = [sources.domains[owner].locations[member] for owner, member in places]
        self.labels, self.size, self.transform = sources.val.labels, size, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        pixels = decode(self._locations[index], self.size)
        return _as_item(pixels, self.transform), int(self.labels[index])


def _as_item(pixels: Pixels, transform: Transform | None) -> Any:
    if transform:
        return transform(Image.fromarray(pixels))
    return torch.from_numpy(pixels).permute(2, 0, 1) / 255
