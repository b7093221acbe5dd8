"""Faint images: 16-bit or float ones that use too little of their range to survive in 8 bits.

A file seldom says whether it is dim or holds 12-bit data, and stretching each image alone would
erase differences of brightness between them. So only the user can stretch them.
"""

import numpy as np

from scumble.data.dataset import Domain
from scumble.data.names import some
from scumble.manifests.hashes import Mask

FAINT_LEVELS = 32
"""Accuracy suffers with this many levels left, and not with twice as many."""


def faint_note(paths: list[str], among: str) -> str:
    return (
        f"Faint 16-bit or float images in {among}: {some(paths)}. They keep at most "
        f"{FAINT_LEVELS} of 256 levels. Stretch all that camera's images alike, to train and to "
        "predict: (x - low) * 65535 / (high - low), where 12-bit data has low 0 and high 4095."
    )


def judge_faint(domain: Domain, faint: Mask) -> tuple[list[str], list[str]]:
    """The notes and the faults of a domain. A few faint images may just be dim pictures."""
    if not faint.any():
        return [], []
    note = faint_note([domain.paths[row] for row in np.flatnonzero(faint)], domain.name)
    if all(2 * part.sum() <= len(part) for part in (faint, faint[domain.train])):
        return [note], []
    return [note], [
        f"{note} They are too many to train on. If they really are dim, save them with 8 bits; "
        "if you do not need them, move them out."
    ]
