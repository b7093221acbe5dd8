import json
import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from scumble.data import row_groups
from scumble.data.benchmarks import benchmarks
from scumble.data.decode import decode
from scumble.data.load import load_dataset
from scumble.data.locations import hdf5_location
from scumble.data.options import DataOptions
from scumble.manifests.errors import ScumbleError
from tests.data.builders import (
    PACS_CLASSES,
    PACS_DOMAINS,
    by_folders,
    counts,
    grid,
    labelled,
    load,
    pacs_parquet,
    parquet,
    picture,
    pixels,
    tree,
    write,
)

PACS = grid(PACS_DOMAINS, PACS_CLASSES)
DOMAINNET = ["clipart", "infograph", "painting", "quickdraw", "real", "sketch"]
VLCS_CLASSES = ["bird", "car", "chair", "dog", "person"]


def test_the_table_adds_up_to_the_published_totals():
    totals = {benchmark.title: sum(benchmark.domains.values()) for benchmark in benchmarks()}
    published = {
        "PACS": 9_991,
        "VLCS": 10_729,
        "OfficeHome": 15_588,
        "TerraIncognita": 24_788,
        "DomainNet": 586_575,
    }
    assert published.items() <= totals.items()


@pytest.mark.parametrize(
    ("name", "folder", "domain"),
    [
        ("pacs", "PACS", "photo"),
        ("PACS", "pacs/images", "photo"),
        ("office-home", "OfficeHomeDataset_10072016", "Real World"),
        ("OfficeHome", "office_home_dg", "real_world"),
        ("TerraIncognita", "terra_incognita", "location_38"),
        ("domainnet", "domain_net", "real"),
    ],
)
def test_a_name_finds_its_folder_and_other_counts_are_reported(data_folder, name, folder, domain):
    tree(data_folder / folder, grid([domain], "ab"))
    dataset = load_dataset(name, DataOptions(), data_folder / ".cache")
    assert dataset.name == name.lower().replace("-", "")
    assert counts(dataset).keys() == {domain}
    assert "differs from the published" in dataset.notes[-1] and "4 images" in dataset.notes[-1]


def test_an_unknown_name_lists_the_known_ones(tmp_path):
    with pytest.raises(ScumbleError, match="one of: pacs, vlcs"):
        load_dataset("pax", DataOptions(), tmp_path)


def test_ones_own_data_is_not_taken_for_a_benchmark(root):
    dataset = load(tree(root, grid(PACS_DOMAINS, "ab")))
    assert (dataset.name, dataset.notes) == ("set", [])


def test_vlcs_with_split_folders_counts_no_image_twice(root):
    domains = ["CALTECH", "LABELME", "PASCAL", "SUN"]
    tree(root, grid(domains, ["train", "crossval", "test"], "01234", count=1))
    for domain in domains:
        for label in "01234":
            for split in ("train", "crossval"):
                content = (root / domain / split / label / "0.png").read_bytes()
                write(root / domain / "full" / label / f"{split}.png", content)
    dataset = load(root)
    assert (dataset.name, dataset.classes) == ("vlcs", VLCS_CLASSES)
    assert counts(dataset) == dict.fromkeys(domains, (15, 5, 5, 5))
    assert labelled(dataset)["SUN/test/3/0.png"] == ("SUN", "dog")
    assert dataset.domain("voc2007").name == "PASCAL"
    assert dataset.domain("sun").scored_part == "the test split"
    assert counts(load(root, protocol="domainbed")) == dict.fromkeys(domains, (15, 12, 3, 12))


def test_domainnet_follows_its_lists_and_validates_on_test(root):
    tree(root, grid(DOMAINNET, ["The_Mona_Lisa", "train"], count=3))
    for domain in DOMAINNET:
        for number, split in enumerate(["train", "test"]):
            lines = f"{domain}/train/{number}.png 0\n{domain}/The_Mona_Lisa/{number}.png 1\n"
            write(root / f"splits/{domain}_{split}.txt", lines)
            write(root / f"splits_mini/{domain}_{split}.txt", lines.splitlines()[0])
    dataset = load(root)
    assert (dataset.name, dataset.classes) == ("domainnet", ["The_Mona_Lisa", "train"])
    assert counts(dataset) == dict.fromkeys(DOMAINNET, (4, 2, 2, 2))


def test_terra_incognita_is_read_from_its_annotations(root):
    tree(root / "eccv_18_all_images_sm", [f"{number}.jpg" for number in range(4)])
    document = {
        "categories": [
            {"id": 1, "name": "cat"},
            {"id": 5, "name": "dog"},
            {"id": 9, "name": "car"},
        ],
        "images": [
            {"id": f"i{n}", "file_name": f"{n}.jpg", "location": place}
            for n, place in enumerate([38, 100, 7, 38])
        ],
        "annotations": [
            {"image_id": f"i{n}", "category_id": category}
            for n, category in [(0, 1), (0, 1), (1, 1), (1, 5), (2, 1), (3, 9)]
        ],
    }
    file = write(root / "eccv_18_annotation_files/train_annotations.json", json.dumps(document))
    expected = ["location_38/cat/0.jpg", "location_100/cat/1.jpg", "location_100/dog/1.jpg"]
    assert labelled(load(root)) == by_folders(expected)
    (root / "eccv_18_all_images_sm/1.jpg").unlink()
    with pytest.raises(ScumbleError, match="1 file that does not exist"):
        load(root)
    write(file, "{")
    with pytest.raises(ScumbleError, match="not a whole annotation file"):
        load(root)


