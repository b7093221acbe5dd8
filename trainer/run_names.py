"""Labels for runs that are shown side by side."""

import os
from collections.abc import Sequence
from pathlib import Path

from scumble.manifests.errors import ScumbleError
from scumble.trainer.run_folder import MODEL_NAME


def short_names(runs: Sequence[str | Path]) -> list[str]:
    """Each path without the beginning and the end that all share. A backbone keeps its name."""
    paths = {at: Path(os.path.abspath(run)) for at, run in enumerate(runs) if os.path.exists(run)}
    parts = {at: (p.parent if p.name == MODEL_NAME else p).parts for at, p in paths.items()}
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while len({p[end] for p in parts.values()}) == 1 and min(map(len, parts.values())) > 1:
            parts = {at: each[rest] for at, each in parts.items()}
    names = [str(Path(*parts.get(at, [run]))) for at, run in enumerate(runs)]
    if len(set(names)) < len(names):
        raise ScumbleError("The same model is named twice. Name each one once.")
    return names
