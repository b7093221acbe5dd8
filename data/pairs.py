"""From a dataset and options to pairs, and from a finished pair to its rows."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from scumble.data.dataset import Dataset, Domain, Skipped
from scumble.data.duplicates import find_duplicates
from scumble.data.load import load_dataset, load_images
from scumble.data.options import StylizeConfig, as_flags
from scumble.data.progress import say
from scumble.data.shards import Rows, read_index
from scumble.manifests.cache import Cache, mark_damaged
from scumble.manifests.errors import DamageError, ScumbleError
from scumble.manifests.gate import eligible_pairs
from scumble.manifests.hashes import Hashes, digest
from scumble.manifests.pair import Look, Pair, Side
from scumble.manifests.upkeep import list_pairs

SHIPPED_STYLIZERS = ("base", "small")
CLASSIC_FILES = ("vgg_normalised.pth", "decoder.pth")
LISTED_AT_MOST = 20


def stylizer_files(stylizer: str) -> list[Path]:
    if stylizer in SHIPPED_STYLIZERS:
        return [Path(str(files("scumble") / "weights" / f"adain-{stylizer}.safetensors"))]
    path = Path(stylizer).expanduser().resolve()
    paths = [path / name for name in CLASSIC_FILES] if path.is_dir() else [path]
    for path in paths:
        if not path.is_file():
            raise ScumbleError(
                f"There are no stylizer weights at {path}. Give --stylizer base, small, a "
                f".safetensors file, or a folder with {' and '.join(CLASSIC_FILES)}."
            )
    return paths


def stylizer_digest(stylizer: str) -> str:
    return digest(b"".join(path.read_bytes() for path in stylizer_files(stylizer)))


def tell(notes: Sequence[str], skipped: Sequence[Skipped]) -> None:
    lines = [*notes[:LISTED_AT_MOST]]
    lines += [f"Skipped {entry.path}: {entry.reason}" for entry in skipped[:LISTED_AT_MOST]]
    if unlisted := len(notes) + len(skipped) - len(lines):
        lines.append(f"...and {unlisted:,} more, which `scumble inspect` and --json list.")
    for line in lines:
        say(line)


@dataclass(frozen=True, eq=False)
class Job:
    """A dataset with the options that choose its copies: what both stages start from."""

    source: str | Path
    dataset: Dataset
    config: StylizeConfig
    cache: Cache
    _paintings: dict[str, tuple[Domain, list[Skipped]]] = field(default_factory=dict)
    """By folder, and shared with the jobs that `replace` makes of this one."""

    @classmethod
    def open(cls, source: str | Path, config: StylizeConfig, cache: Cache) -> "Job":
        dataset = load_dataset(source, config, cache.root)
        dataset.refuse_faults()
        tell(dataset.notes, dataset.skipped)
        return cls(source, dataset, config, cache)

    def mode(self, sources: Sequence[Domain]) -> str:
        if self.config.mode != "auto":
            return self.config.mode
        if self.config.paintings:
            return "painting"
        return "inter" if len(sources) > 1 else "intra"

    @property
    def paintings(self) -> tuple[Domain, list[Skipped]]:
        """The paintings, without any image of the dataset: it could be a target's, or validate."""
        folder = self.config.paintings
        assert folder
        if folder not in self._paintings:
            self._paintings[folder] = self._load_paintings(folder)
        return self._paintings[folder]

    def _load_paintings(self, folder: str) -> tuple[Domain, list[Skipped]]:
        found = load_images(folder, self.cache.root)
        found.refuse_faults()
        [domain] = found.domains
        twins = find_duplicates(domain, self.dataset.domains, self.cache)
        if len(twins) == len(domain):
            raise ScumbleError(
                f"Every image in {folder} is also in {self.dataset.name}, so its "
                "styles could leak into training. Use other paintings, or --mode inter or intra."
            )
        skipped = found.skipped + [
            Skipped(domain.paths[at], f"it looks like {twin} in the dataset, so it is no style")
            for at, twin in twins.items()
        ]
        tell([], skipped)
        outside = ~np.isin(np.arange(len(domain)), list(twins))
        return replace(domain, name="paintings", train=outside), skipped

    def pairs(
        self, sources: Sequence[Domain], style_sources: Sequence[str] | None = None
    ) -> list[Pair]:
        config, mode = self.config, self.mode(sources)
        if mode == "none":
            raise ScumbleError("Mode none has no copies. Use --mode inter, intra or painting.")
        weights = stylizer_digest(config.stylizer)
        look = Look(weights, config.size, config.strength, config.style_seed, config.copies)
        paintings = _side(self.paintings[0]) if mode == "painting" else None
        named = [self.dataset.domain(name).name for name in style_sources or ()]
        return eligible_pairs([_side(domain) for domain in sources], mode, look, paintings, named)

    def images(self, sources: Sequence[Domain]) -> list[Domain]:
        """Every domain that `pairs(sources)` draws on."""
        return [*sources, self.paintings[0]] if self.mode(sources) == "painting" else [*sources]

    def require(self, pairs: Sequence[Pair], sources: Sequence[Domain]) -> None:
        """Refuse pairs that are not rendered, with the command that renders them."""
        missing = [pair for pair in pairs if self.cache.shards(pair.key) is None]
        if not missing:
            return
        options = self.config.changed(StylizeConfig) | {"mode": self.mode(sources)}
        if self.cache.root != Cache().root:
            options["cache"] = self.cache.root
        mode = options.pop("mode")
        dataset, rest = shlex.quote(str(self.source)), as_flags(options)
        held = [
            f"\n  {row['dataset']}: {row['content']} styled as {row['style']} "
            f"{as_flags(row['options'])}"
            for row in list_pairs(self.cache)
            if row["state"] == "finished"
        ]
        raise ScumbleError(
            f"{len(missing)} of the {len(pairs)} pairs of stylized copies for these images and "
            f"options are missing, such as {missing[0]}.\n"
            f"The cache {self.cache.root} holds{':' if held else ' no copies.'}"
            f"{''.join(held[:LISTED_AT_MOST])}"
            f"\nRender them with:\n  scumble stylize {dataset} --mode {mode} {rest}".rstrip()
            + f"\nor, in the checkout:\n  make stylize DATASET={dataset} MODE={mode}"
            + (f" ARGS={shlex.quote(rest)}" if rest else "")
        )


def _side(domain: Domain) -> Side:
    return Side(domain.name, domain.contents, domain.style_pool)


def pair_shards(cache: Cache, pair: Pair) -> Iterator[tuple[Rows, Hashes]]:
    """Each shard of a finished pair, and the style of each of its rows.

    Taken together, row `i * copies + c` is copy `c` of `pair.content.contents[i]`.
    """
    shards = cache.shards(pair.key)
    if shards is None or len(shards) != len(pair.chunks):
        raise DamageError(cache.folder("pairs", pair.key), "has lost its manifest")
    for path, chunk in zip(shards, pair.chunks, strict=True):
        index = read_index(path)
        if index["content"].tobytes() != chunk.repeat(pair.look.copies).tobytes():
            raise mark_damaged(path, "holds other images than its name says")
        yield Rows.of_shard(path, index), index["style"]
