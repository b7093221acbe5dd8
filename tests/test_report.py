import base64
import copy
import csv
import json
import shutil
import statistics
import subprocess
import sys
from dataclasses import asdict
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scumble.data.benchmarks import benchmark_called
from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import publish_json
from scumble.manifests.hashes import digest_json
from scumble.sweep_grid import read_grid
from scumble.trainer.published import published
from scumble.trainer.recipe import load_recipe
from scumble.trainer.reporting import report
from tests.toy import cli, cli_json, refusal

PACS = benchmark_called("pacs").domains
PLAIN = {"mode": "none", "p": 0, "dream": False}


@pytest.fixture
def write(shared):
    """Write a real run's result.json again, as if it came from PACS with other settings."""
    real = json.loads((shared / "run" / "result.json").read_text())

    def write(accuracy, target="sketch", sources=None, recipe="stylization", top=(), **changes):
        sources = sources or [name for name in PACS if name != target]
        chosen = asdict(load_recipe(recipe, {"mode": "inter"} | changes))
        run = copy.deepcopy(real) | {
            "dataset": "pacs",
            "recipe": recipe,
            "settings": chosen,
            "sources": sources,
            "oracle": [target] * (chosen["select"] == "oracle"),
            "fingerprint": f"{sources} {chosen['split_seed']}",
            "weights": f"{chosen['backbone']}.tv_in1k",
            "train_images": sum(PACS.get(name, 0) for name in sources) - real["val_images"],
            **dict(top),
        }
        score = {"accuracy": accuracy, "images": PACS.get(target, 1), "fingerprint": target}
        run["targets"] = {target: run["targets"]["waves"] | score}
        path = Path("runs", digest_json(run)[:12], "result.json")
        publish_json(path, run)
        return path

    return write


def rows():
    [table] = report()["tables"]
    return {row["method"]: row for row in table["rows"]}


def edit(path, change):
    run = json.loads(path.read_text())
    change(run)
    path.write_text(json.dumps(run))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.texts = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=4))
def test_cells_hold_the_mean_and_deviation_over_seeds(write, trials):
    shutil.rmtree("runs", ignore_errors=True)
    for seed, (photo, sketch) in enumerate(trials):
        write(photo, "photo", seed=seed, split_seed=seed)
        write(sketch, "sketch", seed=seed, split_seed=seed)
    [row] = rows().values()
    photos, means = [photo for photo, _ in trials], [sum(trial) / 2 for trial in trials]
    for cell, values in ((row["targets"]["photo"], photos), (row["mean"], means)):
        assert cell["accuracy"] == pytest.approx(statistics.mean(values))
        assert cell["deviation"] == pytest.approx(statistics.stdev(values))
        assert cell["seeds"] == len(trials)


def test_a_blend_that_was_lowered_is_said(write):
    def warnings():
        return report()["tables"][0]["warnings"]

    write(0.5, recipe="scumble", top={"bn_blend_used": 0.3})
    write(0.5, recipe="stylization")
    assert warnings() == []
    for seed, share in enumerate([0.15, 0, 0.15], 1):
        write(0.5, recipe="scumble", seed=seed, top={"bn_blend_used": share})
    assert warnings() == ["3 of these runs used a smaller batch-norm blend than was set: 0, 0.15."]


def test_a_share_of_own_statistics_that_was_lowered_is_said(write):
    write(0.5, own_statistics=0.2, top={"own_statistics_used": 0.1})
    [warning] = report()["tables"][0]["warnings"]
    assert warning == "1 of these runs used a smaller share of own statistics than was set: 0.1."


def test_a_row_that_lacks_a_target_has_no_mean(write):
    write(0.9, "photo", **PLAIN)
    write(0.5, "sketch", **PLAIN)
    write(0.95, "photo")
    assert rows()["plain"]["mean"]["accuracy"] == pytest.approx(0.7)
    assert rows()["inter p=0.1"]["mean"] is None


def test_gain_is_only_over_plain_training_with_all_else_equal(write):
    write(0.70, **PLAIN)
    write(0.10, **PLAIN, seed=5)
    write(0.75)
    write(0.78, dream=True, strength=0.5)
    write(0.90, lr=0.5)
    write(0.90, p=0.5, seed=6)
    assert {name: row["mean"]["gain"] for name, row in rows().items()} == {
        "plain": None,
        "inter p=0.1": pytest.approx(0.05),
        "inter p=0.1 + dream, strength=0.5": pytest.approx(0.08),
        "inter p=0.1, lr=0.5": None,
        "inter p=0.5": None,
    }


