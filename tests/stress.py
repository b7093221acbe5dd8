"""Kill `stylize` at seeded points, and check what the same command does next.

python -m tests.stress [KILLS]
"""

import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

import scumble
from scumble.data.demo import generate
from scumble.manifests.cache import Cache, shards_in
from scumble.manifests.upkeep import find_damage
from tests.toy import assert_same_copies, copies_in

OPTIONS = {"stylizer": "small", "size": 16, "device": "cpu"}
WRITERS = ("files.py", "cache.py", "shards.py", "tasks.py", "index.py", "stylize.py")


def small_shards():
    return mock.patch("scumble.manifests.pair.rows_per_shard", lambda size: 3)


def stylize_until(line, dataset, cache, lines_run):
    """Die by SIGKILL on reaching that many lines of the modules that write."""
    counter = itertools.count()

    def trace(frame, event, argument):
        path = Path(frame.f_code.co_filename)
        if path.name not in WRITERS or "site-packages" in path.parts:
            return None
        if next(counter) == line:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    with small_shards():
        threading.settrace(trace)
        sys.settrace(trace)
        scumble.stylize(dataset, cache=cache, **OPTIONS)
    lines_run.put(next(counter))


def stress(root, kills, seed=0):
    """Return how many copies survived each kill."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["scumble.pipeline.execute", "scumble.pipeline.stylize", "h5py"])
    dataset, lines_run = generate(root / "shapes", per_class=2, size=16), context.SimpleQueue()
    shutil.rmtree(dataset / "waves")

    def run(line, cache):
        process = context.Process(target=stylize_until, args=(line, dataset, cache, lines_run))
        process.start()
        process.join()
        return process.exitcode

    assert run(-1, root / "reference") == 0
    wanted, lines, survivors = copies_in(root / "reference"), lines_run.get(), []
    for line in random.Random(seed).sample(range(int(lines * 0.99)), kills):
        cache = root / "cache"
        assert run(line, cache) == -signal.SIGKILL
        assert find_damage(Cache(cache), lambda _: None) == {}
        kept = [path for folder in Cache(cache).folders("pairs") for path in shards_in(folder)]
        with small_shards():
            result = scumble.stylize(dataset, cache=cache, **OPTIONS)
        assert result["reused"] == sum(2 if path.name.startswith("00002") else 3 for path in kept)
        assert_same_copies(copies_in(cache), wanted)
        assert not list(cache.rglob(".*"))
        survivors.append(result["reused"])
        shutil.rmtree(cache)
    return survivors


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        survivors = stress(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 200)
    partway = sum(0 < count < 48 for count in survivors)
    print(f"{len(survivors)} kills survived, {partway} of them with some shards but not all.")
