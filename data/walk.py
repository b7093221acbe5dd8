"""The images and other files below a folder or inside a zip, without the clutter."""

import os
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from scumble.data.locations import zip_location
from scumble.manifests.errors import ScumbleError

IMAGE_SUFFIXES = (
    *(".jpg", ".png", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".heic", ".heif", ".jxl"),  # Not decoded, but better reported than overlooked.
)
CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"}
CLUTTER.add("System Volume Information")

Parts = tuple[str, ...]


@dataclass(eq=False)
class Folder:
    """The images directly in one folder, by name."""

    parts: Parts
    names: list[str] = field(default_factory=list)
    locations: list[str] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)

    def paths(self) -> list[str]:
        prefix = "".join(part + "/" for part in self.parts)
        return [prefix + name for name in self.names]


@dataclass
class Tree:
    name: str
    folders: list[Folder] = field(default_factory=list)
    """Those that hold images, in order."""
    others: dict[Parts, str] = field(default_factory=dict)
    """The location of every file that is no image."""
    notes: list[str] = field(default_factory=list)

    def files(self, *suffixes: str) -> dict[Parts, str]:
        return {at: file for at, file in self.others.items() if at[-1].lower().endswith(suffixes)}


def stamp(status: os.stat_result) -> int:
    """A number that changes when the file does. ctime sees an edit that put mtime back."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def safe_parts(path: str) -> Parts:
    """A path from any system, without the parts that could lead out of a folder."""
    parts = path.replace("\\", "/").replace("\0", "").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..") and part[1:] != ":")


def walk(root: Path) -> Tree:
    """Walk a folder, following links, or a zip file."""
    tree = Tree(root.name if root.is_dir() else root.stem)
    try:
        if root.is_dir():
            _walk_folder(str(root), (), frozenset(), tree)
        else:
            _walk_zip(str(root), tree)
    except OSError as error:
        raise ScumbleError(
            f"Cannot read {error.filename or root}: {error.strerror}. "
            "Check its permissions, or move it out of the dataset."
        ) from error
    return tree


def _is_clutter(name: str) -> bool:
    return name[0] == "." or name in CLUTTER


def _walk_folder(path: str, parts: Parts, above: frozenset[tuple[int, int]], tree: Tree) -> None:
    status = os.stat(path)
    identity = (status.st_dev, status.st_ino)
    if identity in above:  # A link back to a parent.
        return
    folder, subfolders = Folder(parts), []
    with os.scandir(path) as entries:
        ordered = sorted(entries, key=attrgetter("name"))
    for entry in ordered:
        name = entry.name
        if _is_clutter(name):
            continue
        is_image = name.lower().endswith(IMAGE_SUFFIXES)
        try:
            if entry.is_dir():
                subfolders.append(entry)
                continue
            version = stamp(entry.stat()) if is_image or entry.is_symlink() else 0
            if not entry.is_file():  # Opening a pipe would hang.
                continue
        except OSError:
            version = 0  # An image is kept, so that reading it gives the reason to skip it.
            if not is_image:
                tree.notes.append(f"{'/'.join((*parts, name))} is a broken link.")
                continue
        if is_image:
            folder.names.append(name)
            folder.locations.append(entry.path)
            folder.stamps.append(version)
        else:
            tree.others[*parts, name] = entry.path
    if folder.names:
        tree.folders.append(folder)
    for entry in subfolders:
        _walk_folder(entry.path, (*parts, entry.name), above | {identity}, tree)


def _walk_zip(path: str, tree: Tree) -> None:
    version = stamp(os.stat(path))
    try:
        with zipfile.ZipFile(path) as archive:
            members = {safe_parts(m.filename): m for m in archive.infolist() if not m.is_dir()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise ScumbleError(
            f"{path} is not a folder or a whole zip file. If it was cut off, download it again."
        ) from error
    contents = defaultdict(list)
    for parts, member in sorted(members.items()):
        if not parts or any(map(_is_clutter, parts)):
            continue
        if member.flag_bits & 1:
            raise ScumbleError(f"{path} has a password. Unzip it and name the folder.")
        if parts[-1].lower().endswith(IMAGE_SUFFIXES):
            contents[parts[:-1]].append((parts[-1], zip_location(path, member)))
        else:
            tree.others[parts] = zip_location(path, member)
    for parts, images in sorted(contents.items()):
        names, locations = map(list, zip(*images, strict=True))
        tree.folders.append(Folder(parts, names, locations, [version] * len(names)))
