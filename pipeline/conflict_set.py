"""Reading a cue-conflict set: `dog1-elephant2.png` has a dog's shape and an elephant's texture."""

import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from scumble.data.dataset import Dataset, Skipped
from scumble.data.load import load_images
from scumble.data.progress import say
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import Indices
from scumble.pipeline.claim import RECORD_NAME, read_record

# An underscore parts the number from a class whose own name ends in a digit.
CUE = r"(.+?)(?:(?<=\d)_)?\d+"
FILE_STEM = re.compile(f"{CUE}-{CUE}")


@dataclass(frozen=True, eq=False)
class ConflictSet:
    dataset: Dataset
    """One domain of all the files. Its classes are those of both cues."""
    members: Indices
    """The images whose cues conflict."""
    shapes: Indices
    textures: Indices


def read_conflict_set(source: str | Path, cache: Path) -> ConflictSet:
    found = load_images(source, cache)
    [domain] = found.domains
    recorded, skipped = _recorded_cues(Path(source).expanduser()), list(found.skipped)
    if absent := recorded.keys() - set(domain.paths):
        say(f"{source} lacks {len(absent):,} of its images. The command that built it adds them.")

    members, cues, spellings = [], [], dict[str, str]()
    for at, path in enumerate(domain.paths):
        match = FILE_STEM.fullmatch(PurePosixPath(path).stem)
        names = recorded.get(path) or (match.groups() if match else ())
        keys = [spellings.setdefault(name.casefold(), name) for name in names]
        if not keys:
            skipped.append(Skipped(path, "its name is not like dog1-elephant2.png"))
        elif keys[0] != keys[1]:
            members.append(at)
            cues.append(keys)
    if not members:
        raise ScumbleError(
            f"No image in {source} is named for two different classes, as dog1-elephant2.png is. "
            "Check the path, or add --content and --textures to build a set in a new folder."
        )
    classes = sorted({name for pair in cues for name in pair}, key=str.casefold)
    labels = {name: at for at, name in enumerate(classes)}
    shapes, textures = np.array([[labels[name] for name in pair] for pair in cues]).T
    dataset = replace(found, classes=classes, skipped=skipped)
    return ConflictSet(dataset, np.array(members), shapes, textures)


def _recorded_cues(folder: Path) -> dict[str, tuple[str, ...]]:
    """A set that we built says its classes, since not every name survives as a file's."""
    try:
        images = read_record(folder).get("images", [])
        return {image["path"]: (str(image["shape"]), str(image["texture"])) for image in images}
    except (TypeError, KeyError):
        raise ScumbleError(
            f"{folder / RECORD_NAME} is damaged. Delete it, and the files' names are used."
        ) from None
