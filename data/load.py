"""From what a user names to a Dataset."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scumble.data.dataset import UNLABELLED, Dataset, Domain
from scumble.data.options import DataOptions
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import as_hashes, digest, seeded_numbers

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}


def find_images(paths: Sequence[str | Path]) -> list[str]:
    found = []
    for path in map(Path, paths):
        if not path.exists():
            raise ScumbleError(f"{path} does not exist. Check the path.")
        below = path.rglob("*") if path.is_dir() else [path]
        found += [str(file) for file in below if file.suffix.lower() in SUFFIXES]
    return sorted(found)


def _domain(name: str, root: Path, files: list[str], labels: list[int], seed: int) -> Domain:
    hashes = as_hashes(digest(Path(file).read_bytes()) for file in files)
    paths = [os.path.relpath(file, root) for file in files]
    numbers, val = np.array(labels), np.zeros(len(files), bool)
    official = root.parent / "splits" / f"{name}_crossval_kfold.txt"
    if official.exists():
        listed = {line.rsplit(" ", 1)[0] for line in official.read_text().splitlines()}
        val = np.array([path in listed for path in paths])
    else:
        for label in set(labels) - {UNLABELLED}:
            rows = np.flatnonzero(numbers == label)
            rows = rows[np.argsort(seeded_numbers(hashes[rows], seed, "split"))]
            val[rows[: min(len(rows) - 1, max(1, round(len(rows) / 10)))]] = True
    return Domain(name, paths, files, hashes, numbers, ~val, val, val | ~val, "all images")


def load_dataset(source: str | Path, options: DataOptions, cache: Path) -> Dataset:
    root = Path(source)
    if not root.exists():
        root = Path(os.environ.get("SCUMBLE_DATA", "datasets"), source)
    root = root.absolute()
    name = root.name
    if (root / "kfold").is_dir():
        root /= "kfold"
    files = find_images([root])
    classes = sorted({Path(file).parent.name for file in files})
    domains = []
    for domain in sorted({Path(file).parent.parent.name for file in files}):
        own = [file for file in files if Path(file).parent.parent.name == domain]
        labels = [classes.index(Path(file).parent.name) for file in own]
        domains.append(_domain(domain, root, own, labels, options.split_seed))
    return Dataset(name, classes, domains, [], [])


def load_images(source: str | Path, cache: Path) -> Dataset:
    root = Path(source).absolute()
    files = find_images([root])
    domain = _domain(root.name, root, files, [UNLABELLED] * len(files), 0)
    return Dataset(root.name, [], [domain], [], [])
