import os
import subprocess
import sys

import pytest

from benchmarks.tree import generate_tree, stat_walk
from scumble.data import decode, index
from scumble.manifests.hashes import digest
from tests.data.builders import grid, load, picture, tree, write

PATHS = grid("xy", "ab")


@pytest.fixture
def reads(monkeypatch):
    """The names of the images read so far."""
    seen, read = [], decode.read
    monkeypatch.setattr(decode, "read", lambda at: seen.append(os.path.basename(at)) or read(at))
    return seen


def assert_hashes_are_right(root):
    for domain in load(root).domains:
        expected = [digest((root / path).read_bytes()).encode() for path in domain.paths]
        assert domain.hashes.tolist() == expected


def test_a_warm_start_reads_no_image_and_writes_nothing(root, reads, monkeypatch):
    write(tree(root, PATHS) / "x/a/bad.png", "bad")
    load(root)
    reads.clear()
    monkeypatch.setattr(index, "publish", None)
    assert_hashes_are_right(root)
    assert not reads


def test_a_warm_start_imports_no_heavy_library(root):
    load(tree(root, PATHS))
    script = (
        "import sys; from scumble.data.load import DataOptions, Path, load_dataset;"
        "load_dataset(sys.argv[1], DataOptions(), Path(sys.argv[2]));"
        "assert not {'torch', 'PIL', 'joblib', 'h5py', 'pyarrow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, root, root.parent / ".cache"], check=True)


def test_only_new_and_changed_files_are_read_again(root, reads):
    load(tree(root, [*PATHS, "x/a/edited.bmp"]))
    reads.clear()
    before = (root / "x/a/edited.bmp").stat()
    while (root / "x/a/edited.bmp").stat().st_ctime_ns == before.st_ctime_ns:
        write(root / "x/a/edited.bmp", picture("same size", "BMP"))
    os.utime(root / "x/a/edited.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tree(root, ["y/b/new.png"]) / PATHS[0]).unlink()
    assert_hashes_are_right(root)
    assert reads == ["edited.bmp", "new.png"]


def test_a_damaged_index_is_rebuilt(root):
    load(tree(root, PATHS))
    [file] = (root.parent / ".cache/index").iterdir()
    good = file.read_bytes()
    for at in range(0, len(good), 31):
        for damaged in (good[:at], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]):
            file.write_bytes(damaged)
            assert_hashes_are_right(root)
            assert file.read_bytes() == good


def test_a_cache_that_cannot_be_written_still_works(root):
    write(root.parent / ".cache", "A file in the way stops even the superuser.")
    assert_hashes_are_right(tree(root, PATHS))


def test_a_passing_fault_is_not_remembered(root, monkeypatch):
    def refuse_one(location, read=decode.read):
        if location.endswith(PATHS[0]):
            raise PermissionError(13, "Permission denied")
        return read(location)

    with monkeypatch.context() as patch:
        patch.setattr(decode, "read", refuse_one)
        assert [skipped.reason for skipped in load(tree(root, PATHS)).skipped] == [
            "permission denied"
        ]
    assert not load(root).skipped


def test_an_interrupted_check_continues(root, reads, monkeypatch):
    def interrupt(location, read=decode.read):
        if len(reads) == 5:
            raise KeyboardInterrupt
        return read(location)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(decode, "read", interrupt)
        load(tree(root, PATHS))
    assert_hashes_are_right(root)
    assert len(reads) == len(PATHS)


def test_workers_give_the_same_hashes(root, monkeypatch):
    monkeypatch.setattr(index, "SECONDS_ALONE", 0)
    monkeypatch.setattr(index, "SECONDS_WORTH_WORKERS", 0)
    generate_tree(root, 60, domains=2, classes=3)
    assert_hashes_are_right(root)
    assert sum(len(domain.contents) for domain in load(root).domains) == stat_walk(root) == 60
