"""Using a trained run: on labelled domains, and on any image files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scumble.data.decode import UnreadableImage, decode
from scumble.data.devices import upload
from scumble.data.load import find_images, load_dataset
from scumble.data.options import DataOptions, Runtime
from scumble.data.pairs import tell
from scumble.data.progress import progress, say
from scumble.data.shards import Pixels
from scumble.data.threads import in_batches, map_ahead
from scumble.manifests.cache import Cache
from scumble.manifests.errors import ScumbleError
from scumble.trainer.classifier import load_classifier
from scumble.trainer.run_folder import SETTINGS_NAME, model_file, read_document
from scumble.trainer.scoring import log_probabilities, score_domain, scoring_batch_size
from scumble.trainer.sources import Names, as_names
from scumble.trainer.team import Team


def evaluate(
    run: str | Path, dataset: str | Path, *, domain: Names = None, **options: Any
) -> dict[str, Any]:
    """Score a run's model on domains of `dataset`: by default, those it was not trained on.

    The protocol and split seed default to the run's own.
    """
    runtime, model = Runtime.take(options), load_classifier(run)
    settings = model_file(run).with_name(SETTINGS_NAME)
    stored = read_document(settings) if settings.exists() else {}
    kept = {k: v for k, v in stored.get("settings", {}).items() if k in ("protocol", "split_seed")}
    data = load_dataset(dataset, DataOptions.create(kept | options), Cache(runtime.cache).root)
    tell(data.notes, data.skipped)

    unseen = [d for d in data.domains if not any(map(d.answers_to, stored.get("sources", ())))]
    chosen = [data.domain(name) for name in as_names(domain, data)] or unseen or data.domains
    team = Team(runtime.device)
    model.on(team.device)
    return {
        "dataset": data.name,
        "oracle": stored.get("oracle", []),
        "skipped": len(data.skipped),
        "targets": {
            d.name: score_domain(model, data, d, team) | {"is_source": d not in unseen}
            for d in chosen
        },
    }


def predict(
    run: str | Path, paths: str | Path | Sequence[str | Path], *, device: str | None = None
) -> list[dict[str, Any]]:
    """A `path`, `label` and `confidence` for every image among or below `paths`.

    An unreadable file has None for the last two, and a `reason`.
    """
    files = find_images([paths] if isinstance(paths, str | Path) else paths)
    if not files:
        raise ScumbleError(f"There are no images in {paths}. Give image files or their folders.")
    model = load_classifier(run).on(Team(device).device)

    def read(path: str) -> Pixels | str:
        try:
            return decode(path, model.card.size)
        except UnreadableImage as error:
            say(f"Skipped {path}: {error.reason}")
            return error.reason

    rows: list[dict[str, Any]] = []
    batches = in_batches(files, scoring_batch_size(model))
    with progress("Predicting", len(files)) as advance:
        for batch in map_ahead(lambda batch: [(path, read(path)) for path in batch], batches):
            images = [image for _, image in batch if not isinstance(image, str)]
            answers = iter(
                log_probabilities(model, upload(np.stack(images), model.mean.device)).cpu().numpy()
                if images
                else []
            )
            for path, image in batch:
                if isinstance(image, str):
                    rows.append({"path": path, "label": None, "confidence": None, "reason": image})
                    continue
                answer = next(answers)
                label, confidence = model.card.classes[answer.argmax()], float(np.exp(answer.max()))
                rows.append({"path": path, "label": label, "confidence": confidence})
            advance(len(batch))
    return rows
