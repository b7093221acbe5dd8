"""Previews of either method."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scumble.data.options import flag_for
from scumble.manifests.errors import ScumbleError
from scumble.trainer.dream_options import DreamView


def preview(
    dataset: str | Path,
    out: str | Path = "preview.png",
    *,
    dream: str | Path | Sequence[str | Path] = (),
    **options: Any,
) -> dict[str, Any]:
    """Draw a sheet of stylized copies, or of the dreams of the runs or backbones in `dream`.

    The options are those of `scumble preview`, with underscores, and so is the result.
    """
    if dream:
        from scumble.trainer.dream_preview import preview_dreams

        models = [dream] if isinstance(dream, str | Path) else dream
        return preview_dreams(dataset, out, models, **options)
    for name in sorted(options.keys() & DreamView.specs().keys()):
        raise ScumbleError(f"{flag_for(name)} is for dreams. Add --dream RUN, or leave it out.")
    from scumble.pipeline.preview import preview as preview_copies

    return preview_copies(dataset, out, **options)
