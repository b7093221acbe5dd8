"""Building a cue-conflict set from content images and class textures."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from scumble.data.decode import decode
from scumble.data.devices import to_pixels, to_unit, upload
from scumble.data.locator import Locator, decode_all
from scumble.data.progress import progress, say
from scumble.data.sheet import Tile, write_sheet
from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import file_name, publish
from scumble.manifests.hashes import Hashes, digest
from scumble.pipeline.claim import claim_folder
from scumble.pipeline.conflict_options import ConflictConfig
from scumble.pipeline.gatys import transfer
from scumble.pipeline.pairing import shuffled
from scumble.pipeline.renderer import BATCH_VALUES
from scumble.pipeline.weights import load_stylizer

SHOWN = 12
Pools = Mapping[str, Hashes]
"""The images to choose from, by class."""


@dataclass(frozen=True)
class Conflict:
    path: str
    shape: str
    texture: str


@dataclass(frozen=True, eq=False)
class Blueprint:
    conflicts: list[Conflict]
    sources: Hashes
    """(images, 2): the content and the texture of each."""
    locator: Locator
    config: ConflictConfig
    size: int

    def build(self, folder: Path, device: torch.device) -> int:
        """Paint the images that `folder` lacks, and count them."""
        images = [
            asdict(conflict) | {"made_from": self.locator.paths(pair)}
            for conflict, pair in zip(self.conflicts, self.sources, strict=True)
        ]
        record = asdict(self.config) | {"size": self.size, "images": images}
        record["contents"] = digest(self.sources.tobytes())
        fix = (
            "Give --conflicts a new folder, or leave out --content and --textures to read this one."
        )
        claim_folder(folder, record, fix)

        lacking = [at for at, c in enumerate(self.conflicts) if not (folder / c.path).exists()]
        network = load_stylizer("base").to(device)
        # A quarter of a render's batch, since every layer is kept for the gradient in float32.
        batch_size = max(1, BATCH_VALUES[device.type] // (4 * network.widths[0] * self.size**2))
        with progress("Painting conflicts", len(lacking)) as advance:
            for batch in batched(lacking, batch_size):
                contents, textures = (
                    to_unit(upload(decode_all(self.locator.originals(side), self.size), device))
                    for side in self.sources[list(batch)].T
                )
                painted = transfer(
                    network, contents, textures, self.config.iterations, self.config.texture_weight
                )
                for at, pixels in zip(batch, to_pixels(painted).cpu().numpy(), strict=True):
                    content = io.BytesIO()
                    Image.fromarray(pixels).save(content, "PNG")
                    publish(folder / self.conflicts[at].path, content.getvalue(), replace=False)
                advance(len(batch))
        return len(lacking)

    def draw(self, folder: Path, out: Path) -> None:
        groups = []
        for conflict, pair in zip(self.conflicts[:SHOWN], self.sources, strict=False):
            content, texture = decode_all(self.locator.originals(pair), self.size)
            groups.append(
                [
                    Tile(content, "shape", conflict.shape),
                    Tile(texture, "texture", conflict.texture),
                    Tile(decode(str(folder / conflict.path), self.size), "conflict"),
                ]
            )
        write_sheet(out, f"Cue conflicts: {len(groups)} of {len(self.conflicts):,}", groups, 3)


def pair_cues(
    contents: Pools, textures: Pools, config: ConflictConfig
) -> tuple[list[Conflict], Hashes]:
    """Every class is the shape as often as it is the texture, or its bias would be skewed."""
    classes = [name for name in contents if len(contents[name]) and len(textures[name])]
    lacks = "; ".join(
        f"no {kind} of {', '.join(names)}"
        for kind, pools in (("content image", contents), ("texture", textures))
        if (names := [name for name, pool in pools.items() if not len(pool)])
    )
    if len(classes) < 2:
        raise ScumbleError(
            "A conflict needs two classes with a content image and a texture that every model "
            f"gets right, but there is {lacks or 'only one class'}. Check the names of the class "
            "folders, add images, or compare fewer or better models."
        )
    if lacks:
        say(f"Left out, since there is none that every model gets right: {lacks}.")
    scarcest = min(classes, key=lambda name: len(contents[name]))
    count = min(config.per_class, len(contents[scarcest]))
    if count < config.per_class:
        say(f"Each class gets {count}, the number of usable content images of {scarcest}.")

    shapes, looks = (
        [shuffled(pools[name], config.seed, "conflict") for name in classes]
        for pools in (contents, textures)
    )
    stems, conflicts, sources = _stems(classes), [], []
    for turn in range(count):
        for shape, name in enumerate(classes):
            texture = (shape + 1 + turn % (len(classes) - 1)) % len(classes)
            look = turn % len(looks[texture])
            file = f"{_numbered(stems[shape], turn)}-{_numbered(stems[texture], look)}.png"
            conflicts.append(Conflict(f"{stems[shape]}/{file}", name, classes[texture]))
            sources.append((shapes[shape][turn], looks[texture][look]))
    return conflicts, np.array(sources)


def _stems(classes: Sequence[str]) -> list[str]:
    """A file name for each class, which is not hidden and not another's."""
    stems = [file_name(name.lstrip("."), 100) for name in classes]
    uses = Counter(stem.casefold() for stem in stems)
    return [f"{stem}~{at}" if uses[stem.casefold()] > 1 else stem for at, stem in enumerate(stems)]


def _numbered(stem: str, index: int) -> str:
    return f"{stem}{'_' * stem[-1].isdigit()}{index + 1}"
