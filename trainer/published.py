"""The papers' figures, and whether a run may be compared with them."""

import tomllib
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from scumble.data.benchmarks import Benchmark, benchmark_called
from scumble.trainer.methods import as_text
from scumble.trainer.recipe import in_use, load_recipe
from scumble.trainer.results import SEEDS, Score, Settings

Task = tuple[tuple[str, ...], str]
"""Sources and a target."""

METHOD = (
    *("protocol", "mode", "p", "copy_consistency"),
    *("dream", "dream_kind", "dream_every", "dream_step", "consistency", "temperature"),
)
"""A figure with other values of these is of another experiment, so it is not shown."""
NOT_COMPARED = (*SEEDS, "backbone", "layout", "paintings", "pretrained", "style_sources")
COUNT_TOLERANCE = 0.03


@dataclass(frozen=True, eq=False)
class Published:
    """One row of a paper's table, or one single-source matrix."""

    cited: str
    benchmark: Benchmark
    settings: Settings
    tasks: dict[Task, float | None]
    """Accuracy from 0 to 1, where the paper prints one."""
    mean: float | None
    shares: tuple[float, float]
    """How much of a source the paper trains and validates on, and of the target it scores."""

    def accuracy(self, tasks: Collection[Task]) -> float | None:
        """The mean over these tasks, if the paper prints it or all its parts."""
        ours = {self._task(*task) for task in tasks}
        if ours == self.tasks.keys() and self.mean is not None:
            return self.mean
        figures = [figure for task in ours if (figure := self.tasks.get(task)) is not None]
        return fmean(figures) if figures and len(figures) == len(ours) else None

    def matches(self, score: Score) -> bool:
        ours, theirs = in_use(score.settings), self.settings
        styles = "+".join(sorted(map(self._domain, (ours.get("style_sources") or "").split("+"))))
        return (
            self.benchmark.name == score.dataset
            and ours["backbone"].lower().removeprefix("timm/").split(".")[0] == theirs["backbone"]
            and all(ours.get(name) == theirs.get(name) for name in METHOD)
            and styles == theirs["style_sources"]
            and score.oracle == (theirs["select"] == "oracle")
            and self._task(score.sources, score.target) in self.tasks
        )

    def differences(self, scores: Sequence[Score]) -> list[str]:
        """How these runs, all with the same settings, depart from the paper's."""
        ours = scores[0].settings
        found = [
            f"{name} {as_text(ours.get(name))} (paper: {as_text(value)})"
            for name, value in self.settings.items()
            if name not in NOT_COMPARED and ours.get(name) != value
        ]
        if not all(map(self._has_all_images, scores)):
            found.insert(0, "other numbers of images")
        return found

    def _has_all_images(self, score: Score) -> bool:
        sources, target = self._task(score.sources, score.target)
        sizes, (trained, scored) = self.benchmark.domains, self.shares
        ratios = (
            score.source_images / (trained * sum(sizes[name] for name in sources)),
            score.images / (scored * sizes[target]),
        )
        return all(abs(ratio - 1) <= COUNT_TOLERANCE for ratio in ratios)

    def _domain(self, name: str) -> str:
        return self.benchmark.published_name(name) or name

    def _task(self, sources: Sequence[str], target: str) -> Task:
        return tuple(sorted(map(self._domain, sources))), self._domain(target)


def closest(scores: Sequence[Score]) -> Published | None:
    """The figures for this dataset, backbone and method whose settings are nearest."""
    tasks = {(score.sources, score.target) for score in scores}

    def printed(entry: Published) -> int:
        groups = [tasks, *([task] for task in tasks)]
        return sum(entry.accuracy(group) is not None for group in groups)

    entries = [e for e in published() if all(map(e.matches, scores)) and printed(e)]
    return min(entries, key=lambda e: (-printed(e), len(e.differences(scores))), default=None)


@cache
def published() -> list[Published]:
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [
        _entry(paper, table, row)
        for paper in document["paper"]
        for table in paper["table"]
        for row in table["rows"]
    ]


def _entry(paper: dict[str, Any], table: dict[str, Any], row: dict[str, Any]) -> Published:
    fields = {"recipe": paper["recipe"], "dataset": "pacs", **table, **row}
    del fields["rows"]
    benchmark = benchmark_called(fields.pop("dataset"))
    assert benchmark
    domains, figures = list(benchmark.domains), fields.pop("accuracy", {})
    tasks: dict[Task, float | None]
    if matrix := fields.pop("matrix", None):
        tasks = {((s,), t): matrix[s][t] for s in domains for t in domains if s != t}
    else:
        by_target = dict(zip(fields.pop("targets", domains), figures, strict=False))
        tasks = {(tuple(sorted(set(domains) - {t})), t): by_target.get(t) for t in domains}
    cited = f"{paper['title']}, Table {fields.pop('number')}"
    mean, shares = fields.pop("mean", None), tuple(fields.pop("shares", (1, 1)))
    styles = fields.pop("style_sources", "")
    recipe = load_recipe(fields.pop("recipe"), {"mode": "none", "paintings": "any"} | fields)
    weights = f"{recipe.backbone}.tv_in1k"
    return Published(
        cited=cited,
        benchmark=benchmark,
        settings=in_use(asdict(recipe)) | {"style_sources": styles, "weights": weights},
        tasks={task: None if figure is None else figure / 100 for task, figure in tasks.items()},
        mean=None if mean is None else mean / 100,
        shares=shares,
    )
