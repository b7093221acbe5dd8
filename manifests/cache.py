"""The cache folder: finding, finishing and mending pairs. Nothing here takes a lock."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from scumble.manifests.errors import DamageError, ScumbleError
from scumble.manifests.files import TEMPORARY_SUFFIX, publish, sweep_leftovers
from scumble.manifests.manifest import MANIFEST_NAME, SHARD_NAME, Manifest
from scumble.manifests.pair import Pair

DAMAGED_SUFFIX = ".damaged"
SECTIONS = ("pairs", "styles", "originals", "index")
_problems: dict[Path, str] = {}
"""Why this process set each file aside, for the threads that then find it gone."""


def shards_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.h5") if SHARD_NAME.fullmatch(path.name))


def mark_damaged(shard: Path, problem: str) -> DamageError:
    """Set a shard aside, so that nothing reads it again and the next `stylize` replaces it."""
    _problems[shard] = problem
    with suppress(OSError):
        shard.rename(f"{shard}{DAMAGED_SUFFIX}")
    return DamageError(shard, problem)


def open_stored(path: Path) -> int:
    """Open a file of the cache for reading. A link could lead outside, so it counts as damage."""
    try:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        problem = os.path.lexists(f"{path}{DAMAGED_SUFFIX}") and _problems.get(path)
        raise DamageError(path, problem or "is missing, or was set aside as damaged") from None
    except OSError:
        if path.is_symlink():
            raise mark_damaged(path, "is a link") from None
        raise


def verify_shard(path: Path) -> None:
    with open(open_stored(path), "rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if not checksum.startswith(path.stem.partition("-")[2]):
        raise mark_damaged(path, "fails its checksum")


class Cache:
    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root or os.environ.get("SCUMBLE_CACHE") or "cache").expanduser().resolve()
        if self.root.is_file():
            raise ScumbleError(f"The cache {self.root} is a file. Give --cache a folder.")

    def folder(self, *parts: str) -> Path:
        folder = self.root.joinpath(*parts)
        if not folder.resolve().is_relative_to(self.root):
            raise ScumbleError(
                f"{folder} leads outside the cache through a link. Delete the link; to keep a "
                "cache elsewhere, set --cache or SCUMBLE_CACHE."
            )
        return folder

    def folders(self, section: str) -> list[Path]:
        return sorted(
            p for p in self.folder(section).glob("*") if p.is_dir() and not p.is_symlink()
        )

    def manifest(self, key: str) -> Manifest | None:
        path = self.folder("pairs", key) / MANIFEST_NAME
        if not os.path.lexists(path):
            return None
        with open(open_stored(path), "rb") as file:
            return Manifest.parse(file.read(), path)

    def shards(self, key: str) -> list[Path] | None:
        """A finished pair's shards, None if it is unfinished, or DamageError. Reads no shard."""
        manifest, folder = self.manifest(key), self.folder("pairs", key)
        if manifest is None:
            return None
        for name, size in manifest.shards.items():
            with open(open_stored(folder / name), "rb") as file:
                if os.fstat(file.fileno()).st_size != size:
                    raise mark_damaged(folder / name, "has the wrong length")
        return [folder / name for name in manifest.shards]

    def is_finished(self, pair: Pair) -> bool:
        try:
            return self.shards(pair.key) is not None
        except DamageError:
            return False

    def has_sound_chunk(self, pair: Pair, chunk: int) -> bool:
        """Whether an earlier command left this shard of an unfinished pair, and it is whole."""
        for path in self.folder("pairs", pair.key).glob(f"{chunk:05d}-*.h5"):
            with suppress(DamageError):
                verify_shard(path)
                return True
        return False

    def finish(self, pair: Pair, dataset: str, options: dict[str, Any]) -> bool:
        """Publish the pair's manifest if all its shards are there, and say whether they are."""
        folder = self.folder("pairs", pair.key)
        if not self.is_finished(pair):
            by_chunk = {int(path.name.partition("-")[0]): path for path in shards_in(folder)}
            try:
                chosen = [by_chunk[chunk] for chunk in range(len(pair.chunks))]
                shards = {path.name: path.stat().st_size for path in chosen}
            except (KeyError, FileNotFoundError):
                return self.is_finished(pair)
            manifest = Manifest(
                key=pair.key,
                images=pair.renders,
                shards=shards,
                dataset=dataset,
                content=pair.content.name,
                style=pair.style.name,
                options=options,
            )
            path = folder / MANIFEST_NAME
            mending = os.path.lexists(path) and not self.is_finished(pair)
            publish(path, manifest.to_bytes(), replace=mending)
        with suppress(OSError, DamageError):
            # Racing commands on different devices leave two versions of a shard.
            present, listed = shards_in(folder), self.shards(pair.key)
            for path in set(present) - set(listed or present):
                path.unlink()
        return self.is_finished(pair)

    def sweep(self) -> None:
        for section in SECTIONS:
            sweep_leftovers(self.folder(section), (TEMPORARY_SUFFIX, DAMAGED_SUFFIX))
