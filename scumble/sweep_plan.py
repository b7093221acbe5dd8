"""From a grid's points to distinct runs, and the copies they lack. Planning imports no torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from scumble.data.dataset import Dataset, Domain
from scumble.data.options import DataOptions
from scumble.data.pairs import Job
from scumble.manifests.cache import Cache
from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import file_name
from scumble.pipeline.plan import Plan
from scumble.sweep_grid import Point
from scumble.trainer.experiment import Experiment
from scumble.trainer.recipe import DEFAULT_RECIPE, Recipe, load_recipe
from scumble.trainer.run_folder import RunFolder
from scumble.trainer.sources import Names, as_names, assign_roles, fingerprint

ROLES = ("target", "sources", "style_sources")


@dataclass(frozen=True)
class Run:
    experiment: Experiment
    path: Path
    finished: bool

    @property
    def inputs(self) -> tuple[object, ...]:
        """Runs that agree in this train on the same decoded images."""
        description = self.experiment.description
        return description["fingerprint"], self.experiment.recipe.size, *description["manifests"]


class _Jobs:
    """Reads each split of a dataset once, and each folder of paintings."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._opened: dict[tuple[object, ...], Job] = {}

    def open(self, source: str | Path, recipe: Recipe) -> Job:
        key = (str(source), *recipe.changed(DataOptions).items())
        if key not in self._opened:
            self._opened[key] = Job.open(source, recipe, self._cache)
        return replace(self._opened[key], config=recipe)


def plan_runs(points: Sequence[Point], cache: Cache, out: Path) -> list[Run]:
    """Each distinct run once, with those that share their inputs next to each other."""
    # Every setting is checked before the first dataset is read, which may take minutes.
    recipes, jobs = [_recipe(point) for point in points], _Jobs(cache)
    distinct: dict[tuple[str, str], Experiment] = {}
    for point, recipe in zip(points, recipes, strict=True):
        for experiment in _experiments(jobs.open(point["dataset"], recipe), point):
            first = distinct.setdefault((experiment.job.dataset.name, experiment.tag), experiment)
            if first is not experiment:
                _add_targets(first, experiment)
    sharing: dict[tuple[object, ...], list[Run]] = {}
    for experiment in distinct.values():
        folder = RunFolder(_folder(experiment, out), experiment.description)
        folder.check()
        run = Run(experiment, folder.path, folder.result() is not None)
        sharing.setdefault(run.inputs, []).append(run)
    return [run for runs in sharing.values() for run in runs]


def _recipe(point: Point) -> Recipe:
    if "dataset" not in point:
        raise ScumbleError(
            'The sweep names no dataset. Add --dataset, or a line such as dataset = "pacs".'
        )
    for name in ("dataset", "recipe", *ROLES):
        value, is_role = point.get(name, ""), name in ROLES
        parts = value if is_role and isinstance(value, list | tuple | None) else [value]
        if not all(isinstance(part, str if is_role else str | Path) for part in parts or ()):
            raise ScumbleError(f"{name} is {value!r}, but it must be a name. Put it in quotes.")
    fields = {k: v for k, v in point.items() if k not in ("dataset", "recipe", *ROLES)}
    recipe = load_recipe(point.get("recipe", DEFAULT_RECIPE), fields)
    if recipe.protocol == "domainbed" and "split_seed" not in fields:
        return replace(recipe, split_seed=recipe.seed)  # Each of DomainBed's trials splits anew.
    return recipe


def _experiments(job: Job, point: Point) -> Iterator[Experiment]:
    name, styles = Path(point.get("recipe", DEFAULT_RECIPE)).stem, point.get("style_sources")
    for sources, targets in _roles(job.dataset, point.get("target"), point.get("sources")):
        choices: list[Sequence[str]] = [as_names(styles, job.dataset)]
        if _is_word(styles, "subsets", job.dataset):
            names = [domain.name for domain in sources]
            choices = [c for count in range(len(names), 0, -1) for c in combinations(names, count)]
        for choice in choices:
            yield Experiment(job, name, sources, targets, choice)


def _roles(
    dataset: Dataset, target: Names, sources: Names
) -> Iterator[tuple[list[Domain], list[Domain]]]:
    """As `train` assigns them, except that targets in one text are held out in turn."""
    in_turn: Sequence[Names] = as_names(target, dataset) if isinstance(target, str) else []
    for held_out in in_turn or [target]:
        choices: list[Names] = [sources]
        if _is_word(sources, "each", dataset):
            taken = [dataset.domain(name) for name in as_names(held_out, dataset)]
            choices = [[d.name] for d in dataset.domains if d not in taken] or ["all"]
        for choice in choices:
            yield from assign_roles(dataset, held_out, choice)


def _is_word(names: Names, word: str, dataset: Dataset) -> bool:
    return names == word and all(domain.name != word for domain in dataset.domains)


def _add_targets(first: Experiment, equal: Experiment) -> None:
    """Nothing about a target shapes a run, so one model serves the targets of both."""
    ours, theirs = first.job, equal.job
    if ours.dataset is not theirs.dataset and _contents(ours) != _contents(theirs):
        raise ScumbleError(
            f"{ours.source} and {theirs.source} differ, but have the same name and sources, so "
            "their runs would share a folder. Sweep them one by one, each with its own --out."
        )
    names = {domain.name for domain in (*first.targets, *equal.targets)}
    first.targets = [domain for domain in ours.dataset.domains if domain.name in names]


def _contents(job: Job) -> dict[str, str]:
    return {domain.name: fingerprint(job.dataset, domain) for domain in job.dataset.domains}


def _folder(experiment: Experiment, out: Path) -> Path:
    """Named as `train` names it, unless the same run is there under another recipe's name."""
    parent = out / file_name(experiment.job.dataset.name)
    held_out = [domain.name for domain in experiment.targets if len(experiment.targets) == 1]
    name = f"{file_name('-'.join([experiment.name, *held_out]))}-{experiment.tag}"
    return min(parent.glob(f"*-{experiment.tag}"), default=parent / name)


def plan_renders(runs: Sequence[Run]) -> list[Plan]:
    """Plans for just the pairs that unfinished runs open, each pair in one of them."""
    wanted = {pair.key for run in runs if not run.finished for pair in run.experiment.pairs}
    plans = []
    for experiment in (run.experiment for run in runs):
        if any(pair.key in wanted for pair in experiment.pairs):
            # All domains at once, so that an image is encoded once for all of its pairs.
            job = replace(experiment.job, config=experiment.recipe)
            pairs = [pair for pair in job.pairs(job.dataset.domains) if pair.key in wanted]
            wanted -= {pair.key for pair in pairs}
            plans.append(Plan(job, job.dataset.domains, pairs))
    return plans
