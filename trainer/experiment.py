"""One run as it is planned, before torch is imported."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from scumble.data.dataset import Domain
from scumble.data.pairs import Job
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import digest, digest_json
from scumble.trainer.recipe import Recipe, unused_settings
from scumble.trainer.run_folder import RUN_FORMAT, identity
from scumble.trainer.sources import (
    Names,
    Sources,
    as_names,
    assign_roles,
    fingerprint,
    require_labels,
)


class Experiment:
    def __init__(
        self,
        job: Job,
        name: str,
        sources: Sequence[Domain],
        targets: Sequence[Domain],
        style_sources: Sequence[str],
    ) -> None:
        assert isinstance(job.config, Recipe)
        self.job, self.name, self.targets = job, name, targets
        self.sources = Sources(job.dataset, sources)
        self.recipe = _in_effect(job.config, job.mode(sources))
        require_labels(targets)
        self.pairs = job.pairs(sources, style_sources) if self.recipe.uses_copies else []
        self._style_sources = {job.dataset.domain(name).name for name in style_sources}
        if self.recipe.select == "oracle" and not targets:
            raise ScumbleError("Oracle selection looks at a target. Name one, or change --select.")
        if self.recipe.select in ("accuracy", "loss") and not len(self.sources.val):
            raise ScumbleError(
                "The sources have no validation images that are not also training images. "
                "Add images, or keep the last epoch with --select last."
            )

    @property
    def work(self) -> float:
        """About how many images it draws, counted at 224 px."""
        recipe, images = self.recipe, len(self.sources.train)
        epochs, epoch_steps = recipe.length(images)
        steps = epochs * (epoch_steps or images / recipe.batch_size)
        return min(steps, recipe.max_steps or steps) * recipe.batch_size * (recipe.size / 224) ** 2

    def require_copies(self) -> None:
        self.job.require(self.pairs, self.sources.domains)

    @cached_property
    def description(self) -> dict[str, Any]:
        """The content of settings.json."""
        recipe, names = self.recipe, [domain.name for domain in self.sources.domains]
        restricted = bool(self.pairs) and self._style_sources < set(names)
        seen = self.targets if recipe.select == "oracle" else []
        return {
            "format": RUN_FORMAT,
            "dataset": self.job.dataset.name,
            "recipe": self.name,
            "sources": names,
            "style_sources": sorted(self._style_sources) if restricted else [],
            "oracle": [domain.name for domain in seen],
            "oracle_fingerprint": [fingerprint(self.job.dataset, domain) for domain in seen],
            "settings": asdict(recipe),
            "fingerprint": self.sources.fingerprint,
            "manifests": [pair.key for pair in self.pairs],
            "stylizer_digest": self.pairs[0].look.stylizer if self.pairs else None,
            "paintings_digest": self.pairs[0].style.pool_digest if recipe.paintings else None,
            "weights_digest": _file_digest(recipe.weights) if recipe.weights else None,
        }

    @property
    def tag(self) -> str:
        return digest_json(identity(self.description))[:8]


def plan_experiments(
    job: Job, recipe_name: str | Path, target: Names, sources: Names, style_sources: Names
) -> list[Experiment]:
    styles = as_names(style_sources, job.dataset)
    return [
        Experiment(job, Path(recipe_name).stem, *roles, styles)
        for roles in assign_roles(job.dataset, target, sources)
    ]


def _in_effect(recipe: Recipe, mode: str) -> Recipe:
    """Reset the settings of a method that is off, so that equal runs have equal settings."""
    mode = mode if recipe.uses_copies else "none"
    unused = unused_settings(asdict(recipe) | {"mode": mode})
    changes = {name: Recipe.specs()[name].default for name in unused}
    changes["mode"] = mode
    if mode != "painting":
        changes["paintings"] = None
    if mode == "none":
        changes |= {"p": 0.0, "copy_consistency": 0.0}
    if recipe.freeze_bn or not (recipe.pretrained or recipe.weights):
        changes["bn_blend"] = 0.0
    return replace(recipe, **changes)


def _file_digest(name: str) -> str:
    path = Path(name).expanduser()
    if not path.is_file():
        raise ScumbleError(f"There is no file {path}. Give --weights a .safetensors or .pth file.")
    return digest(path.read_bytes())
