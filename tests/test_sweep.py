import json
import math
import shutil
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import scumble
from scumble.data.demo import generate
from scumble.data.workers import run_in_lanes
from scumble.manifests.cache import Cache
from scumble.manifests.errors import ScumbleError
from scumble.sweep_grid import SHIPPED, expand, read_grid
from scumble.sweep_plan import plan_runs
from scumble.sweep_run import sweep
from scumble.trainer import runner
from scumble.trainer.reporting import report
from tests.toy import QUICK, cli, cli_json, model_bytes, picture, refusal, saved

TINY = QUICK | {"size": 16, "epochs": 1, "max_steps": 1, "batch_size": 8}
PACS = {"checks": "art_painting", "grain": "cartoon", "stripes": "photo", "waves": "sketch"}
RUNS_FOR_ONE_TARGET = {
    "dream-ablation": 5,
    "dream-backbones": 2,
    "dream-benchmarks": 2,
    "dream-divergences": 4,
    "dream-single-source": 6,
    "dream-step-size": 22,
    "dream-temperature": 16,
    "headline": 8,
    "reproduce-dream": 13,
    "stylization-bias": 3,
    "stylization-officehome": 4,
    "stylization-p": 6,
    "stylization-pacs": 4,
    "stylization-style-sources": 8,
    "stylization-vlcs": 4,
    "tuning": None,  # It follows the default recipe, so its distinct runs change with that.
}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """A dataset with PACS's domains, some paintings, and room for what the sweeps share."""
    root = tmp_path_factory.mktemp("sweeps")
    generate(root / "toy", per_class=3, size=16)
    for name, renamed in PACS.items():
        (root / "toy" / name).rename(root / "toy" / renamed)
    saved(root / "art", map(picture, range(4)))
    return root


@pytest.fixture
def tiny(toy):
    return TINY | {"dataset": toy / "toy", "target": "sketch"}


def statuses(result):
    return [run["status"] for run in result["runs"]]


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.toml")))
def test_every_shipped_sweep_runs_reduced_and_gives_a_row_for_each_run(name, toy, tiny):
    if any(point.get("mode") == "painting" for point in read_grid(name, {})):
        tiny["paintings"] = toy / "art"
    result = cli_json("sweep", name, seed=0, cache=toy / "cache", out=toy / "runs", **tiny)
    runs = result["runs"]
    assert result["ok"]
    assert len(runs) == (RUNS_FOR_ONE_TARGET[name] or len(runs)) > 1
    rows = [row for t in report([run["run"] for run in runs])["tables"] for row in t["rows"]]
    assert len({file for row in rows for file in row["targets"]["sketch"]["results"]}) == len(runs)
    assert all(row["targets"]["sketch"]["seeds"] == 1 for row in rows)
    assert any(row["mean"]["gain"] is not None for row in rows)


@given(
    st.dictionaries(st.sampled_from("abc"), st.lists(st.integers(), min_size=1, max_size=3)),
    st.integers(1, 3),
)
def test_lists_are_crossed_with_each_other_and_with_variants(axes, variants):
    points = expand(axes | {"variant": [{"v": at} for at in range(variants)]}, {})
    assert len(points) == variants * math.prod(map(len, axes.values()))
    assert all(point[name] in axes[name] for point in points for name in axes)


def test_variants_override_their_file_and_options_override_both():
    table = {"p": 0.5, "Seeds": [0, 1], "lr": 1, "a": [{"p": 0, "lr": 2}, {}], "b": [{"size": 32}]}
    assert expand(table, {"seed": 7, "lr": 3}) == [
        {"p": 0, "seed": 7, "lr": 3, "size": 32},
        {"p": 0.5, "seed": 7, "lr": 3, "size": 32},
    ]


def test_dry_run_counts_only_needed_pairs_and_the_sweep_then_renders_just_those(tiny):
    options = tiny | {"recipe": "erm,scumble", "style_sources": "photo"}
    planned = cli_json("sweep", "--dry-run", **options)
    assert statuses(planned) == ["planned"] * 2
    [render] = planned["renders"]
    assert render["pairs"] == ["art_painting styled as photo", "cartoon styled as photo"]
    assert planned["to_render"] == 24
    assert planned["disk_bytes"] > 0
    assert not Path("runs").exists()
    assert not Cache().folders("pairs")

    first = cli("sweep", **options)
    assert "To render: 24 inter copies" in first.stderr
    assert "style_sources=photo" in first.stdout
    assert len(Cache().folders("pairs")) == 2
    again = cli_json("sweep", **options)
    assert (statuses(again), again["rendered"]) == (["skipped"] * 2, 0)


def test_a_swept_run_is_the_run_that_train_makes(tiny):
    [run] = sweep(**tiny)["runs"]
    alone = scumble.train(**tiny)
    assert Path(alone["run"]).name == Path(run["run"]).name
    swept, trained = (model_bytes(r["run"]) for r in (run, alone))
    assert swept == trained


