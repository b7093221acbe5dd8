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
HEADLINE = sorted(ROOT.glob("docs/results/default/*.json"))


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


@pytest.mark.parametrize("path", HEADLINE, ids=lambda path: path.stem)
def test_the_headline_results_are_those_of_todays_recipes_without_the_blend(path):
    result = read_document(path)
    settings = in_use(result["settings"])
    chosen = {name: settings[name] for name in ("backbone", "seed", "mode")}
    recipe = load_recipe(result["recipe"], chosen | {"bn_blend": 0})
    epochs, steps = recipe.length(result["train_images"])
    assert in_use(asdict(recipe)) | {"epochs": epochs, "epoch_steps": steps} == settings


@pytest.mark.parametrize("source", ["art_painting", "cartoon", "photo", "sketch"])
@pytest.mark.parametrize(("recipe", "mode"), [("scumble", "intra"), ("erm", "none")])
def test_the_results_from_one_source_are_those_of_todays_whole_recipe(recipe, mode, source):
    result = read_document(ROOT / f"docs/results/blend/{recipe}-from-{source}-on.json")
    assert in_use(result["settings"]) == in_use(asdict(load_recipe(recipe, {"mode": mode})))
    assert result["sources"] == [source] and len(result["targets"]) == 3


def test_the_results_page_has_the_figures_of_its_files():
    page, tables = (ROOT / "docs/results.md").read_text(), report(ROOT / "docs/results")["tables"]
    rows = [(table["setting"], row) for table in tables for row in table["rows"]]
    assert "inter p=0.1, recipe=stylization" in [row["method"] for _, row in rows]
    for setting, row in rows:
        if row["sources"] or setting != SINGLE_SOURCE:
            figures = [f"{100 * cell['accuracy']:.1f}" for cell in row["targets"].values()]
            assert re.search("( ± ...)?[ |]+".join(figures), page), row["method"]
