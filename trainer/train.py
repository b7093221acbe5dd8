"""The training stage: one run, or one for every held-out domain."""

from pathlib import Path
from statistics import fmean
from typing import Any

from scumble.data.pairs import Job
from scumble.manifests.cache import Cache
from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import file_name, publish_json
from scumble.manifests.hashes import digest_json
from scumble.trainer.experiment import plan_experiments
from scumble.trainer.recipe import DEFAULT_RECIPE, TrainRuntime, load_recipe
from scumble.trainer.run_folder import (
    RESULT_NAME,
    RUN_FORMAT,
    SETTINGS_NAME,
    RunFolder,
    read_document,
)
from scumble.trainer.sources import Names


def train(
    dataset: str | Path,
    *,
    target: Names = None,
    sources: Names = None,
    style_sources: Names = None,
    recipe: str | Path = DEFAULT_RECIPE,
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train on `dataset`'s sources with copies that `stylize` has rendered, and score the targets.

    The options are those of `scumble train`, with underscores, and so is the result.
    """
    runtime = TrainRuntime.take(options)
    job = Job.open(dataset, load_recipe(recipe, options), Cache(runtime.cache))
    experiments = plan_experiments(job, recipe, target, sources, style_sources)
    first, several = experiments[0], len(experiments) > 1
    if out is None:
        held_out = [] if several or len(first.targets) != 1 else [first.targets[0].name]
        tag = digest_json([e.tag for e in experiments])[:8] if several else first.tag
        name = "-".join([first.name, *held_out, tag])
        out = Path("runs", file_name(job.dataset.name), file_name(name))
    out = Path(out).expanduser()
    paths = [out / file_name(e.targets[0].name) for e in experiments] if several else [out]
    if several:
        _check_summary_folder(out, paths)
    unfinished = []
    for experiment, path in zip(experiments, paths, strict=True):
        folder = RunFolder(path, experiment.description)
        folder.check()
        if folder.result() is None:
            experiment.require_copies()
            unfinished.append(experiment)

    from scumble.trainer.runner import Runner

    runner = Runner(runtime, unfinished)
    results = [runner.run(*planned) for planned in zip(experiments, paths, strict=True)]
    if not several:
        return results[0]
    summary = _summary(results) | {"run": str(out), "runs": [path.name for path in paths]}
    if runner.team.leads:
        publish_json(out / RESULT_NAME, summary)
    return summary


def _check_summary_folder(out: Path, paths: list[Path]) -> None:
    taken = out.is_file() or (out / SETTINGS_NAME).exists()
    if not taken and (out / RESULT_NAME).exists():
        taken = read_document(out / RESULT_NAME).get("runs") != [path.name for path in paths]
    if taken:
        raise ScumbleError(f"{out} holds other results. Choose another --out, or delete it first.")


def _summary(results: list[dict[str, Any]]) -> dict[str, Any]:
    targets = {name: score for result in results for name, score in result["targets"].items()}
    validated = [r["val_accuracy"] for r in results if r["val_accuracy"] is not None]
    return {
        "format": RUN_FORMAT,
        **{key: results[0][key] for key in ("dataset", "recipe", "settings", "weights", "skipped")},
        "oracle": [name for result in results for name in result["oracle"]],
        "val_accuracy": fmean(validated) if validated else None,
        "stylized_fraction": fmean(result["stylized_fraction"] for result in results),
        "resumed_from_epoch": max(result["resumed_from_epoch"] for result in results),
        "mean_accuracy": fmean(score["accuracy"] for score in targets.values()),
        "targets": targets,
    }