def test_terra_incognitas_landscape_is_its_empty(tmp_path):
    root = tree(tmp_path / "terra_incognita", grid(["location_38"], ["cat", "landscape"]))
    assert load(root).classes == ["cat", "empty"]


@pytest.mark.parametrize("protocol", ["papers", "domainbed"])
def test_pacs_in_parquet_is_pacs_in_folders(root, tmp_path, protocol):
    pacs_parquet(root / "data/train-00000-of-00001.parquet")
    packed = load(tree(root, ["teaser.png"]), protocol=protocol)
    loose = load(tree(tmp_path / "loose", PACS), protocol=protocol)
    assert (packed.name, labelled(packed)) == ("pacs", by_folders(PACS))
    for ours, theirs in zip(packed.domains, loose.domains, strict=True):
        assert (ours.hashes == theirs.hashes).all() and (ours.val == theirs.val).all()


def test_parquet_with_numbered_domains_and_split_files(tmp_path):
    for split in ("train", "test"):
        rows = [
            {"image": {"bytes": picture(f"{split}{n}"), "path": None}, "domain": n % 6, "label": 1}
            for n in range(12)
        ]
        parquet(tmp_path / f"domainnet/data/{split}-0.parquet", rows, {"label": ["z", "b"]})
    dataset = load(tmp_path / "domainnet")
    assert (dataset.classes, counts(dataset)) == (["b"], dict.fromkeys(DOMAINNET, (4, 2, 2, 2)))


def test_parquet_paths_are_safe_and_distinct(tmp_path):
    rows = [
        {"image": {"bytes": content, "path": "/../a.png"}, "domain": "../x", "label": "/a"}
        for content in (picture("1"), picture("2"), None)
    ]
    dataset = load(parquet(tmp_path / "set.parquet", rows))
    assert dataset.domains[0].paths == ["x/a/a.png", "x/a/a-1.png"]
    assert len(dataset.skipped) == 1


def test_parquet_without_image_bytes_is_refused(tmp_path):
    with pytest.raises(ScumbleError, match="no column of image bytes"):
        load(parquet(tmp_path / "set.parquet", [{"image": "a.png", "label": 0}]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parquet_rows_are_read_from_threads_and_forks_within_the_budget(root, monkeypatch):
    monkeypatch.setattr(row_groups, "ROW_GROUP_BUDGET", 3000)
    domain = load(pacs_parquet(root / "a.parquet")).domains[1]
    expected = [pixels(path) for path in domain.paths]
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(list(threads.map(decode, domain.locations, [8] * 14)), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.starmap(decode, [(at, 8) for at in domain.locations]), expected)
    assert row_groups._row_groups.size <= 3000


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_pacs_in_hdf5_is_rgb_named_and_counted_once(root, dtype):
    root.mkdir()
    for domain in PACS_DOMAINS:
        own = [path for path in PACS if path.startswith(domain)]
        for split, paths in {"train": own[::2], "val": own[1::2], "test": own}.items():
            with h5py.File(root / f"{domain}_{split}.hdf5", "w") as file:
                file["images"] = np.array([pixels(path)[..., ::-1] for path in paths], dtype)
                file["labels"] = [PACS_CLASSES.index(path.split("/")[1]) + 1 for path in paths]
    with h5py.File(root / "photo_train_features.hdf5", "w") as file:
        file["images"], file["labels"] = np.zeros((2, 4096)), [1, 2]
    dataset = load(root)
    photo = dataset.domain("photo")
    assert (dataset.classes, photo.scored_part) == (PACS_CLASSES, "all images")
    assert counts(dataset) == dict.fromkeys(PACS_DOMAINS, (14, 7, 7, 14))
    for row in np.flatnonzero(photo.train):
        expected = pixels(f"photo/{dataset.classes[photo.labels[row]]}/0.png")
        assert (decode(photo.locations[row], 8, photo.hashes[row]) == expected).all()
    with pytest.raises(ScumbleError, match="holds features"):
        load(root / "photo_train_features.hdf5")


@pytest.mark.parametrize("name", ["clinic_train.h5", "photo.hdf5"])
def test_ones_own_hdf5_keeps_its_colours(tmp_path, name):
    with h5py.File(tmp_path / name, "w") as file:
        file["images"], file["labels"] = [pixels("a")], [0]
    [domain] = load(tmp_path / name).domains
    assert (decode(domain.locations[0], 8) == pixels("a")).all()


@pytest.mark.parametrize("white", [1.0, 1.01, np.uint8(1), True, 256, -1.0])
def test_an_hdf5_image_on_another_scale_is_refused(tmp_path, white):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["images"] = np.full((1, 2, 2, 3), white)
    with pytest.raises(ScumbleError, match="not from 0 to 255"):
        decode(hdf5_location(str(tmp_path / "a.h5"), 0, bgr=False), 2)


def test_a_numbered_class_keeps_its_name_in_a_domain_that_lacks_the_first(root):
    paths = grid(PACS_DOMAINS[:3], "0123456") + grid(["sketch"], "123456")
    assert labelled(load(tree(root, paths)))["sketch/1/0.png"] == ("sketch", "elephant")


def test_a_benchmark_may_stay_zipped(data_folder, root):
    shutil.make_archive(str(data_folder / "PACS"), "zip", tree(root, PACS))
    assert labelled(load_dataset("pacs", DataOptions(), root / ".cache")) == by_folders(PACS)
