"""A damaged or foreign cache never gives a wrong answer."""

import json
import os
import random
import shutil
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import h5py
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import scumble
from scumble.data.shards import HEADER, Rows, read_index
from scumble.manifests.cache import Cache, verify_shard
from scumble.manifests.errors import DamageError, ScumbleError
from scumble.manifests.hashes import digest_json
from scumble.manifests.manifest import Manifest
from scumble.trainer import inputs
from tests.toy import LOOK, QUICK, assert_same_copies, cli, cli_json, copies_in, refusal

TRAIN = QUICK | {"target": "waves", "out": "run"}


def used_pair(shared):
    return Path("cache/pairs", json.loads((shared / "run/result.json").read_text())["manifests"][0])


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def flip_middle(path):
    path.write_bytes(flipped(path.read_bytes(), path.stat().st_size * 4))


def everything_in(shard):
    index = read_index(shard)
    rows = Rows.of_shard(shard, index)
    return index[["content", "style"]].tolist(), [rows.read(at) for at in range(len(rows))]


def test_reading_by_offset_gives_what_hdf5_gives(shared):
    shards = list((shared / "cache").glob("*/*/*.h5"))
    assert {shard.parts[-3] for shard in shards} == {"pairs", "styles", "originals"}
    for shard in shards:
        with h5py.File(shard) as file:
            rows, data = file["rows"][()], file["data"][()].tobytes()
        blobs = [data[at : at + length] for at, length in rows[["offset", "length"]].tolist()]
        assert everything_in(shard) == (rows[["content", "style"]].tolist(), blobs)


def test_a_thousand_flipped_bits_in_a_shard_are_all_found_and_none_is_read(shared, stylized):
    [shard] = used_pair(shared).glob("*.h5")
    sound, wanted, rng = shard.read_bytes(), everything_in(shard), random.Random(0)
    # Half of them among the first bytes, where the headers and the list of rows lie.
    bits = [rng.randrange(8 * limit) for limit in (len(sound), 4500) for _ in range(500)]
    for bit in bits:
        shard.write_bytes(flipped(sound, bit))
        with suppress(DamageError):
            assert everything_in(shard) == wanted
        shard.write_bytes(flipped(sound, bit))
        with pytest.raises(DamageError):
            verify_shard(shard)


def test_every_flipped_bit_in_a_manifest_is_found(shared, stylized):
    path = used_pair(shared) / "manifest.json"
    sound = path.read_bytes()
    for bit in range(8 * len(sound)):
        with pytest.raises(DamageError):
            Manifest.parse(flipped(sound, bit), path)


@pytest.mark.parametrize(
    ("pattern", "damage", "redone"),
    [
        ("*.h5", flip_middle, 20),
        ("*.h5", lambda path: os.truncate(path, 3000), 20),
        ("*.h5", Path.unlink, 20),
        ("*.json", flip_middle, 0),
        ("*.json", lambda path: os.truncate(path, 0), 0),
    ],
)
@pytest.mark.parametrize("finder", ["train", "verify"])
def test_damage_is_named_and_the_next_stylize_mends_just_that(
    shared, stylized, pattern, damage, redone, finder
):
    [path] = used_pair(shared).glob(pattern)
    damage(path)
    if finder == "train":
        message = refusal("train", stylized, **TRAIN)
        assert path.name in message
        assert "scumble stylize" in message
    for _ in range(2 * (finder == "verify")):
        result = cli("cache", "verify", "--json")
        assert result.exit_code == 1
        assert [e["path"] for e in json.loads(result.stdout)["damaged"]] == [str(path.resolve())]
    assert cli_json("stylize", stylized, **LOOK)["rendered"] == redone
    assert cli_json("cache", "verify")["ok"]
    assert_same_copies(copies_in("cache"), copies_in(shared / "cache"))


def test_a_cache_too_large_to_check_whole_is_checked_row_by_row(shared, stylized, monkeypatch):
    monkeypatch.setattr(inputs, "VERIFIED_BYTES", 0)
    [shard] = used_pair(shared).glob("*.h5")
    content = shard.read_bytes()
    shard.write_bytes(content[:6000] + bytes(len(content) - 6000))
    assert shard.name in refusal("train", stylized, **TRAIN, p=1, resident_gb=0)
    assert Path(f"{shard}.damaged").exists()
    assert Path("run/settings.json").exists()  # Training had begun.
    assert not Path("run/model.safetensors").exists()


