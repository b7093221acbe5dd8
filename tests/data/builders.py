"""Small generated datasets in each form that the readers know."""

import hashlib
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from scumble.data.dataset import Dataset
from scumble.data.load import load_dataset
from scumble.data.options import DataOptions

PACS_DOMAINS = ["art_painting", "cartoon", "photo", "sketch"]
PACS_CLASSES = ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"]


def pixels(seed: str) -> np.ndarray:
    noise = hashlib.shake_128(seed.encode(errors="surrogatepass")).digest(8 * 8 * 3)
    return np.frombuffer(noise, np.uint8).reshape(8, 8, 3)


def encoded(image: Image.Image, format: str = "PNG", **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def picture(seed: str, format: str = "PNG") -> bytes:
    return encoded(Image.fromarray(pixels(seed)), format)


def write(path: Path, content: bytes | str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def tree(root: Path, paths: Iterable[str]) -> Path:
    """A distinct picture at each path, in the format of its suffix."""
    for path in paths:
        write(root / path, picture(path, Image.registered_extensions()[Path(path).suffix.lower()]))
    return root


def grid(*levels: Sequence[str], count: int = 2) -> list[str]:
    """`count` image paths for every combination of one name from each level."""
    folders = [""]
    for level in levels:
        folders = [f"{folder}{name}/" for folder in folders for name in level]
    return [f"{folder}{number}.png" for folder in folders for number in range(count)]


def parquet(
    path: Path, rows: Sequence[Mapping[str, Any]], names: Mapping[str, list[str]] | None = None
) -> Path:
    import pyarrow
    import pyarrow.parquet

    features = {
        key: {"names": value, "_type": "ClassLabel"} for key, value in (names or {}).items()
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pyarrow.Table.from_pylist(list(rows)).replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, path, row_group_size=5)
    return path


def pacs_parquet(path: Path) -> Path:
    rows = []
    for name in grid(PACS_DOMAINS, PACS_CLASSES):
        domain, label, file = name.split("/")
        image = {"bytes": picture(name), "path": file}
        rows.append({"image": image, "domain": domain, "label": PACS_CLASSES.index(label)})
    return parquet(path, rows, {"label": PACS_CLASSES})


def load(source: Path, **options: Any) -> Dataset:
    return load_dataset(source, DataOptions(**options), source.parent / ".cache")


def labelled(dataset: Dataset) -> dict[str, tuple[str, str | None]]:
    """The domain and class of every path."""
    return {
        path: (domain.name, dataset.classes[label] if label >= 0 else None)
        for domain in dataset.domains
        for path, label in zip(domain.paths, domain.labels, strict=True)
    }


def by_folders(paths: Iterable[str]) -> dict[str, tuple[str, str | None]]:
    return {path: (path.split("/")[0], path.split("/")[-2]) for path in paths}


def counts(dataset: Dataset) -> dict[str, tuple[int, int, int, int]]:
    """All, training, validation and scored images of every domain."""
    return {d.name: (len(d), d.train.sum(), d.val.sum(), d.scored.sum()) for d in dataset.domains}
