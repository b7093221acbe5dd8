"""An output folder belongs to one piece of work, so that it can go on there and harm nothing."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import mark_as_output, publish_json

RECORD_NAME = "scumble.json"


def read_record(folder: Path) -> dict[str, Any]:
    """What the folder was claimed for, or nothing."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return dict(json.loads((folder / RECORD_NAME).read_bytes()))
    return {}


def claim_folder(folder: Path, record: dict[str, Any], fix: str) -> None:
    """Take a new or empty folder, or one that was claimed for an equal `record`."""
    if not folder.is_file() and not any(folder.glob("[!.]*")):
        publish_json(folder / RECORD_NAME, record, replace=False)
    stored = read_record(folder)
    if stored.keys() != record.keys():
        raise ScumbleError(f"{folder} holds other files. {fix}")
    if differences := [name for name in record if stored[name] != record[name]]:
        raise ScumbleError(f"{folder} holds work that differs in: {', '.join(differences)}. {fix}")
    mark_as_output(folder)