@pytest.mark.parametrize(
    "change",
    [
        {"epochs": 3},
        {"protocol": "domainbed"},
        {"backbone": "alexnet"},
        {"select": "oracle"},
        {"sources": ["cartoon", "photo"]},
        {"top": {"dataset_fingerprint": "other images"}},
        {"top": {"fingerprint": "another split of the same images"}},
        {"top": {"stylizer_digest": "refitted"}},
        {"top": {"manifests": ["other stylizer weights under the same name"]}},
        {"top": {"weights_digest": "other starting weights"}},
        {"top": {"style_sources": ["photo"]}},
    ],
    ids=str,
)
def test_runs_that_differ_in_more_than_seeds_are_never_pooled(write, change):
    write(0.2)
    write(0.8, seed=1, **change)
    means = [row["mean"] for table in report()["tables"] for row in table["rows"]]
    assert sorted(mean["accuracy"] for mean in means) == [0.2, 0.8]


def test_a_run_counts_once_however_often_it_is_copied_or_named(write):
    path = write(0.2)
    write(0.8, seed=1)
    shutil.copy(path, "runs/kept.json")
    shutil.copy(path, "elsewhere.json")
    result = report(["runs", "runs", path.parent, "elsewhere.json"])
    [row] = result["tables"][0]["rows"]
    assert (row["mean"]["seeds"], row["mean"]["accuracy"]) == (2, 0.5)
    assert "counts once" in result["notes"][0]


def test_single_sources_form_a_matrix_beside_the_published_one(write):
    for at, source in enumerate(PACS):
        for target in PACS.keys() - {source}:
            write(at / 10, target, [source], "dream", backbone="resnet18", mode="none")
    write(0.9, recipe="dream", backbone="resnet18", mode="none")
    usual, matrix = report()["tables"]
    assert (usual["setting"], matrix["setting"]) == ("leave one out", "single source")
    *by_source, overall = matrix["rows"]
    assert [row["sources"] for row in by_source] == [[name] for name in PACS]
    assert [row["mean"]["accuracy"] for row in by_source] == pytest.approx([0, 0.1, 0.2, 0.3])
    assert all(set(row["targets"]) == PACS.keys() - set(row["sources"]) for row in by_source)
    assert by_source[2]["targets"]["art_painting"]["published"] == pytest.approx(0.6724)
    assert overall["targets"]["sketch"]["accuracy"] == pytest.approx(0.1)
    assert overall["mean"]["published"] == pytest.approx(0.6356)


def test_the_papers_own_settings_are_comparable_and_a_reduced_run_says_how_it_is_not(write):
    for target in PACS:
        write(0.8, target)
    write(0.8, size=64, epochs=2)
    write(0.8, lr=0.002, top={"train_images": 100})
    write(0.8, p=0.2)
    found = rows()
    assert found["inter p=0.1"]["published"]["comparable"]
    assert found["inter p=0.1"]["mean"]["published"] == pytest.approx(0.8455)
    assert found["inter p=0.1, size=64, epochs=2"]["published"]["differences"] == [
        "size 64 (paper: 224)",
        "epochs 2 (paper: 80)",
    ]
    assert "other numbers of images" in found["inter p=0.1, lr=0.002"]["published"]["differences"]
    assert found["inter p=0.2"]["published"] is None
    shown = cli("report").stdout
    assert "published, not comparable" in shown
    assert "(79.9)" in shown


@pytest.mark.parametrize(
    "change",
    [{"backbone": "resnet34"}, {"protocol": "domainbed"}, {"top": {"dataset": "mine"}}],
    ids=str,
)
def test_no_figure_is_shown_from_another_backbone_protocol_or_dataset(write, change):
    write(0.8, **change)
    assert rows()["inter p=0.1"]["published"] is None


@pytest.mark.parametrize(
    "name",
    [
        *("stylization-pacs", "stylization-p", "stylization-bias"),
        *("dream-backbones", "dream-divergences", "dream-step-size", "dream-temperature"),
    ],
)
def test_a_shipped_sweep_has_the_settings_of_its_papers_table(write, name):
    for point in read_grid(name, {"seed": 0, "paintings": "paintings"}):
        del point["dataset"]
        write(0.8, **point | ({"mode": "none"} if point["recipe"] == "dream" else {}))
    found = [row for table in report()["tables"] for row in table["rows"]]
    methods = [row for row in found if row["settings"]["p"] or row["settings"]["dream"]]
    assert methods
    assert all(row["published"]["comparable"] for row in methods)


def test_published_means_agree_with_their_figures():
    whole = [entry for entry in published() if entry.mean and all(entry.tasks.values())]
    assert len(whole) > 50
    for entry in whole:  # The papers' own sums are off by up to half a point.
        assert statistics.mean(entry.tasks.values()) == pytest.approx(entry.mean, abs=0.006)


