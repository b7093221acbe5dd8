"""A sheet of what models dream, and of the perturbations that mislead them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scumble.data.dataset import Dataset, Domain
from scumble.data.decode import decode
from scumble.data.devices import to_pixels, to_unit, upload, use_device
from scumble.data.options import DataOptions, Runtime, StylizeConfig, flag_for
from scumble.data.pairs import Job
from scumble.data.progress import progress, say
from scumble.data.shards import Pixels
from scumble.data.sheet import Tile, picture_path, write_sheet
from scumble.manifests.cache import Cache
from scumble.manifests.errors import ScumbleError, is_out_of_memory
from scumble.trainer.backbones import full_name, normalisation
from scumble.trainer.classifier import Classifier, ModelCard, load_classifier
from scumble.trainer.dream import stylized_dream
from scumble.trainer.dream_options import DreamView
from scumble.trainer.perturbation import magnified, odds_against, pgd
from scumble.trainer.run_names import short_names
from scumble.trainer.sources import UNKNOWN_CLASS, head_labels, require_labels

USED_OPTIONS = (*DataOptions.specs(), "size", "style_seed")
PGD_RADIUS, PGD_ITERATIONS = 2 / 255, 10


@dataclass(frozen=True)
class Picture:
    domain: Domain
    at: int

    @property
    def path(self) -> str:
        return self.domain.paths[self.at]

    def pixels(self, size: int) -> Pixels:
        return decode(self.domain.locations[self.at], size)


def preview_dreams(
    dataset: str | Path, out: str | Path, models: Sequence[str | Path], **options: Any
) -> dict[str, Any]:
    """Each of `models` is a run or the name of a pretrained backbone."""
    path, runtime, view = picture_path(out), Runtime.take(options), DreamView.take(options)
    config, device = StylizeConfig.create(options), use_device(runtime.device)
    if unused := [flag_for(name) for name in options if name not in USED_OPTIONS]:
        say(f"Dreams need no stylizer, so these change nothing: {', '.join(unused)}.")
    data = Job.open(dataset, config, Cache(runtime.cache)).dataset
    examples = _examples(data, view.examples, config.style_seed)
    names, compared = short_names(models), len(models) > 1

    dreams: list[list[Tile]] = [[] for _ in examples]
    changes: list[list[Tile]] = [[] for _ in examples]
    with progress("Dreaming", len(models) * len(examples)) as advance:
        for source, name in zip(models, names, strict=True):
            model = _open(source, config.size).on(device).requires_grad_(False)
            for row, (image, style) in enumerate(examples):
                both = np.stack([picture.pixels(model.card.size) for picture in (image, style)])
                images, styles = model.as_seen(to_unit(upload(both, device))).split(1)
                dreams[row].append(_tile(_dream(model, images, styles, view), "dream", name))
                if compared:
                    [label] = head_labels(data, image.domain.labels[[image.at]], model.card.classes)
                    changes[row].append(_tile(_attack(model, images, label), "PGD", name))
                advance(1)

    groups = [
        [
            Tile(image.pixels(config.size), "image", image.domain.name),
            Tile(style.pixels(config.size), "style", style.domain.name),
            *dreamed,
            *changed,
        ]
        for (image, style), dreamed, changed in zip(examples, dreams, changes, strict=True)
    ]
    title = f"{data.name}: dreams after {view.dream_iterations} steps of {view.dream_step:g}"
    title += ", and PGD perturbations, magnified" * compared
    write_sheet(path, title, groups, columns=1 if compared else 3)
    shown = [{"content": image.path, "style": style.path} for image, style in examples]
    return {"out": str(path), "models": names, "examples": shown}


def _examples(data: Dataset, count: int, seed: int) -> list[tuple[Picture, Picture]]:
    """Images of changing domains and classes, each with another of its class."""
    require_labels(data.domains)
    rng = np.random.default_rng(seed)

    def of_class(label: int, first: int, other_than: bytes = b"") -> Iterator[Picture]:
        for offset in range(len(data.domains)):
            domain = data.domains[(first + offset) % len(data.domains)]
            members = np.flatnonzero((domain.labels == label) & (domain.hashes != other_than))
            if len(members):
                yield Picture(domain, int(rng.choice(members)))

    def pairs() -> Iterator[tuple[Picture, Picture]]:
        for turn, label in enumerate(np.tile(rng.permutation(len(data.classes)), count).tolist()):
            image = next(of_class(label, turn))
            others = of_class(label, turn + 1, bytes(image.domain.hashes[image.at]))
            yield from ((image, style) for style in islice(others, 1))

    if examples := list(islice(pairs(), count)):
        return examples
    raise ScumbleError(
        f"No class of {data.name} has two different images, and a dream takes its style from "
        "another image of the same class. Add images."
    )


def _open(source: str | Path, size: int) -> Classifier:
    name = os.fspath(source)
    if os.path.exists(name) or os.path.dirname(name) not in ("", "timm"):
        return load_classifier(name)
    try:
        card = ModelCard(full_name(name), [], size)
    except ScumbleError as error:
        raise ScumbleError(f"There is no run at {name}. {error}") from None
    return Classifier(card, pretrained=True).eval()


def _dream(model: Classifier, image: Tensor, style: Tensor, view: DreamView) -> Tensor:
    """One image at a time, since a batch gives some images nearly all of the step."""
    mean, std = normalisation(model.network)
    try:
        dream = stylized_dream(
            model.features,
            model.normalise(image),
            model.normalise(style),
            step_size=view.dream_step,
            iterations=view.dream_iterations,
            mean=mean,
            std=std,
        )
    except (ValueError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise MemoryError from error
        raise ScumbleError(
            f"{model.card.backbone} cannot dream at {model.card.size} px ({error}). "
            "Raise --size for a backbone, or use a run that was trained on larger images."
        ) from error
    return dream * model.std + model.mean


def _attack(model: Classifier, image: Tensor, label: int) -> Tensor:
    clean = model.embedding(model.normalise(image))

    def objective(changed: Tensor) -> Tensor:
        if label == UNKNOWN_CLASS:  # As for every bare backbone: it has no answer to spoil.
            return (model.embedding(model.normalise(changed)) - clean).square().sum()
        return odds_against(model(model.normalise(changed))[0], label)

    with torch.enable_grad():
        return magnified(pgd(objective, image, PGD_RADIUS, PGD_ITERATIONS))


def _tile(image: Tensor, role: str, name: str) -> Tile:
    return Tile(to_pixels(image)[0].cpu().numpy(), role, name)
