import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file, save_file

import scumble
from scumble.data.demo import generate
from scumble.data.pairs import stylizer_files
from scumble.manifests.hashes import digest
from tests.toy import LOOK, cli, cli_json, copies_in, load, picture, refusal, saved


def counts(result):
    return result["rendered"], result["reused"]


def test_a_repeated_command_renders_nothing_even_after_the_dataset_has_moved(stylized):
    moved = shutil.copytree(stylized, "elsewhere/renamed", copy_function=shutil.copy)
    shutil.rmtree(stylized)
    Path(moved, "grain").rename(Path(moved, "sand"))
    Path(moved, "waves/disc/0.png").rename(Path(moved, "waves/disc/z.png"))
    assert counts(cli_json("stylize", moved, **LOOK)) == (0, 240)


def test_help_and_a_cache_hit_do_not_import_torch(stylized):
    script = (
        "import sys, scumble.cli; assert 'numpy' not in sys.modules; import scumble;"
        f"assert scumble.stylize('shapes', **{LOOK})['reused'] == 240;"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("change", [{"strength": 0.5}, {"style_seed": 1}, {"size": 27}])
def test_what_decides_the_pixels_gets_its_own_copies(stylized, change):
    assert counts(scumble.stylize(stylized, **LOOK | change)) == (240, 0)
    side = (LOOK | change)["size"]
    assert sum(pixels.shape == (side, side, 3) for _, pixels in copies_in("cache").values()) >= 240


def test_other_weights_at_the_same_path_never_reuse_copies(shapes):
    state = load_file(stylizer_files("small")[0])
    for brighter in (0, 0.02):
        save_file(state | {"decoder.8.bias": state["decoder.8.bias"] + brighter}, "own.safetensors")
        options = LOOK | {"stylizer": "own.safetensors", "mode": "intra", "size": 16}
        assert counts(scumble.stylize(shapes, **options)) == (80, 0)
    by_pair = {}
    for (key, *_), (_, pixels) in copies_in("cache").items():
        by_pair.setdefault(key, []).append(pixels.mean())
    assert len({round(np.mean(means), 3) for means in by_pair.values()}) == 8


@pytest.mark.parametrize("change", ["add", "remove", "edit"])
def test_changing_a_domain_redoes_only_its_pairs(stylized, change):
    waves = load(stylized).domain("waves")
    path = Path(waves.locations[waves.train.argmax()])
    if change == "remove":
        path.unlink()
    else:
        Image.open(path).rotate(90).save(path.with_stem("new") if change == "add" else path)
    images = 20 + {"add": 1, "remove": -1, "edit": 0}[change]
    assert counts(scumble.stylize(stylized, **LOOK)) == (3 * images + 60, 120)


@pytest.mark.parametrize("mode", ["inter", "intra"])
def test_no_validation_image_is_a_style_and_no_image_is_its_own(shapes, mode):
    scumble.stylize(shapes, **LOOK | {"mode": mode, "copies": 2, "size": 16})
    owner = {
        h: (d.name, t) for d in load(shapes).domains for h, t in zip(d.hashes, d.train, strict=True)
    }
    copies = copies_in("cache")
    assert len(copies) == {"inter": 480, "intra": 160}[mode]
    for (_, content, _), (style, _) in copies.items():
        assert style != content
        assert owner[style][1]
        assert (owner[style][0] == owner[content][0]) == (mode == "intra")


def test_bad_paintings_and_the_datasets_own_images_are_named_and_never_styles(shapes):
    paintings = saved("art", map(picture, range(4)))
    (paintings / "torn.jpg").write_bytes(b"\xff\xd8\xff")
    shutil.copy(shapes / "waves/disc/0.png", paintings / "from-the-target.png")
    Image.open(shapes / "waves/ring/0.png").resize((90, 70)).save(paintings / "rescanned.jpg")
    result = cli_json("stylize", shapes, paintings=paintings, **LOOK)
    assert (result["mode"], result["rendered"]) == ("painting", 80)
    reasons = {entry["path"]: entry["reason"] for entry in result["skipped"]}
    assert reasons.keys() == {"torn.jpg", "from-the-target.png", "rescanned.jpg"}
    assert "waves/ring/0.png" in reasons["rescanned.jpg"]
    own = {h for domain in load(shapes).domains for h in domain.hashes}
    own.add(digest((paintings / "rescanned.jpg").read_bytes()).encode())
    assert not own & {style for style, _ in copies_in("cache").values()}
    assert "could leak" in refusal("stylize", shapes, paintings=shapes / "waves", **LOOK)


def test_a_styles_statistics_are_measured_once_for_all_datasets(shapes):
    paintings = saved("art", map(picture, range(4)))
    scumble.stylize(shapes, paintings=paintings, **LOOK)
    measured = list(Path("cache/styles").rglob("*.h5"))
    other = generate(Path("other"), per_class=2, size=32, seed=9)
    assert scumble.stylize(other, paintings=paintings, **LOOK)["rendered"] == 32
    assert list(Path("cache/styles").rglob("*.h5")) == measured


def test_an_unreadable_image_is_skipped_named_and_counted(stylized):
    (stylized / "grain/disc/empty.png").touch()
    result = cli_json("stylize", stylized, **LOOK)
    assert counts(result) == (0, 240)
    assert [entry["path"] for entry in result["skipped"]] == ["grain/disc/empty.png"]


def test_a_dry_run_foretells_the_work_and_does_none(shapes):
    plan = cli_json("stylize", shapes, "--dry-run", **LOOK)
    assert (plan["to_render"], plan["rendered"]) == (240, 0)
    assert plan["estimated_seconds"] > 0
    assert not Path("cache/pairs").exists()
    scumble.stylize(shapes, **LOOK)
    used = sum(path.stat().st_size for path in Path("cache").rglob("*.h5"))
    assert 0.5 < plan["disk_bytes"] / used < 2


def test_too_little_disk_is_found_before_rendering(shapes, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "Make room" in refusal("stylize", shapes, **LOOK)
    assert not Path("cache/pairs").exists()


def read_index(folder):
    with open(Path(folder, "index.csv"), newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_export_writes_every_copy_with_its_true_pairing(stylized):
    for domain in stylized.iterdir():
        (domain / "disc").rename(domain / "=1+1")
    assert cli_json("export", stylized, out="out", **LOOK)["rendered"] == 0
    rows, dataset = read_index("out"), load(stylized)
    assert list(rows[0]) == ["path", "content", "style", "domain", "style_domain", "label"]
    assert len(rows) == len(list(Path("out").glob("*/*/*.jpg"))) == 240
    assert {row["label"] for row in rows} == {"'=1+1", "cross", "ring", "triangle"}
    hashes = {p: h for d in dataset.domains for p, h in zip(d.paths, d.hashes, strict=True)}
    stored = {(key[1], style): pixels for key, (style, pixels) in copies_in("cache").items()}
    for row in rows:
        assert Path(row["path"]).parent == Path(row["content"]).parent
        assert row["style"].startswith(row["style_domain"])
        wanted = stored[hashes[row["content"]], hashes[row["style"]]]
        assert np.array_equal(Image.open(Path("out", row["path"])), wanted)


def test_an_export_for_a_target_has_none_of_its_images_or_styles(stylized):
    assert cli_json("export", stylized, out="out", target="Waves", **LOOK)["exported"] == 120
    assert "waves" not in Path("out/index.csv").read_text()


def test_export_keeps_any_tree_and_never_mixes_with_other_files(shapes):
    Path("tree/a/b").mkdir(parents=True)
    for at, name in enumerate(["top.png", "a/x.png", "a/x.bmp", "a/b/deep.png"]):
        Image.open(shapes / f"grain/disc/{at}.png").save(Path("tree", name))
    options = LOOK | {"layout": "unlabelled", "paintings": shapes / "waves", "out": "out"}
    for _ in range(2):
        assert cli_json("export", "tree", **options)["exported"] == 4
    folders = sorted(str(path.parent) for path in Path("out").rglob("*.jpg"))
    assert folders == ["out", "out/a", "out/a", "out/a/b"]
    assert "new folder" in refusal("export", "tree", **options, strength=0.5)
    assert "new folder" in refusal("export", "tree", **options | {"out": "tree"})


def test_cache_lists_and_removes_pairs(stylized):
    pairs = cli_json("cache", "ls")["pairs"]
    assert [pair["state"] for pair in pairs] == ["finished"] * 12
    assert "checks" in cli("cache", "ls").stdout
    assert cli_json("cache", "rm", pairs[0]["key"][:8])["removed"] == [pairs[0]["key"]]
    assert "No pair" in refusal("cache", "rm", "pacs")
    assert len(cli_json("cache", "rm", "shapes")["removed"]) == 11
    os.makedirs("cache/styles/mine")
    cli_json("cache", "rm", "--all")
    assert not list(Path("cache").rglob("*.h5"))
    assert Path("cache/styles/mine").exists()


def test_a_domain_with_only_test_images_lends_no_style(shapes):
    (shapes / "waves").rename("test")
    (shapes / "waves").mkdir()
    Path("test").rename(shapes / "waves/test")
    assert len(scumble.stylize(shapes, **LOOK | {"size": 16})["pairs"]) == 9
    assert "no training images" in refusal("train", shapes, sources="waves", recipe="erm")
