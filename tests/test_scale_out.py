import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import torch
from distributed import Client, LocalCluster
from safetensors.torch import load_file

import scumble
from tests.toy import LOOK, QUICK, assert_same_copies, copies_in, weights

TRAIN = QUICK | {"target": "waves"}


def test_parts_in_any_order_make_the_same_pairs_as_one_command(shared, shapes):
    results = [scumble.stylize(shapes, part=f"{part}/3", **LOOK) for part in (3, 1, 2)]
    assert [(r["rendered"], r["finished"]) for r in results] == [
        (60, False),
        (120, False),
        (60, True),
    ]
    assert_same_copies(copies_in("cache"), copies_in(shared / "cache"))


def test_several_devices_make_the_same_pairs_as_one(shared, shapes):
    scumble.stylize(shapes, **LOOK | {"device": "cpu,cpu"})
    assert_same_copies(copies_in("cache"), copies_in(shared / "cache"))


def test_a_dask_cluster_that_loses_a_worker_makes_the_same_pairs(shared, shapes):
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        pids, killed = client.run(lambda: psutil.Process().pid), []

        def kill_a_busy_worker():
            deadline = time.monotonic() + 120
            while not killed and time.monotonic() < deadline:
                time.sleep(0.01)
                busy = [address for address, tasks in client.processing().items() if tasks]
                if busy and any(Path("cache/styles").rglob("*.h5")):
                    psutil.Process(pids[busy[0]]).kill()
                    killed.append(busy[0])

        killer = threading.Thread(target=kill_a_busy_worker, daemon=True)
        killer.start()
        result = scumble.stylize(shapes, scheduler=cluster.scheduler_address, **LOOK)
        assert killed
    assert result["rendered"] == 240
    assert_same_copies(copies_in("cache"), copies_in(shared / "cache"))


def test_a_cluster_of_one_worker_does_the_rendering_itself(shapes):
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **options) as cluster:
        scumble.stylize(shapes, scheduler=cluster.scheduler_address, mode="intra", **LOOK)
        assert cluster.workers[0].state.executed_count >= 4


ON_EACH_RANK = """
import json, os, sys
from safetensors.torch import save_file
import scumble
from scumble.data import devices
from scumble.trainer import runner, scoring
from scumble.trainer.classifier import portable

rank, fit, answer, scored = os.environ["RANK"], runner.fit, scoring.log_probabilities, []

def fit_and_save(learner, folder, *rest):
    record = fit(learner, folder, *rest)
    save_file(portable(learner.state()), f"{folder}-{rank}.safetensors")
    return record

devices.has_bfloat16 = lambda device: False
runner.fit = fit_and_save
scoring.scoring_batch_size = lambda model: 3
scoring.log_probabilities = lambda model, batch: scored.append(len(batch)) or answer(model, batch)
for out, options in json.loads(sys.argv[1]).items():
    scumble.train("shapes", out=out, **options)
open(f"scored-{rank}", "w").write(str(sum(scored)))
"""


def test_two_processes_equal_one_and_agree_with_each_other_under_dream(stylized, monkeypatch):
    # In bfloat16 each process would round its own share of a gradient.
    monkeypatch.setattr("scumble.data.devices.has_bfloat16", lambda device: False)
    frozen = TRAIN | {"dream": False, "freeze_bn": True, "batch_size": 15, "lr": 0.05}
    frozen |= {"optimizer": "sgd", "class_consistency": 0, "copy_consistency": 1}
    Path("script.py").write_text(ON_EACH_RANK)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    runs = json.dumps({"frozen": frozen, "dreaming": TRAIN})
    done = subprocess.run(
        [*launch, "--local-addr=127.0.0.1", "script.py", runs], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    alone = scumble.train(stylized, out="alone", **frozen)
    together = json.loads(Path("frozen/result.json").read_text())
    torch.testing.assert_close(weights("frozen"), weights("alone"))
    assert together["processes"] == 2
    assert together["targets"]["waves"]["confusion"] == alone["targets"]["waves"]["confusion"]
    assert together["val_loss"] == pytest.approx(alone["val_loss"], abs=1e-5)

    ranks = [load_file(f"dreaming-{rank}.safetensors") for rank in (0, 1)]
    torch.testing.assert_close(*ranks, atol=0, rtol=0)
    scored = [int(Path(f"scored-{rank}").read_text()) for rank in (0, 1)]
    assert min(scored) > 0
    assert sum(scored) == 2 * (2 * 12 + 20)  # Two runs: two validations and the target.
    assert done.stderr.count("Epoch 1/2") == 2
