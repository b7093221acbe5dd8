"""Using a trained run: on labelled domains, and on any image files."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from scumble.data.dataset import Dataset, Domain
from scumble.data.decode import UnreadableImage, decode_and_check
from scumble.data.devices import upload, use_device
from scumble.data.faint import faint_note
from scumble.data.load import find_images, load_dataset
from scumble.data.options import DataOptions, Runtime
from scumble.data.pairs import tell
from scumble.data.progress import progress, say
from scumble.data.shards import Pixels
from scumble.data.threads import map_ahead
from scumble.manifests.cache import Cache
from scumble.manifests.errors import ScumbleError
from scumble.trainer.classifier import load_classifier
from scumble.trainer.run_folder import SETTINGS_NAME, model_file, read_document
from scumble.trainer.scoring import log_probabilities, score_domain, scoring_batch_size
from scumble.trainer.sources import Names, Sources, as_names
from scumble.trainer.team import Team


def evaluate(
    run: str | Path, dataset: str | Path, *, domain: Names = None, **options: Any
) -> dict[str, Any]:
    """Score a run's model on domains of `dataset`: by default, those it was not trained on.

    If there are none, the images that it was trained on are left out. The protocol and split seed
    default to the run's own.
    """
    runtime, model = Runtime.take(options), load_classifier(run)
    settings = model_file(run).with_name(SETTINGS_NAME)
    stored = read_document(settings) if settings.exists() else {}
    kept = {k: v for k, v in stored.get("settings", {}).items() if k in ("protocol", "split_seed")}
    data = load_dataset(dataset, DataOptions.create(kept | options), Cache(runtime.cache).root)
    tell(data.notes, data.skipped)

    sources = [d for d in data.domains if any(map(d.answers_to, stored.get("sources", ())))]
    chosen = [data.domain(name) for name in as_names(domain, data)]
    chosen = chosen or [d for d in data.domains if d not in sources]
    if not chosen:
        chosen = sources = _not_trained_on(data, stored["fingerprint"])
    team = Team(runtime.device)
    model.on(team.device)

    def score(domain: Domain) -> dict[str, Any]:
        own = domain in sources
        return score_domain(model, data, domain, [] if own else sources, team) | {"is_source": own}

    return {
        "dataset": data.name,
        "oracle": stored.get("oracle", []),
        "skipped": len(data.skipped),
        "targets": {domain.name: score(domain) for domain in chosen},
    }


def _not_trained_on(data: Dataset, fingerprint: str) -> list[Domain]:
    """The domains, scored on their test images or else validation images if they are the run's."""
    try:
        sources = Sources(data, data.domains)
    except ScumbleError:  # No run can have been trained on these.
        return data.domains
    if sources.fingerprint != fingerprint:
        return data.domains
    domains = []
    for at, domain in enumerate(data.domains):
        val = np.isin(np.arange(len(domain)), sources.val.members[sources.val.domains == at])
        if not (domain.scored & domain.train).any():
            domains.append(domain)
        elif val.any():
            domains.append(replace(domain, scored=val, scored_part="validation images"))
    if not domains:
        raise ScumbleError(f"The run was trained on every image of {data.name}. Give other images.")
    return domains


def predict(
    run: str | Path, paths: str | Path | Sequence[str | Path], *, device: str | None = None
) -> list[dict[str, Any]]:
    """A `path`, `label` and `confidence` for every image among or below `paths`.

    An unreadable file has None for the last two, and a `reason`.
    """
    paths = [paths] if isinstance(paths, str | Path) else paths
    if not (files := find_images(paths)):
        named = ", ".join(map(str, paths))
        raise ScumbleError(f"There are no images in {named}. Give image files or their folders.")
    model = load_classifier(run).on(use_device(device))

    rows: list[dict[str, Any]] = [{"path": f, "label": None, "confidence": None} for f in files]
    faint_files = []

    def read(batch: Sequence[dict[str, Any]]) -> list[tuple[dict[str, Any], Pixels]]:
        readable = []
        for row in batch:
            try:
                image, faint = decode_and_check(row["path"], model.card.size)
            except UnreadableImage as error:
                say(f"Skipped {row['path']}: {error.reason}")
                row["reason"] = error.reason
            else:
                readable.append((row, image))
                if faint:
                    faint_files.append(row["path"])
        return readable

    with progress("Predicting", len(files)) as advance:
        for readable in filter(None, map_ahead(read, batched(rows, scoring_batch_size(model)))):
            pixels = upload(np.stack([image for _, image in readable]), model.mean.device)
            answers = log_probabilities(model, pixels).cpu().numpy()
            for (row, _), answer in zip(readable, answers, strict=True):
                row["label"] = model.card.classes[answer.argmax()]
                row["confidence"] = float(np.exp(answer.max()))
            advance(len(readable))
    if faint_files:  # Not refused, since a model may have been trained on such images.
        say(faint_note(sorted(faint_files), "those given"))
    return rows
