from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from scumble.data import duplicates
from scumble.data.load import load_images
from scumble.manifests.cache import Cache
from scumble.manifests.upkeep import remove_everything
from tests.toy import picture, saved


def domain(folder, images, suffix="png"):
    return load_images(saved(folder, images, suffix), Cache().root).domains[0]


def find(ours, *others):
    return duplicates.find_duplicates(ours, others, Cache())


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
    """Two domains, the first longer than a batch."""
    root = tmp_path_factory.mktemp("benchmark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCUMBLE_CACHE", str(root / "cache"))
        first = domain(root / "first", map(picture, range(150)))
        return first, domain(root / "second", map(picture, range(150, 160)), "bmp")


@settings(max_examples=15)
@given(
    seed=st.integers(0, 159),
    sides=st.tuples(st.integers(48, 300), st.integers(48, 300)),
    margin=st.integers(0, 1),
    gamma=st.floats(0.5, 2),
    mirrored=st.booleans(),
)
def test_another_scan_is_found_and_another_picture_is_not(
    benchmark, tmp_path_factory, seed, sides, margin, gamma, mirrored
):
    scan = ImageOps.crop(picture(seed), margin).point(lambda v: 255 * (v / 255) ** gamma)
    scan = (ImageOps.mirror(scan) if mirrored else scan).resize(sides)
    ours = domain(tmp_path_factory.mktemp("ours"), [picture(1000 + seed), scan], "jpg")
    paths = [path for part in benchmark for path in part.paths]
    assert find(ours, *benchmark) == {1: paths[seed]}


def test_images_that_are_all_framed_alike_are_not_duplicates():
    alike = [Image.blend(picture(seed), picture(999), 0.6) for seed in range(40)]
    ours = domain("ours", [*alike[30:], alike[7].resize((70, 50))])
    assert find(ours, domain("theirs", alike[:30])) == {10: "007.png"}


def test_a_picture_that_the_dataset_repeats_is_found():
    theirs = domain("theirs", [picture(0).resize((90 + at, 90)) for at in range(8)])
    assert find(domain("ours", [picture(0), picture(1)]), theirs).keys() == {0}


def test_the_outcome_is_remembered_until_an_image_changes(monkeypatch):
    ours, theirs = domain("ours", [picture(0), picture(1)], "jpg"), domain("theirs", [picture(0)])
    assert find(ours, theirs) == {0: "000.png"}
    with monkeypatch.context() as patch:
        patch.delattr(duplicates, "decode")
        assert find(ours, theirs) == {0: "000.png"}
    assert find(ours, domain("theirs", [picture(1).resize((50, 50))])) == {1: "000.png"}
    remove_everything(Cache())
    assert not list(Path("cache/index").iterdir())
