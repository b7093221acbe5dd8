"""A model that saw no colour in training is never shown any."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

import scumble
from scumble.data.demo import SOURCES, generate
from tests.toy import QUICK, cli, picture, saved

BRIEF = QUICK | {"target": "waves", "recipe": "erm", "epochs": 1, "max_steps": 2}


def make_grey(paths, mode="L", **saving):
    for path in paths:
        Image.open(path).convert("L").convert(mode).save(path, **saving)


@pytest.fixture
def drab(shapes):
    """Grey sources, and a target in colour."""
    make_grey(path for name in SOURCES for path in (shapes / name).rglob("*.png"))
    return shapes


def is_grey(dataset, **options):
    return scumble.train(dataset, **BRIEF | options)["settings"]["grey"]


def test_grey_changes_what_the_model_is_shown_and_not_its_training(drab):
    assert "--no-grey" in cli("train", drab, out="grey", **BRIEF).stderr
    assert not is_grey(drab, grey=False, out="colour")
    assert_close(*(load_file(f"{run}/model.safetensors") for run in ("grey", "colour")))

    # Red and green of the same brightness.
    images = [Image.new("RGB", (48, 48), colour) for colour in [(255, 0, 0), (0, 130, 0)]]
    folder = saved("flat", images)

    def difference(run):
        red, green = (row["confidence"] for row in scumble.predict(run, folder))
        return abs(red - green)

    assert difference("grey") < difference("colour") / 10

    session = onnxruntime.InferenceSession(scumble.export_onnx("grey")["path"])
    [answers] = session.run(None, {"images": np.stack(images)})
    wanted = [row["confidence"] for row in scumble.predict("grey", folder)]
    assert answers.max(axis=1) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_grey_pictures_stored_as_lossy_colour_are_grey(shapes, format):
    make_grey(shapes.rglob("*.png"), "RGB", format=format, quality=40)
    assert is_grey(shapes)


def test_only_the_sources_decide(shapes):
    make_grey((shapes / "waves").rglob("*.png"))
    assert not is_grey(shapes)
    assert not is_grey(shapes, sources="waves,grain", target="checks")
    assert is_grey(shapes, sources="waves", target="checks")


@pytest.mark.parametrize(("strays", "grey"), [(1, True), (8, False)])
def test_a_stray_coloured_image_is_not_enough(strays, grey):
    dataset = generate(Path("many"), per_class=20, size=32)
    make_grey(dataset.rglob("*.png"))
    saved(dataset / "grain/disc", map(picture, range(strays)))
    assert is_grey(dataset) == grey


@pytest.mark.parametrize("recipe", ["stylization", "dream", "domainbed"])
def test_the_published_recipes_keep_the_colour(drab, recipe):
    assert not is_grey(drab, recipe=recipe, p=0)


def test_a_grey_run_never_takes_the_folder_or_the_row_of_one_in_colour(shapes):
    make_grey((shapes / "grain").rglob("*.png"))
    options = {name: value for name, value in BRIEF.items() if name != "target"}
    scumble.sweep(dataset=shapes, sources="each", out="runs", **options)
    [table] = scumble.report("runs")["tables"]
    assert {row["method"] for row in table["rows"]} == {"plain, grey from grain"}
    assert table["rows"][-1]["mean"]["seeds"] == 1

    scumble.train(shapes, sources="grain", grey=False, **options)
    [table] = scumble.report("runs")["tables"]
    from_grain = [row for row in table["rows"] if row["sources"] == ["grain"]]
    assert sorted(row["method"] for row in from_grain) == ["plain", "plain, grey from grain"]
    for row in from_grain:
        [path] = row["mean"]["results"]
        assert json.loads(Path(path).read_text())["settings"]["grey"] == ("grey" in row["method"])
