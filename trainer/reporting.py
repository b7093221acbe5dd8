"""Comparing finished runs. It reads only their folders, and imports no torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import publish
from scumble.trainer.comparison import compare
from scumble.trainer.report_page import as_html
from scumble.trainer.report_text import as_latex, as_markdown, as_spreadsheet
from scumble.trainer.results import read_scores

Paths = str | Path | Sequence[str | Path]


def report(paths: Paths = "runs", *, out: Paths = ()) -> dict[str, Any]:
    """Tables of the runs at or below `paths`, which are folders or copied result files.

    Each file in `out` gets them in the format of its suffix: .md, .tex, .csv or .html.
    """
    writers: dict[str, Callable[[dict[str, Any]], bytes]] = {
        ".md": as_markdown,
        ".tex": as_latex,
        ".csv": as_spreadsheet,
        ".html": lambda document: as_html(document, scores),
    }
    files = [Path(file).expanduser() for file in _several(out)]
    for file in files:
        if file.suffix.lower() not in writers or file.is_dir():
            raise ScumbleError(
                f"Cannot tell what to write to {file}. Give --out a file name that ends in "
                f"one of: {', '.join(writers)}."
            )
    scores, notes = read_scores(_several(paths))
    document = {"tables": compare(scores), "notes": notes, "written": [*map(str, files)]}
    for file in files:
        publish(file, writers[file.suffix.lower()](document))
    return document


def _several(paths: Paths) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths
