"""The unit of the cache: one content domain in the styles of one style domain."""

from dataclasses import asdict, dataclass
from functools import cached_property

from scumble.manifests.hashes import Hashes, digest, digest_json

CODEC = "jpeg-q95-444"
CACHE_FORMAT = 1


def rows_per_shard(size: int) -> int:
    """2,048, or fewer for large images, so that a shard can be built in memory."""
    return min(2048, 2048 * 256**2 // size**2)


def in_shards(images: Hashes, size: int, rows_each: int = 1) -> list[Hashes]:
    step = max(1, rows_per_shard(size) // rows_each)
    return [images[start : start + step] for start in range(0, len(images), step)]


@dataclass(frozen=True)
class Look:
    """The settings that decide a copy's pixels."""

    stylizer: str
    """Digest of the weights."""
    size: int
    strength: float
    style_seed: int
    copies: int


@dataclass(frozen=True, eq=False)
class Side:
    """A domain as the cache knows it. Both arrays are sorted and have no repeats."""

    name: str
    contents: Hashes
    pool: Hashes
    """The images that may lend their style."""

    @cached_property
    def contents_digest(self) -> str:
        return digest(self.contents.tobytes())

    @cached_property
    def pool_digest(self) -> str:
        return digest(self.pool.tobytes())


@dataclass(frozen=True, eq=False)
class Pair:
    content: Side
    style: Side
    look: Look

    def __str__(self) -> str:
        return f"{self.content.name} styled as {self.style.name}"

    @cached_property
    def key(self) -> str:
        images = {"contents": self.content.contents_digest, "pool": self.style.pool_digest}
        return digest_json({"format": CACHE_FORMAT, "codec": CODEC, **images, **asdict(self.look)})

    @property
    def renders(self) -> int:
        return len(self.content.contents) * self.look.copies

    @cached_property
    def chunks(self) -> list[Hashes]:
        """The content images of each shard. An image's copies are consecutive rows."""
        return in_shards(self.content.contents, self.look.size, self.look.copies)
