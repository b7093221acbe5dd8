"""From scores to tables. Only runs that differ in nothing but their seeds share a cell."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from scumble.trainer.methods import is_plain, name_variants, without_methods
from scumble.trainer.published import Published, Task, closest
from scumble.trainer.results import Score
from scumble.trainer.run_folder import SHARES

LEAVE_ONE_OUT, SINGLE_SOURCE, CHOSEN_SOURCES = "leave one out", "single source", "chosen sources"

Document = dict[str, Any]
Facts = dict[Hashable, str]


def compare(scores: Sequence[Score]) -> list[Document]:
    """A table for each dataset, protocol, backbone and way of choosing the sources."""
    tables = []
    by_data = _group(scores, lambda s: (s.dataset, s.dataset_fingerprint, s.settings["protocol"]))
    for _, same_images in sorted(by_data.items()):
        for same_data in _agreeing(same_images, _split_facts):
            domains = {name for score in same_data for name in (*score.sources, score.target)}
            parts = _group(same_data, lambda s, d=domains: (s.settings["backbone"], _setting(s, d)))
            tables += [_table(part, setting) for (_, setting), part in sorted(parts.items())]
    return tables


def _group[K: Hashable](scores: Iterable[Score], key: Callable[..., K]) -> dict[K, list[Score]]:
    groups: dict[K, list[Score]] = {}
    for score in scores:
        groups.setdefault(key(score), []).append(score)
    return groups


def _agreeing(scores: Sequence[Score], facts: Callable[[Score], Facts]) -> list[list[Score]]:
    """Part the scores whose settings are equal but whose digests show that their inputs are not."""
    parts: list[tuple[Facts, list[Score]]] = []
    for score in scores:
        own = facts(score)
        fitting = (p for p in parts if all(p[0].get(key, v) == v for key, v in own.items()))
        if (part := next(fitting, None)) is None:
            parts.append(part := ({}, []))
        part[0].update(own)
        part[1].append(score)
    return [members for _, members in parts]


def _split_facts(score: Score) -> Facts:
    split_seed, digests = score.seeds[1], score.digests
    return {
        (score.sources, split_seed): digests["split"],
        (score.target, split_seed): digests["scored"],
    }


def _run_facts(score: Score) -> Facts:
    return {
        (score.sources, score.seeds[1:]): score.digests["copies"],
        score.sources: score.digests["oracle"],
        "look": score.digests["look"],
    }


def _setting(score: Score, domains: Collection[str]) -> str:
    if len(score.sources) == 1:
        return SINGLE_SOURCE
    return LEAVE_ONE_OUT if len(score.sources) == len(domains) - 1 else CHOSEN_SOURCES


def _task(score: Score) -> Task:
    return score.sources, score.target


def _pairing(score: Score) -> Hashable:
    """Equal for two runs that differ in nothing but the methods."""
    rest = frozenset(without_methods(score.settings).items())
    return _task(score), score.seeds[:2], score.digests["oracle"], rest


@dataclass(frozen=True)
class _Variant:
    """Runs that differ only in seeds, sources and targets."""

    scores: list[Score]
    plain: dict[Hashable, Score]
    published: Published | None

    def cell(self, tasks: Sequence[Task]) -> Document | None:
        """The mean over these tasks, or None unless every one of them was run."""
        by_task = _group(self.scores, _task)
        groups = [by_task.get(task, []) for task in tasks]
        if not groups or not all(groups):
            return None
        scores = [score for group in groups for score in group]
        trials = list(_group(scores, lambda score: score.seeds).values())
        spread = len(trials) > 1 and all(len(trial) == len(tasks) for trial in trials)
        gains = [[g for score in group if (g := self._gain(score)) is not None] for group in groups]
        validated = [score.val_accuracy for score in scores if score.val_accuracy is not None]
        return {
            "accuracy": fmean(map(_accuracy, groups)),
            "deviation": stdev(map(_accuracy, trials)) if spread else None,
            "seeds": min(map(len, groups)),
            "gain": fmean(map(fmean, gains)) if all(gains) else None,
            "val_accuracy": fmean(validated) if validated else None,
            "published": self.published.accuracy(tasks) if self.published else None,
            "results": list(dict.fromkeys(str(score.file) for score in scores)),
        }

    def _gain(self, score: Score) -> float | None:
        twin = None if is_plain(score.settings) else self.plain.get(_pairing(score))
        return score.accuracy - twin.accuracy if twin else None

    def row(self, sources: Sequence[str] | None, tasks: Sequence[Task]) -> Document:
        targets = sorted({target for _, target in tasks})
        cells = {name: self.cell([task for task in tasks if task[1] == name]) for name in targets}
        return {
            "sources": sources and list(sources),
            "targets": {name: cell for name, cell in cells.items() if cell},
            "mean": self.cell(tasks),
        }


def _accuracy(scores: Sequence[Score]) -> float:
    return fmean(score.accuracy for score in scores)


def _table(scores: list[Score], setting: str) -> Document:
    first, tasks = scores[0], sorted({_task(score) for score in scores})
    targets = sorted({target for _, target in tasks})
    source_sets = sorted({sources for sources, _ in tasks})
    if setting != LEAVE_ONE_OUT:
        tasks = [(s, target) for s in source_sets for target in targets if target not in s]
    plain = {_pairing(score): score for score in scores if is_plain(score.settings)}
    groups = [
        part
        for equal in _group(scores, lambda score: frozenset(score.settings.items())).values()
        for part in _agreeing(equal, _run_facts)
    ]
    groups.sort(key=_order)
    names, usual = name_variants([group[0] for group in groups])

    rows, seen = [], Counter[str]()
    for name, group in zip(names, groups, strict=True):
        seen[name] += 1
        variant = _Variant(group, plain, closest(group))
        label = f"{name} (other inputs, {seen[name]})" if seen[name] > 1 else name
        lines = []
        if setting != LEAVE_ONE_OUT:
            for sources in sorted({score.sources for score in group}):
                lines.append(variant.row(sources, [task for task in tasks if task[0] == sources]))
        if setting == LEAVE_ONE_OUT or (setting == SINGLE_SOURCE and len(lines) > 1):
            lines.append(variant.row(None, tasks))
        rows += [_describe(variant, label) | line for line in lines if line["targets"]]
    return {
        "dataset": first.dataset,
        "dataset_fingerprint": first.dataset_fingerprint,
        "protocol": first.settings["protocol"],
        "backbone": first.settings["backbone"],
        "setting": setting,
        "domains": sorted({*targets, *(name for sources in source_sets for name in sources)}),
        "targets": targets,
        "settings": usual,
        "rows": rows,
        "warnings": _warnings(scores),
    }


def _order(group: Sequence[Score]) -> tuple[object, ...]:
    """Plain training first, then by the settings, with numbers in their own order."""
    settings = group[0].settings
    values = [
        (name, value, "") if isinstance(value, int | float) else (name, 0, value or "")
        for name, value in settings.items()
    ]
    return group[0].oracle, settings["dream"], settings["mode"] != "none", values


def _describe(variant: _Variant, label: str) -> Document:
    first, entry = variant.scores[0], variant.published
    differences = entry.differences(variant.scores) if entry else []
    return {
        "method": label + "*" * first.oracle,
        "recipes": sorted({score.recipe for score in variant.scores}),
        "oracle": first.oracle,
        "settings": first.settings,
        "published": entry
        and {"source": entry.cited, "comparable": not differences, "differences": differences},
    }


def _warnings(scores: Sequence[Score]) -> list[str]:
    warnings = []
    for target, group in sorted(_group(scores, lambda score: score.target).items()):
        if shared := max(score.also_in_sources for score in group):
            warnings.append(f"Up to {shared:,} images of {target} are left out: a source has them.")
        if unknown := max(score.unknown_classes for score in group):
            warnings.append(
                f"Up to {unknown:,} images of {target} count as wrong: no source has their class."
            )
    for name, label in SHARES.items():
        lowered = {s.file: used for s in scores if (used := s.shares_used[name]) < s.settings[name]}
        if lowered:
            shares = ", ".join(f"{share:g}" for share in sorted(set(lowered.values())))
            warnings.append(
                f"{len(lowered)} of these runs used a smaller {label} than was set: {shares}."
            )
    return warnings