def test_oracle_runs_are_starred_in_every_format(write):
    write(0.812, select="oracle")
    shown = cli("report", *(f"--out=r.{suffix}" for suffix in ("md", "tex", "csv", "html")))
    for text, star in [
        (shown.stdout, "*"),
        (Path("r.html").read_text(), "*"),
        (Path("r.md").read_text(), r"\*"),
        (Path("r.tex").read_text(), "{*}"),
    ]:
        assert f"81.2{star}" in text
        assert f"81.5{star}" in text  # The paper's own oracle figure.
        assert "Oracle selection" in text
    assert "inter p=0.1*,True" in Path("r.csv").read_text()


def test_names_stay_text_in_every_format(write):
    names = ["=1+1", "<b>", "a_b%", "x|y\n\x1b[2J", "[red]\udcff"]
    for name in names:
        path = write(0.5, name, [other for other in names if other != name])
    mistake = {"path": '"><b>', "label": "<b>", "predicted": "</svg><b>", "confidence": 1}
    changes = {"confusion": {"<b>": {"=1+1": 2}}, "mistakes": [mistake | {"picture": "\0"}]}
    edit(path, lambda run: run["targets"][name].update(changes))
    shown = cli("report", *(f"--out=r.{suffix}" for suffix in ("md", "tex", "csv", "html"))).stdout
    spelled = [*names[:3], r"x|y\n\x1b[2J", r"[red]\udcff"]
    page = Page("r.html")
    assert all(name in shown and name in page.texts for name in spelled)
    assert "b" not in page.tags
    assert r"| &lt;b&gt; | =1+1 | \[red\]\\udcff | a\_b% | x\|y" in Path("r.md").read_text()
    assert r"\textless{}b\textgreater{} & =1+1 & {[}red{]}" in Path("r.tex").read_text()
    assert r"a\_b\%" in Path("r.tex").read_text()
    with open("r.csv", newline="") as file:
        assert {line["target"] for line in csv.DictReader(file)} == {"'=1+1", *spelled[1:], ""}


def test_the_page_holds_a_real_runs_curves_confusion_and_pictures(shared):
    result = cli_json("report", shared / "run", out="page.html")
    score = json.loads((shared / "run" / "result.json").read_text())["targets"]["waves"]
    assert result["tables"][0]["rows"][0]["mean"]["accuracy"] == score["accuracy"]
    page = Page("page.html")
    assert page.tags.count("polyline") == 3
    assert set(score["confusion"]) <= set(page.texts)
    pictures = [(shared / "run" / mistake["picture"]).read_bytes() for mistake in score["mistakes"]]
    assert [base64.b64decode(source.partition(",")[2]) for source in page.sources] == pictures != []


def test_of_hundreds_of_classes_the_page_shows_the_worst(write):
    confusion = {f"c{at}": {f"c{at}": at, "c344": 1} for at in range(344)}
    edit(write(0.5), lambda run: run["targets"]["sketch"].update(confusion=confusion))
    report(out="page.html")
    assert confusion.keys() & Page("page.html").texts == {f"c{at}" for at in range(12)}


def test_a_run_cannot_make_the_report_read_outside_its_folder(shared, write):
    path, outside = write(0.5), Path("private").resolve()
    shutil.copytree(shared / "run", outside)
    secret = next(outside.glob("mistakes/*.jpg"))
    (path.parent / "file.jpg").symlink_to(secret)
    (path.parent / "folder").symlink_to(secret.parent)
    (path.parent / "other.json").symlink_to(outside / "result.json")
    ways = [
        str(secret),
        f"../../private/mistakes/{secret.name}",
        "file.jpg",
        f"folder/{secret.name}",
    ]
    mistake = {"label": "a", "predicted": "b", "confidence": 1}
    mistakes = [mistake | {"path": way, "picture": way} for way in ways]
    edit(path, lambda run: run["targets"]["sketch"].update(mistakes=mistakes))
    result = report(out="page.html")
    assert len(result["tables"]) == 1
    assert Page("page.html").sources == []
    assert set(ways) <= set(Page("page.html").texts)


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: run.pop("settings"),
        lambda run: run["settings"].update(lr=[1]),
        lambda run: run["targets"]["sketch"].update(accuracy=float("nan")),
        lambda run: run.update(history=7),
        lambda run: run.update(format=99),
    ],
)
def test_a_damaged_result_is_named_and_the_others_are_reported(write, damage):
    write(0.5)
    edit(path := write(0.9, seed=1), damage)
    result = report()
    assert result["tables"][0]["rows"][0]["mean"]["accuracy"] == 0.5
    assert str(path) in result["notes"][0]
    with pytest.raises(ScumbleError, match=path.parent.name):
        report(path)


def test_mistakes_in_the_command_name_their_fix(write):
    assert "does not exist" in refusal("report")
    publish_json(Path("runs/begun/settings.json"), {})
    assert "begun is not finished" in refusal("report")
    write(0.5)
    assert ".html" in refusal("report", out="table.pdf")


def test_a_report_imports_no_torch(write):
    write(0.5)
    code = (
        "import sys; from scumble.trainer.reporting import report; report(out='page.html'); "
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
