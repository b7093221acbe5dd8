"""Atomic publication: a file is either absent or whole, wherever its writer is killed."""

import errno
import json
import os
import uuid
from contextlib import suppress
from pathlib import Path

from scumble.manifests.errors import ScumbleError

TEMPORARY_SUFFIX = ".scumble-tmp"
OUTPUT_MARKER = ".scumble-output"
ATTEMPTS = 5


def publish(path: Path, content: bytes, *, replace: bool = True) -> None:
    """Write `content` to `path`. Without `replace`, the first writer wins."""
    for _ in range(ATTEMPTS):
        temporary = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if replace:
                temporary.replace(path)
            else:
                _claim(temporary, path)
            return
        except OSError as error:
            # Another command may sweep the folder at any time. Across NFS clients that is ESTALE.
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                raise
        finally:
            with suppress(OSError):
                temporary.unlink()
    raise ScumbleError(
        f"Cannot write {path}: its folder keeps vanishing. Wait for whatever removes it to finish."
    )


def _claim(temporary: Path, path: Path) -> None:
    try:
        os.link(temporary, path)
    except OSError:
        if not path.exists():  # exFAT and many network mounts have no hard links.
            temporary.replace(path)


def publish_json(path: Path, document: object, *, replace: bool = True) -> None:
    publish(path, (json.dumps(document, indent=2) + "\n").encode(), replace=replace)


def mark_as_output(folder: Path) -> None:
    """Keep a folder of our pictures out of any dataset around it: some show a target's images."""
    publish(folder / OUTPUT_MARKER, b"")


def sweep_leftovers(folder: Path, suffixes: tuple[str, ...] = (TEMPORARY_SUFFIX,)) -> None:
    """Delete what killed writers left below `folder`. A live writer just writes again."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if name.endswith(suffixes):
                with suppress(OSError):
                    Path(parent, name).unlink()


def nearest_existing(path: Path) -> Path:
    """The path, or the folder in which writing to it would start."""
    return next(place for place in (path, *path.parents) if place.exists())


def file_name(name: str, limit: int = 200) -> str:
    """A user's name for something as one harmless part of a path, of at most `limit` bytes."""
    safe = name.replace("/", "_").replace("\\", "_").encode(errors="replace")[:limit]
    return safe.decode(errors="ignore") if name.strip(".") else "_"
