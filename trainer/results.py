"""Finding finished runs and reading their scores. A run may come from anyone: none is trusted."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import digest_json
from scumble.trainer.run_folder import (
    METRICS_NAME,
    RESULT_NAME,
    SETTINGS_NAME,
    SHARES,
    identity,
    read_document,
)

SEEDS = ("seed", "split_seed", "style_seed")
CURVES = ("epoch", "loss", "val_loss", "val_accuracy")
LARGEST_THUMBNAIL = 200_000

Settings = dict[str, Any]


@dataclass(frozen=True)
class Mistake:
    path: str
    label: str
    predicted: str
    confidence: float
    picture: str


@dataclass(frozen=True, eq=False)
class Score:
    """One run on one target."""

    file: Path
    dataset: str
    dataset_fingerprint: str
    recipe: str
    settings: Settings
    """Without the seeds. With the style sources, and the starting weights by name or content."""
    seeds: tuple[int, ...]
    sources: tuple[str, ...]
    source_images: int
    target: str
    images: int
    accuracy: float
    val_accuracy: float | None
    shares_used: dict[str, float]
    also_in_sources: int
    unknown_classes: int
    history: list[dict[str, float | None]]
    selected_epoch: int
    confusion: dict[str, dict[str, int]]
    mistakes: list[Mistake]
    digests: dict[str, str]
    """Of the run, its split, its stylized copies, its oracle's targets and the scored images."""

    @property
    def oracle(self) -> bool:
        return bool(self.settings["select"] == "oracle")

    def thumbnail(self, mistake: Mistake) -> bytes | None:
        """The picture's JPEG, if the run's own folder holds it."""
        folder = self.file.parent
        try:
            path = folder / mistake.picture
            if _is_file_in(path, folder) and path.stat().st_size <= LARGEST_THUMBNAIL:
                content = path.read_bytes()
                return content if content.startswith(b"\xff\xd8\xff") else None
        except (OSError, ValueError):
            pass
        return None


def read_scores(paths: Sequence[str | Path]) -> tuple[list[Score], list[str]]:
    """Each distinct score at or below the paths, and remarks on what was left out."""
    scores: dict[tuple[str, ...], Score] = {}
    notes: list[str] = []
    for given in paths:
        path = Path(given).expanduser()
        if not path.exists():
            raise ScumbleError(f"{given} does not exist. Name a folder of runs or a result file.")
        for score in _read_folder(path, notes) if path.is_dir() else _read_file(path):
            key = (score.dataset_fingerprint, score.digests["run"], score.digests["scored"])
            first = scores.setdefault((*key, score.target), score)
            if not first.file.samefile(score.file):
                notes.append(f"{score.file} repeats the run in {first.file}, which counts once.")
    notes = list(dict.fromkeys(notes))
    if not scores:
        raise ScumbleError(
            f"There is no finished run with a target in {', '.join(map(str, paths))}. "
            + (" ".join(notes[:5]) or "Name the --out of `scumble sweep` or `scumble train`.")
        )
    return list(scores.values()), notes


def _is_file_in(path: Path, folder: Path) -> bool:
    return path.is_file() and path.resolve().is_relative_to(folder.resolve())


def _read_folder(root: Path, notes: list[str]) -> Iterator[Score]:
    for parent, folders, names in os.walk(root):
        folders.sort()
        if SETTINGS_NAME in names and RESULT_NAME not in names:
            notes.append(f"{parent} is not finished.")
        for name in sorted(set(names) - {SETTINGS_NAME, METRICS_NAME}):
            path = Path(parent, name)
            if path.suffix.lower() != ".json":
                continue
            if not _is_file_in(path, path.parent):
                notes.append(f"{path} is a link out of its folder. Name it to have it read.")
                continue
            try:
                document = read_document(path)
                if "runs" not in document:  # Else it sums up the folders below, which are read.
                    yield from _scores(path, document)
            except (ScumbleError, OSError) as error:
                notes.append(f"Left out: {error}")


def _read_file(path: Path) -> list[Score]:
    document = read_document(path)
    if "runs" in document:
        raise ScumbleError(
            f"{path} only sums up several runs. Name its folder, or each run's {RESULT_NAME}."
        )
    return _scores(path, document)


def _scores(path: Path, document: dict[str, Any]) -> list[Score]:
    try:
        return [_score(path, document, target) for target in document["targets"]]
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise ScumbleError(
            f"{path} is damaged or is no run's result. Copy the run's {RESULT_NAME} unchanged."
        ) from None


def _score(path: Path, run: dict[str, Any], target: str) -> Score:
    score, settings = run["targets"][target], dict(run["settings"])
    if not all(isinstance(value, str | float | int | None) for value in settings.values()):
        raise TypeError
    seeds = tuple(int(settings.pop(name)) for name in SEEDS)
    settings |= {name: str(settings[name]) for name in ("backbone", "protocol", "mode", "select")}
    settings |= {
        **{name: _share(settings[name]) for name in ("p", *SHARES)},
        "dream": bool(settings["dream"]),
        "style_sources": "+".join(run["style_sources"]) or None,
        "weights": str(run["weights_digest"] or run["weights"])[:64],
    }
    return Score(
        file=path,
        dataset=str(run["dataset"]),
        dataset_fingerprint=str(run["dataset_fingerprint"]),
        recipe=str(run["recipe"]),
        settings=settings,
        seeds=seeds,
        sources=tuple(sorted(map(str, run["sources"]))),
        source_images=int(run["train_images"]) + int(run["val_images"]),
        target=str(target),
        images=int(score["images"]),
        accuracy=_share(score["accuracy"]),
        val_accuracy=None if run["val_accuracy"] is None else _share(run["val_accuracy"]),
        shares_used={name: _share(run[f"{name}_used"]) for name in SHARES},
        also_in_sources=int(score["also_in_sources"]),
        unknown_classes=sum(map(int, score["unknown_classes"].values())),
        history=[{name: _finite(epoch[name]) for name in CURVES} for epoch in run["history"]],
        selected_epoch=int(run["selected_epoch"]),
        confusion={
            label: {guess: abs(int(count)) for guess, count in guesses.items()}
            for label, guesses in score["confusion"].items()
        },
        mistakes=[
            Mistake(
                path=str(mistake["path"]),
                label=str(mistake["label"]),
                predicted=str(mistake["predicted"]),
                confidence=_share(mistake["confidence"]),
                picture=str(mistake["picture"]),
            )
            for mistake in score["mistakes"]
        ],
        digests={
            "run": digest_json(identity(run)),
            "split": str(run["fingerprint"]),
            "copies": digest_json(run["manifests"]),
            "look": digest_json([run["stylizer_digest"], run["paintings_digest"]]),
            "oracle": digest_json(run["oracle"]),
            "scored": str(score["fingerprint"]),
        },
    )


def _share(value: Any) -> float:
    if not 0 <= value <= 1:
        raise ValueError
    return float(value)


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
