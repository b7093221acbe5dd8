"""How a cue-conflict set is built."""

from dataclasses import dataclass

from scumble.data.options import MAX_SEED, Options, option


@dataclass(frozen=True, kw_only=True)
class ConflictConfig(Options):
    per_class: int = option(45, "Images of each shape, at most.", 1)
    size: int | None = option(None, "Pixels a side.  [default: the largest of the runs']", 16, 2048)
    iterations: int = option(200, "Steps of style transfer for each image.", 1)
    texture_weight: float = option(0.4, "Weight of the texture against the shape.", 0, 1e6)
    seed: int = option(0, "Seed of the choice of images and of the probes' folds.", 0, MAX_SEED)