def test_every_reader_of_a_damaged_shard_is_told_the_cause(shared, stylized):
    [shard] = used_pair(shared).resolve().glob("*.h5")
    sound = shard.read_bytes()
    flip_middle(shard)
    for reader in (verify_shard, read_index):
        with pytest.raises(DamageError, match="fails its checksum"):
            reader(shard)
    shard.write_bytes(sound)
    Cache().sweep()
    shard.unlink()
    with pytest.raises(DamageError, match="is missing"):
        read_index(shard)


def test_damaged_statistics_and_originals_are_never_used(shared, stylized):
    for path in [*Path("cache/styles").rglob("*.h5"), *Path("cache/originals").rglob("*.h5")]:
        flip_middle(path)
    shutil.rmtree("cache/pairs")
    assert "checksum" in refusal("stylize", stylized, **LOOK)
    cli_json("stylize", stylized, **LOOK)
    assert_same_copies(copies_in("cache"), copies_in(shared / "cache"))
    assert "originals" in refusal("train", stylized, **TRAIN)
    assert cli_json("train", stylized, **TRAIN)["selected_epoch"] > 0


def rewrite_manifest(path, **changes):
    body = json.loads(path.read_text()) | changes
    del body["checksum"]
    path.write_text(json.dumps(body | {"checksum": digest_json(body)}, indent=1))


def test_a_shard_of_the_targets_styles_cannot_stand_in_for_a_sources(stylized):
    keys = {(p["content"], p["style"]): p["key"] for p in cli_json("cache", "ls")["pairs"]}
    ours, leaking = (Path("cache/pairs", keys["grain", style]) for style in ("checks", "waves"))
    shard = Path(shutil.copy(next(leaking.glob("*.h5")), ours))
    rewrite_manifest(ours / "manifest.json", shards={shard.name: shard.stat().st_size})
    assert "another folder" in refusal("train", stylized, **TRAIN)


@pytest.mark.parametrize("route", ["name", "shard link", "folder link"])
def test_a_foreign_cache_reads_and_deletes_nothing_outside_itself(shared, stylized, route):
    pair = used_pair(shared)
    outside = shutil.copytree(pair, Path("outside").resolve())
    [shard] = outside.glob("*.h5")
    if route == "name":
        rewrite_manifest(pair / "manifest.json", shards={str(shard): shard.stat().st_size})
    elif route == "shard link":
        (pair / shard.name).unlink()
        (pair / shard.name).symlink_to(shard)
    else:
        shutil.rmtree(pair)
        pair.symlink_to(outside)
    assert pair.name in refusal("train", stylized, **TRAIN)
    cli("stylize", stylized, **LOOK)
    cli_json("cache", "rm", "--all")
    assert sorted(path.name for path in outside.iterdir()) == [shard.name, "manifest.json"]


def test_newer_formats_are_refused_by_name(shared, stylized):
    pair = used_pair(shared)
    [shard] = pair.glob("*.h5")
    content = shard.read_bytes()
    header = content[:8] + struct.pack("<I", 2) + content[12 : HEADER.size]
    shard.write_bytes(header + struct.pack("<I", zlib.crc32(header)) + content[HEADER.size + 4 :])
    assert "format version 2" in refusal("train", stylized, **TRAIN)
    rewrite_manifest(pair / "manifest.json", format=3)
    assert "format version 3" in refusal("train", stylized, **TRAIN)
    assert "format version 3" in refusal("stylize", stylized, **LOOK)

    model = shutil.copy(shared / "run/model.safetensors", ".")
    save_file(load_file(model), "newer.safetensors", {"scumble": '{"format": 4}'})
    assert "format version 4" in refusal("predict", "newer.safetensors", stylized)


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)
SOUND = Manifest(key="k", images=1, shards={}, dataset="d", content="a", style="b", options={})
FIELDS = st.sampled_from([*json.loads(SOUND.to_bytes()), "other"])


@settings(max_examples=300)
@given(st.dictionaries(FIELDS, JSON, max_size=2), st.binary(max_size=20))
def test_any_manifest_is_read_exactly_or_refused(changes, noise):
    body = json.loads(SOUND.to_bytes()) | changes
    del body["checksum"]
    for content in (json.dumps(body | {"checksum": digest_json(body)}, indent=1).encode(), noise):
        with suppress(ScumbleError):
            assert Manifest.parse(content, Path("k/manifest.json")).to_bytes() == content


def test_the_first_manifest_wins_and_the_losers_shard_goes(shared, stylized):
    pair = used_pair(shared)
    before = sorted(pair.iterdir())
    (pair / f"00000-{'f' * 32}.h5").write_bytes(b"from another device")
    scumble.stylize(stylized, **LOOK)
    assert sorted(pair.iterdir()) == before
    assert Cache().shards(pair.name) == [before[0].resolve()]
