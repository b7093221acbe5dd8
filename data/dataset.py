"""A dataset as every other part sees it, whatever form it had on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scumble.data.names import name_key
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import Hashes, Indices, Mask, distinct

UNLABELLED = -1


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True, eq=False)
class Domain:
    """The readable images of one domain, as parallel columns."""

    name: str
    paths: list[str]
    """How each image is named to users: relative to the dataset, with its suffix."""
    locations: list[str]
    """What `decode` takes to get each image, in any process and working directory."""
    hashes: Hashes
    labels: Indices
    """Positions in `Dataset.classes`, or UNLABELLED."""
    train: Mask
    val: Mask
    scored: Mask
    """The images that count when this domain is the target."""
    scored_part: str
    """`scored` in words, for results: "all images", say."""
    aliases: tuple[str, ...] = ()
    """What other forms of the same benchmark call it."""
    groups: Sequence[str] = ()
    """Each image's patient, burst or the like, if the dataset names any."""

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def contents(self) -> Hashes:
        return distinct(self.hashes)

    @cached_property
    def style_pool(self) -> Hashes:
        return distinct(self.hashes[self.train])

    def answers_to(self, name: str) -> bool:
        return name_key(name) in map(name_key, (self.name, *self.aliases))

    def class_counts(self, classes: int, part: Mask | None = None) -> Indices:
        labels = self.labels if part is None else self.labels[part]
        return np.bincount(labels[labels != UNLABELLED], minlength=classes)


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    """A benchmark's name if it is one, else the name of its folder or file."""
    classes: list[str]
    domains: list[Domain]
    skipped: list[Skipped]
    notes: list[str]
    """What a user should know: a missing class, an unusual count."""
    faults: list[str]
    """What must be fixed before anything learns from these images."""

    def refuse_faults(self) -> None:
        if self.faults:
            raise ScumbleError("\n".join(self.faults))

    def domain(self, name: str) -> Domain:
        exact = [domain for domain in self.domains if domain.name == name]
        found = exact or [domain for domain in self.domains if domain.answers_to(name)]
        if len(found) != 1:
            names = ", ".join(domain.name for domain in self.domains)
            raise ScumbleError(f"{self.name} has no domain {name!r}. Choose from: {names}.")
        return found[0]
