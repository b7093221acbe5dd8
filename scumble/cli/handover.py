"""How `make train` goes on from the last `make stylize`."""

import json
from pathlib import Path
from typing import Any

from scumble.data.options import StylizeConfig, as_flags
from scumble.data.progress import say
from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import publish_json


def record(path: str, dataset: str, options: dict[str, Any]) -> None:
    kept = {k: v for k, v in options.items() if k in (*StylizeConfig.specs(), "cache")}
    publish_json(Path(path), {"dataset": dataset, "options": kept})


def go_on_from(
    path: str | None, dataset: str | None, given: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The dataset and options to train with. What is given now wins over what was recorded."""
    if not path or not Path(path).exists():
        if dataset is None:
            raise ScumbleError(
                "Name a dataset: `scumble train DATASET`, or `make train DATASET=pacs`. "
                "After `make stylize`, `make train` knows it."
            )
        return dataset, given
    try:
        last = json.loads(Path(path).read_bytes())
        recorded, options = str(last["dataset"]), dict(last["options"])
    except (ValueError, TypeError, KeyError):
        raise ScumbleError(f"{path} is damaged. Repeat `make stylize`, or delete it.") from None
    if dataset is not None and Path(dataset).resolve() != Path(recorded).resolve():
        return dataset, given
    options = {name: value for name, value in options.items() if name not in given}
    say(f"Going on from: scumble stylize {recorded} {as_flags(options)}".rstrip())
    if options.get("mode") == "inter":  # The default, except that a single source means intra.
        options = {k: v for k, v in options.items() if k not in ("mode", "paintings")}
    if "paintings" in given:
        options.pop("mode", None)
    return recorded, options | given
