"""Faint images: 16-bit or float ones that use too little of their range to survive in 8 bits.

A file does not say whether it is dim or holds 12-bit data, and stretching each image alone would
erase differences of brightness between them. So only the user can stretch them.
"""

from collections.abc import Sequence

from scumble.data.names import some

FAINT_LEVELS = 32
"""Accuracy suffers with this many levels left, and not with twice as many."""


def faint_note(paths: Sequence[str], among: str) -> str:
    return (
        f"Faint 16-bit or float images in {among}: {some(paths)}. They keep at most "
        f"{FAINT_LEVELS} of 256 levels, as 12-bit data does. Stretch all images alike to the "
        "full range (for 12-bit data, multiply by 16), both to train and to predict."
    )
