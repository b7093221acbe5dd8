"""A run's folder. It belongs to one set of settings and one set of data, for good."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scumble.manifests.errors import ScumbleError, refuse_newer_format
from scumble.manifests.files import publish_json
from scumble.trainer.recipe import in_use

RUN_FORMAT = 1
SETTINGS_NAME = "settings.json"
METRICS_NAME = "metrics.json"
RESULT_NAME = "result.json"
MODEL_NAME = "model.safetensors"
CHECKPOINT_NAME = "checkpoint.safetensors"

SHARES = {"own_statistics": "share of own statistics", "bn_blend": "batch-norm blend"}
"""Settings that source validation may lower. A result has each one's outcome as `NAME_used`."""
RUN_FIGURES = (
    "val_accuracy",
    *(f"{name}_used" for name in SHARES),
    "stylized_fraction",
    "resumed_from_epoch",
)
"""A result has these at its top, and again under each target."""

# The files behind these are known by content, under `manifests` and `weights_digest`.
PATH_SETTINGS = ("paintings", "stylizer", "weights")
UNTAGGED_WHEN_OFF = ("bn_blend", "grey", "own_statistics")
"""Switched off, these leave a run's tag alone, so that a sweep finds runs that lack them."""
UNRECORDED = {
    "dream_every": 1,
    "warmup": 0.0,
    "edges": 0.0,
    "class_consistency": 0.0,
    "bn_blend": 0.0,
    "grey": False,
    "own_statistics": 0.0,
}
"""How a run that does not record one of these settings was trained."""


def read_document(path: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        version = int(document["format"])
        if "settings" in document:
            recorded = dict(document["settings"])
            if recorded.get("late_rate") == 1:  # Some runs record this former option as off.
                del recorded["late_rate"]
            document["settings"] = recorded | UNRECORDED | recorded  # In the order recorded.
        if "targets" in document:
            for name in SHARES:
                document.setdefault(f"{name}_used", document.get("settings", UNRECORDED)[name])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise ScumbleError(
            f"{path} is damaged or is not scumble's. Restore it, or use another folder."
        ) from None
    refuse_newer_format(path, version, RUN_FORMAT)
    return document


def model_file(run: str | Path) -> Path:
    """Users may name a run's folder or its model."""
    path = Path(run).expanduser()
    return path if path.is_file() else path / MODEL_NAME


def identity(description: dict[str, Any]) -> dict[str, Any]:
    """What decides a run's weights, as one flat mapping."""
    settings = in_use(description.get("settings", {}))
    off = (name for name in UNTAGGED_WHEN_OFF if settings.get(name) == UNRECORDED[name])
    left_out = {*PATH_SETTINGS, *off}
    return {name: value for name, value in settings.items() if name not in left_out} | {
        "source images, labels or split": description.get("fingerprint"),
        "stylized copies": description.get("manifests"),
        "starting weights": description.get("weights_digest"),
        "oracle's target": description.get("oracle_fingerprint"),
    }


@dataclass(frozen=True)
class RunFolder:
    path: Path
    description: dict[str, Any]

    def check(self) -> None:
        """Refuse a folder that holds anything but this run."""
        if (self.path / SETTINGS_NAME).exists():
            stored = identity(read_document(self.path / SETTINGS_NAME))
            ours = identity(self.description)
            differences = [
                name for name in ours | stored if (stored.get(name) or 0) != (ours.get(name) or 0)
            ]
            problem = differences and f"a run that differs in: {'; '.join(differences)}"
        else:
            names = (RESULT_NAME, MODEL_NAME, CHECKPOINT_NAME, METRICS_NAME)
            taken = self.path.is_file() or any((self.path / name).exists() for name in names)
            problem = "other results" * taken
        if problem:
            raise ScumbleError(
                f"{self.path} holds {problem}. Choose another --out, or delete it first."
            )

    def claim(self) -> None:
        self.check()
        publish_json(self.path / SETTINGS_NAME, self.description, replace=False)
        self.check()  # Another command may have won.

    def result(self) -> dict[str, Any] | None:
        if all((self.path / name).exists() for name in (RESULT_NAME, MODEL_NAME)):
            return read_document(self.path / RESULT_NAME)
        return None
