"""The images that a stylizer is fitted on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scumble.data.duplicates import find_duplicates
from scumble.data.load import load_dataset, load_images
from scumble.data.options import DataOptions
from scumble.data.originals import resized_originals
from scumble.data.pairs import tell
from scumble.data.progress import say
from scumble.data.shards import Pixels
from scumble.data.threads import map_ahead
from scumble.manifests.cache import Cache
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import digest, distinct
from scumble.pipeline.fit_options import FitConfig

WHOLE_OVER_CROP = 256 / 176
GREY_SHARE = HARSH_SHARE = 0.1


class FitImages:
    """Contents and styles, in that order, each without what the `exclude` datasets have."""

    def __init__(
        self,
        folders: Sequence[str | Path],
        exclude: Sequence[str | Path],
        config: FitConfig,
        cache: Cache,
    ) -> None:
        found = [load_images(folder, cache.root) for folder in folders]
        for images in found:
            images.refuse_faults()
        domains = [images.domains[0] for images in found]
        self.skipped = [entry for images in found for entry in images.skipped]
        tell([], self.skipped)
        banned = [d for s in exclude for d in load_dataset(s, DataOptions(), cache.root).domains]
        twins = [find_duplicates(domain, banned, cache) if banned else {} for domain in domains]

        self.excluded, self.hashes = [], []
        for folder, domain, dropped in zip(folders, domains, twins, strict=True):
            if len(dropped) == len(domain):
                raise ScumbleError(
                    f"Every image in {folder} is also in an excluded dataset. Use other images."
                )
            if banned:
                say(f"Excluded {len(dropped):,} of the {len(domain):,} images in {folder}.")
            self.excluded += [
                {"path": str(Path(folder, domain.paths[at])), "duplicate_of": twin}
                for at, twin in dropped.items()
            ]
            self.hashes.append(distinct(np.delete(domain.hashes, list(dropped))))
        self.digests = [digest(hashes.tobytes()) for hashes in self.hashes]
        self._config, side = config, round(config.crop * WHOLE_OVER_CROP)
        self._rows = [resized_originals(cache, domains, hashes, side) for hashes in self.hashes]

    def batches(self, steps: range) -> Iterator[Pixels]:
        """Crops (2, B, H, W, 3). They depend on the seed and step alone, so a fit can resume."""
        return map_ahead(self._batch, steps)

    def examples(self, count: int) -> Pixels:
        """The same whole images (2, count, H, W, 3) on every call."""
        return np.array(
            [[rows.image(at % len(rows)) for at in range(count)] for rows in self._rows]
        )

    def _batch(self, step: int) -> Pixels:
        rng, crop = np.random.default_rng([self._config.seed, step]), self._config.crop
        picks = [rng.integers(len(rows), size=self._config.batch_size) for rows in self._rows]
        return np.array(
            [
                [_varied(rows.image(at), crop, rng) for at in chosen.tolist()]
                for rows, chosen in zip(self._rows, picks, strict=True)
            ]
        )


def _varied(image: Pixels, crop: int, rng: np.random.Generator) -> Pixels:
    """A random crop. Some are grey or harsh, as sketches and cartoons are and photos are not."""
    top, left = rng.integers(len(image) - crop + 1, size=2)
    image = image[top : top + crop, left : left + crop]
    if rng.random() < GREY_SHARE:
        image = image.mean(2, keepdims=True).astype(np.uint8).repeat(3, 2)
    if rng.random() < HARSH_SHARE:
        image = ((image - image.mean()) * rng.uniform(2, 6) + 160).clip(0, 255).astype(np.uint8)
    return image
