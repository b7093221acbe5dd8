"""A large tree of tiny images, and the bare walk that loading it is measured against."""

import os
import struct
from pathlib import Path

SIDE = 4
PIXEL_BYTES = SIDE * SIDE * 3
BMP_HEADER = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + PIXEL_BYTES, 54, 40, SIDE, SIDE, 1, 24)


def generate_tree(root: Path, images: int, domains: int = 6, classes: int = 345) -> None:
    """Write distinct images as DOMAIN/CLASS/NUMBER.bmp, spread evenly over the folders."""
    folders = [
        root / f"domain_{d}" / f"class_{c:03}" for d in range(domains) for c in range(classes)
    ]
    for first, folder in enumerate(folders[:images]):
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(first, images, len(folders)):
            with open(f"{folder}/{number:07}.bmp", "wb") as file:
                file.write(BMP_HEADER + number.to_bytes(4) * (PIXEL_BYTES // 4))


def stat_walk(root: Path) -> int:
    """Stat every file below `root`, and count them."""
    count = 0
    for parent, _, names in os.walk(root):
        for name in names:
            os.stat(f"{parent}/{name}")
        count += len(names)
    return count
