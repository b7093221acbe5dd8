"""Carrying out experiments: fit on the sources, and only then score the targets."""

import platform
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scumble.data.dataset import Domain
from scumble.data.decode import decode
from scumble.data.devices import device_name, should_compile
from scumble.data.originals import resized_originals
from scumble.data.progress import say
from scumble.data.shards import encode_jpeg
from scumble.manifests.errors import ScumbleError, is_out_of_memory
from scumble.manifests.files import mark_as_output, publish, publish_json, sweep_leftovers
from scumble.manifests.hashes import digest, digest_json
from scumble.trainer.classifier import Classifier, load_classifier, new_classifier
from scumble.trainer.experiment import Experiment
from scumble.trainer.fit import fit
from scumble.trainer.inputs import Inputs
from scumble.trainer.learner import Learner
from scumble.trainer.recipe import TrainRuntime
from scumble.trainer.run_folder import (
    CHECKPOINT_NAME,
    MODEL_NAME,
    RESULT_NAME,
    RUN_FIGURES,
    RunFolder,
)
from scumble.trainer.scoring import score_domain
from scumble.trainer.sources import fingerprint
from scumble.trainer.team import Team

DRAWS_THAT_REPAY_COMPILING = 2_000_000
"""At 224 px. On an H100, compiling takes over a minute and saves up to 35 µs a draw."""
THUMBNAIL_SIZE = 96
RECORDED_PACKAGES = ("scumble", "torch", "torchvision", "timm", "numpy", "pillow", "simplejpeg")


class Runner:
    """Runs in a row share their decoded images, if they can, and their compiled code."""

    def __init__(self, runtime: TrainRuntime, experiments: list[Experiment]) -> None:
        self.runtime, self.team = runtime, Team(runtime.device)
        draws = sum(experiment.work for experiment in experiments)
        self._long = draws >= DRAWS_THAT_REPAY_COMPILING
        torch.backends.cudnn.benchmark |= self._long  # Trying kernels repays only a long job, too.
        self._inputs: dict[str, Inputs] = {}

    def run(self, experiment: Experiment, path: Path) -> dict[str, Any]:
        try:
            return self._run(experiment, RunFolder(path, experiment.description))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise ScumbleError(
                f"{self.team.device} ran out of memory. Any checkpoint is kept in {path}: free "
                "some memory or add --resident-gb 0 to go on, or start a run with a lower "
                "--batch-size or --size."
            ) from error

    def _run(self, experiment: Experiment, folder: RunFolder) -> dict[str, Any]:
        team, model = self.team, None
        folder.check()
        result = team.gather(folder.result())[0]
        if result is None:
            model, result = self._train(experiment, folder)
            resumed = result["resumed_from_epoch"]
        else:
            resumed = len(result["history"])
            say(f"{folder.path} is already trained.")

        dataset, changed = experiment.job.dataset, model is not None
        prints = {domain.name: fingerprint(dataset, domain) for domain in dataset.domains}
        for domain in experiment.targets:
            scored = digest(np.sort(domain.hashes[domain.scored]).tobytes())
            mark = digest_json([prints[domain.name], scored])
            if result["targets"].get(domain.name, {}).get("fingerprint") != mark:
                model, changed = model or load_classifier(folder.path).on(team.device), True
                score = self._score(model, experiment, domain, folder.path)
                result["targets"][domain.name] = score | {"fingerprint": mark}
        if changed:
            result["dataset_fingerprint"] = digest_json(sorted(prints.values()))
            result["skipped"] = len(dataset.skipped)
            for score in result["targets"].values():
                score |= {key: result[key] for key in RUN_FIGURES}
        if team.leads and changed:
            publish_json(folder.path / RESULT_NAME, result)
            (folder.path / CHECKPOINT_NAME).unlink(missing_ok=True)
        team.gather(None)
        now = {key: result[key] for key in RUN_FIGURES}
        now |= {"resumed_from_epoch": resumed, "run": str(folder.path)}
        targets = {d.name: result["targets"][d.name] | now for d in experiment.targets}
        return result | now | {"targets": targets}

    def _train(
        self, experiment: Experiment, folder: RunFolder
    ) -> tuple[Classifier, dict[str, Any]]:
        recipe, sources, team = experiment.recipe, experiment.sources, self.team
        began = time.monotonic()
        torch.manual_seed(recipe.seed)
        model = new_classifier(recipe, sources.classes)
        compile = should_compile(self.runtime.compile, team.device, self._long)
        learner = Learner(model, recipe, self._inputs_for(experiment), team, compile)
        if team.leads:
            folder.claim()
            sweep_leftovers(folder.path)
            names = ", ".join(folder.description["sources"])
            say(f"Training {experiment.name} on {names} ({len(sources.train):,} images).")
        team.gather(None)

        def oracle(candidate: Classifier) -> float:
            dataset = experiment.job.dataset
            scores = [
                score_domain(candidate, dataset, d, sources.domains, team)
                for d in experiment.targets
            ]
            return float(np.mean([score["accuracy"] for score in scores]))

        cheat = oracle if recipe.select == "oracle" else None
        record = fit(learner, folder.path, self.runtime.tensorboard, cheat)
        if team.leads:
            publish(folder.path / MODEL_NAME, model.to_bytes())
        start = model.card.backbone if recipe.pretrained else "random"
        return model, folder.description | record | {
            "weights": recipe.weights or start,
            "classes": sources.classes,
            "train_images": len(sources.train),
            "val_images": len(sources.val),
            "versions": _versions(),
            "device": device_name(team.device),
            "processes": team.size,
            "seconds": round(time.monotonic() - began, 1),
            "targets": {},
        }

    def _inputs_for(self, experiment: Experiment) -> Inputs:
        sources, pairs, size = experiment.sources, experiment.pairs, experiment.recipe.size
        key = digest_json([sources.fingerprint, [pair.key for pair in pairs], size])
        if key not in self._inputs:
            self._inputs.clear()
            device, budget = self.team.device, self.runtime.resident_gb
            cache = experiment.job.cache
            if self.team.leads and self.team.size > 1:  # The others then find the originals cached.
                resized_originals(cache, sources.domains, sources.train.hashes, size)
            self.team.gather(None)
            self._inputs[key] = Inputs(cache, sources, pairs, size, device, budget)
        return self._inputs[key]

    def _score(
        self, model: Classifier, experiment: Experiment, domain: Domain, folder: Path
    ) -> dict[str, Any]:
        dataset, sources = experiment.job.dataset, experiment.sources.domains
        score = score_domain(model, dataset, domain, sources, self.team)
        # Thumbnails, so that a report needs nothing but the run.
        if self.team.leads:
            mark_as_output(folder / "mistakes")
        for mistake in score["mistakes"]:
            at = domain.paths.index(mistake["path"])
            mistake["picture"] = f"mistakes/{domain.hashes[at].decode()}.jpg"
            if self.team.leads:
                pixels = decode(domain.locations[at], THUMBNAIL_SIZE)
                publish(folder / mistake["picture"], encode_jpeg(pixels))
        return score


def _versions() -> dict[str, str | None]:
    versions: dict[str, str | None] = {"python": platform.python_version()}
    for package in RECORDED_PACKAGES:
        try:
            versions[package] = version(package)
        except PackageNotFoundError:  # scumble itself, run from a checkout.
            versions[package] = None
    return versions
