import re
import shlex
from dataclasses import asdict
from pathlib import Path

import click
import pytest

from scumble import report
from scumble.cli import main
from scumble.trainer.comparison import SINGLE_SOURCE
from scumble.trainer.recipe import in_use, load_recipe
from scumble.trainer.run_folder import read_document

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RESULTS = ROOT / "docs/results"
FULL_SIZE = sorted(
    p for name in ("default", "no-blend", "blend") for p in RESULTS.glob(f"{name}/*")
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_python_page_runs(stylized):
    names = {}
    for block in blocks(ROOT / "docs/python.md", "python"):
        exec(block, names)
    assert names["loss"].isfinite()
    assert (names["dreams"] != names["batch"][names["paired"]]).any()


def test_a_shard_reads_with_plain_h5py_as_the_cache_page_says(stylized):
    [block], names = blocks(ROOT / "docs/cache.md", "python"), {}
    exec(block, names)
    assert names["image"].size == (48, 48)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_the_options_shown(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith(("scumble ", ".venv/bin/scumble ")):
            command, words = main, shlex.split(line, comments=True)[1:]
            while isinstance(command, click.Group):
                command = command.commands[words.pop(0)]
            assert command.make_context(command.name, words).params


@pytest.mark.parametrize("path", FULL_SIZE, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_full_size_results_are_those_of_todays_recipes(path):
    result = read_document(path)
    settings = in_use(result["settings"])
    chosen = {name: settings[name] for name in ("backbone", "seed", "mode")}
    if path.parent.name == "no-blend" or path.stem.endswith("-off"):
        chosen["bn_blend"] = 0
    recipe = load_recipe(result["recipe"], chosen)
    epochs, steps = recipe.length(result["train_images"])
    as_given = in_use(asdict(recipe))
    assert settings in (as_given, as_given | {"epochs": epochs, "epoch_steps": steps})


@pytest.mark.parametrize("source", ["art_painting", "cartoon", "photo", "sketch"])
@pytest.mark.parametrize(("recipe", "mode"), [("scumble", "intra"), ("erm", "none")])
def test_the_results_from_one_source_are_those_of_todays_whole_recipe(recipe, mode, source):
    result = read_document(RESULTS / f"blend/{recipe}-from-{source}-on.json")
    assert in_use(result["settings"]) == in_use(asdict(load_recipe(recipe, {"mode": mode})))
    assert result["sources"] == [source] and len(result["targets"]) == 3


def test_the_report_of_all_results_names_a_papers_recipe():
    methods = [row["method"] for table in report(RESULTS)["tables"] for row in table["rows"]]
    assert "inter p=0.1, recipe=stylization" in methods


@pytest.mark.parametrize("folder", sorted(RESULTS.glob("*/")), ids=lambda path: path.name)
def test_the_results_page_has_the_figures_of_its_files(folder):
    page, tables = (ROOT / "docs/results.md").read_text(), report(folder)["tables"]
    rows = [(table["setting"], row) for table in tables for row in table["rows"]]
    assert rows
    for setting, row in rows:
        if row["sources"] or setting != SINGLE_SOURCE:
            figures = [f"{100 * cell['accuracy']:.1f}" for cell in row["targets"].values()]
            assert re.search("( ± ...)?[ |]+".join(figures), page), row["method"]
