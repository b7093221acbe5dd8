import os
import shutil

# Test workers share two cores, and nothing may reach the network or a user's folders.
os.environ |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "HF_HUB_DISABLE_TELEMETRY": "1"}

import pytest
from hypothesis import settings

import scumble
from scumble.data.demo import generate
from tests.toy import LOOK, QUICK

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCUMBLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SCUMBLE_DATA", str(tmp_path / "datasets"))


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Made once and never changed: `shapes`, its inter copies in `cache`, and a `run` on waves."""
    root = tmp_path_factory.mktemp("shared")
    generate(root / "shapes", per_class=5, size=32)
    scumble.stylize(root / "shapes", cache=root / "cache", **LOOK)
    scumble.train(root / "shapes", target="waves", cache=root / "cache", out=root / "run", **QUICK)
    return root


@pytest.fixture
def shapes(shared, tmp_path):
    """A test's own copy of 4 domains × 4 classes × 5 images."""
    return shutil.copytree(shared / "shapes", tmp_path / "shapes")


@pytest.fixture
def stylized(shared, shapes, tmp_path):
    """`shapes`, with its inter copies in the test's default cache."""
    shutil.copytree(shared / "cache", tmp_path / "cache")
    return shapes


@pytest.fixture
def tolerant(monkeypatch):
    """One of the toy's few validation images is worth more than a finished model may lose."""
    monkeypatch.setattr("scumble.trainer.finishing.TOLERANCE", 1)