def test_equal_runs_are_trained_once_whatever_their_recipe_is_called(tiny):
    result = sweep(**tiny, recipe="erm", dream_step=[0.1, 0.2], strength=[0.5, 1])
    assert statuses(result) == ["trained"]
    assert statuses(sweep(**tiny, p=0, dream=False)) == ["skipped"]


def test_one_model_serves_every_target_of_its_sources_also_later_ones(tiny):
    options = tiny | {"recipe": "erm", "sources": "photo"}
    assert statuses(sweep(**options)) == ["trained"]
    [run] = sweep(**options | {"target": ["sketch", "cartoon"]})["runs"]
    assert run["status"] == "skipped"
    assert set(json.loads(Path(run["run"], "result.json").read_text())["targets"]) == {
        "cartoon",
        "sketch",
    }


def test_runs_with_the_same_inputs_are_consecutive(toy):
    grid = {"seed": [0, 1], "p": [0, 0.1, 0.5], "dataset": toy / "toy", "stylizer": "small"}
    runs = plan_runs(expand(grid, {}), Cache(), Path("out"))
    assert [len(list(same)) for _, same in groupby(runs, lambda r: r.inputs)] == [2] * 4 + [4] * 4


def test_each_domainbed_trial_has_its_own_split_unless_one_is_named(tiny):
    def split_seeds(**options):
        result = sweep(**tiny, recipe="erm", seed=[1, 2], dry_run=True, **options)
        return [run["settings"]["split_seed"] for run in result["runs"]]

    assert split_seeds(protocol="domainbed") == [1, 2]
    assert split_seeds(protocol="domainbed", split_seed=5) == [5, 5]
    assert split_seeds() == [0, 0]


def test_options_make_a_grid_without_a_file(tiny):
    words = ["--both", "flip", "--sources", "photo", "--sources", "photo,cartoon", "--dry-run"]
    runs = cli_json("sweep", *words, **tiny, lr="0.1, 0.2")["runs"]
    assert len({(r["settings"]["flip"], r["settings"]["lr"], *r["sources"]) for r in runs}) == 8


@pytest.mark.parametrize("error", [ScumbleError("It diverged."), KeyError("a bug")])
def test_a_failed_run_is_reported_and_the_rest_go_on(error, tiny, monkeypatch):
    fit = runner.fit

    def failing(learner, *rest):
        if learner.recipe.seed == 0:
            raise error
        return fit(learner, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "fit", failing)
        outcome = cli("sweep", "--json", **tiny, recipe="erm", seed="0,1")
    result = json.loads(outcome.stdout)
    assert (outcome.exit_code, result["ok"]) == (1, False)
    assert statuses(result) == ["failed", "trained"]
    assert error.args[0] in result["runs"][0]["error"]
    assert statuses(sweep(**tiny, recipe="erm", seed=[0, 1])) == ["trained", "skipped"]


def test_two_devices_share_an_alternating_grid_evenly(tiny, monkeypatch):
    dealt = []

    def watched(work, queues, devices):
        dealt.extend(sorted(run.experiment.recipe.dream for run in queue) for queue in queues)
        return run_in_lanes(work, queues, devices)

    monkeypatch.setattr("scumble.sweep_run.run_in_lanes", watched)
    result = sweep(**tiny | {"device": "cpu,cpu"}, p=0, seed=[0, 1], dream=[False, True])
    assert statuses(result) == ["trained"] * 4
    assert [sum(queue) for queue in dealt] == [1, 1]
    assert all(Path(run["run"], "model.safetensors").exists() for run in result["runs"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p = [0.5, 2]", "between 0 and 1"),
        ("temprature = 1", "Did you mean temperature"),
        ("seed = []", "empty list"),
        ("seed = 1\nseeds = 2", "Both seed and seeds"),
        ("[variant]\np = 0", "[[variant]]"),
        ("sources = [38]", "in quotes"),
        ('sources = ["photo", "oil"]', "no domain 'oil'"),
        ('style_sources = "sketch"', "would leak"),
        ('mode = ["inter", "painting"]', "--paintings"),
        ('backbone = ["test_resnet", "resnet19"]', "no backbone 'resnet19'"),
        (f"seed = {[*range(101)]}\nstyle_seed = {[*range(101)]}", "over 10,000"),
        ("p: 1", "not TOML"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_anywhere_in_the_file_stops_the_sweep_before_any_work(text, message, tiny):
    Path("grid.toml").write_text(text)
    del tiny["backbone"]
    assert message in refusal("sweep", "grid.toml", **tiny)
    assert not Path("runs").exists()
    assert not Cache().folders("pairs")


def test_a_sweep_needs_a_dataset_and_an_unknown_name_lists_the_shipped_ones():
    assert "--dataset" in refusal("sweep")
    assert "headline" in refusal("sweep", "headlines")


def test_datasets_that_would_share_a_run_folder_are_refused(toy, tiny):
    copy = shutil.copytree(toy / "toy", "copy/toy")
    next(Path(copy, "sketch").glob("*/*.png")).unlink()
    with pytest.raises(ScumbleError, match="share a folder"):
        sweep(**tiny | {"dataset": [toy / "toy", copy]}, dry_run=True)
