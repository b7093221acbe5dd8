"""What format version 1 wrote must open for ever. Never regenerate tests/stored."""

import json
import shutil
from pathlib import Path

import pytest

import scumble
from tests.toy import cli_json, refusal

LOOK = {"stylizer": "small", "size": 48}
TRAIN = LOOK | {"target": "waves", "backbone": "test_efficientnet", "pretrained": False}
TRAIN |= {
    "recipe": "recipe.toml",
    "dream_every": 1,
    "warmup": 0,
    "edges": 0,
    "class_consistency": 0,
}


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(Path(__file__).parent / "stored/1", tmp_path, dirs_exist_ok=True)


def test_the_stored_cache_is_sound_and_is_reused_whole():
    assert cli_json("cache", "verify")["ok"]
    result = scumble.export("shapes", "out", **LOOK)
    assert (result["rendered"], result["reused"], result["exported"]) == (0, 36, 36)


def test_the_stored_run_gives_its_answers_and_its_report():
    wanted = json.loads(Path("predictions.json").read_text())
    found = scumble.predict("finished", "shapes/waves")
    assert [row["label"] for row in found] == [row["label"] for row in wanted]
    confidences = [row["confidence"] for row in wanted]
    assert [row["confidence"] for row in found] == pytest.approx(confidences, abs=1e-3)
    [table] = scumble.report("finished")["tables"]
    accuracy = scumble.evaluate("finished", "shapes")["targets"]["waves"]["accuracy"]
    assert table["rows"][0]["targets"]["waves"]["accuracy"] == accuracy


def test_stored_runs_are_recognised_and_resumed():
    recipe = Path("recipe.toml")
    recipe.write_text(recipe.read_text().replace("head_epochs = 0", ""))
    assert "differs in: edges" in refusal("train", "shapes", out="finished", **TRAIN | {"edges": 1})
    finished = scumble.train("shapes", out="finished", **TRAIN)
    assert finished["resumed_from_epoch"] == 2
    assert finished["bn_blend_used"] == finished["targets"]["waves"]["bn_blend_used"] == 0
    resumed = scumble.train("shapes", out="unfinished", **TRAIN)
    assert resumed["resumed_from_epoch"] == 1
    assert [epoch["epoch"] for epoch in resumed["history"]] == [1, 2]
