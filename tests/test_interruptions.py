"""Killed commands, full disks and other commands at the same time."""

import errno
import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import BrokenExecutor
from pathlib import Path
from unittest import mock

import psutil
import pytest
import torch

import scumble
from scumble.data.demo import generate
from scumble.manifests import files
from scumble.pipeline.network import Stylizer
from tests.stress import stress
from tests.toy import (
    LOOK,
    QUICK,
    SCUMBLE,
    as_arguments,
    assert_same_copies,
    cli_json,
    copies_in,
    model_bytes,
    out_of_memory_after,
    refusal,
)

TRAIN = QUICK | {"target": "waves"}


def start(*words, **options):
    command = [*SCUMBLE, *map(str, words), *as_arguments(options)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_stylize_survives_being_killed(tmp_path):
    assert any(0 < kept < 48 for kept in stress(tmp_path, kills=6))


@pytest.mark.parametrize(
    ("number", "device"),
    [(signal.SIGTERM, "cpu"), (signal.SIGINT, "cpu,cpu"), (signal.SIGKILL, "cpu,cpu")],
)
def test_a_signal_gives_one_message_keeps_finished_work_and_leaves_no_worker(
    shapes, number, device
):
    process = start("stylize", shapes, **LOOK | {"device": device, "copies": 8})
    wait_for(lambda: any(Path("cache/pairs").rglob("*.h5")), process)
    workers = psutil.Process(process.pid).children(recursive=True)
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    _, errors = process.communicate(timeout=60)
    if number != signal.SIGKILL:
        assert process.returncode == 130
        assert [line[:8] for line in errors.splitlines() if " on cpu: " not in line] == ["Stopped."]
    _, alive = psutil.wait_procs(workers, timeout=3)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    assert cli_json("stylize", shapes, "--dry-run", **LOOK, copies=8)["reused"] >= 160


def test_a_full_disk_gives_one_message_and_keeps_finished_work(shared, shapes, monkeypatch):
    def fsync(descriptor):
        if len(list(Path("cache/pairs").rglob("*.h5"))) >= 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "The disk is full" in refusal("stylize", shapes, **LOOK)
    assert not list(Path("cache").rglob(".*"))
    assert 60 <= cli_json("stylize", shapes, **LOOK)["reused"] < 240
    assert_same_copies(copies_in("cache"), copies_in(shared / "cache"))


def test_a_writer_outlives_a_sweep_of_its_temporary_file(monkeypatch):
    sweeps = [lambda: files.sweep_leftovers(Path("a")), lambda: shutil.rmtree("a")]
    monkeypatch.setattr(os, "fsync", lambda _: sweeps and sweeps.pop()())
    files.publish(Path("a/b"), b"first")
    files.publish(Path("a/b"), b"second", replace=False)
    assert [(path.name, path.read_bytes()) for path in Path("a").iterdir()] == [("b", b"first")]


def test_a_render_that_is_not_finite_is_never_published(shapes, monkeypatch):
    decode = Stylizer.decode
    monkeypatch.setattr(Stylizer, "decode", lambda self, x: decode(self, x) / (len(x) == 1))
    assert "not finite" in refusal("stylize", shapes, **LOOK)
    assert not Path("cache/pairs").exists()


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory"), BrokenExecutor()])
def test_a_busy_device_or_a_killed_worker_gives_one_message(shared, shapes, monkeypatch, error):
    monkeypatch.setattr(torch.nn.Module, "to", mock.Mock(side_effect=error))
    assert "free some" in refusal("predict", shared / "run", shapes)
    assert "free some" in refusal("stylize", shapes, **LOOK | {"size": 17})


def test_a_loss_that_is_not_finite_saves_no_model(stylized):
    assert "Lower --lr" in refusal("train", stylized, **TRAIN, lr=1e12, out="run")
    assert not list(Path("run").glob("*.safetensors"))


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_training_out_of_memory_says_so_and_resumes_to_the_same_bits(stylized, optimizer):
    options = TRAIN | {"epochs": 3, "optimizer": optimizer, "dream_kind": "noise"}
    for last in (1, 2):
        with out_of_memory_after(last):
            assert "ran out of memory" in refusal("train", stylized, out="run", **options)
    resumed = cli_json("train", stylized, out="run", **options)
    whole = cli_json("train", stylized, out="whole", **options)
    assert (resumed["resumed_from_epoch"], whole["resumed_from_epoch"]) == (2, 0)
    assert resumed["stylized_fraction"] == whole["stylized_fraction"]
    assert model_bytes("run") == model_bytes("whole")


def test_a_killed_train_resumes_to_the_same_bits_and_other_settings_leave_it_alone(stylized):
    options = TRAIN | {"epochs": 10}
    process = start("train", stylized, out="run", **options)
    wait_for(Path("run/checkpoint.safetensors").exists, process)
    process.kill()
    process.communicate()
    assert "differs in: lr" in refusal("train", stylized, out="run", **options, lr=0.1)
    assert 0 < cli_json("train", stylized, out="run", **options)["resumed_from_epoch"] < 10
    cli_json("train", stylized, out="whole", **options)
    assert model_bytes("run") == model_bytes("whole")
    next(stylized.glob("grain/disc/*")).unlink()
    assert "source images" in refusal("train", stylized, out="run", **options)


def test_commands_at_once_on_one_cache_are_right_or_say_why_not(shared, shapes):
    renders = [start("stylize", shapes, **LOOK) for _ in range(2)]
    training = start("train", shapes, "--json", out="run", **TRAIN)
    wait_for(lambda: any(Path("cache/pairs").rglob("*.h5")), renders[0])
    cli_json("cache", "rm", "--all")
    for process in (*renders, training):
        _, errors = process.communicate(timeout=200)
        assert "Traceback" not in errors
        assert process.returncode == 0 or "stylize" in errors or "Run it again" in errors
    scumble.stylize(shapes, **LOOK)
    assert_same_copies(copies_in("cache"), copies_in(shared / "cache"))
    assert cli_json("cache", "verify")["ok"]


def test_a_read_only_cache_trains_to_the_same_bits(shared, stylized):
    shutil.rmtree("cache/originals")
    before = sorted(Path("cache").rglob("*"))
    subprocess.run(["chmod", "-R", "a-w", "cache"], check=True)
    command = [*SCUMBLE, "train", str(stylized), "--json", *as_arguments(TRAIN | {"out": "run"})]
    if os.geteuid() == 0:  # Root ignores permissions unless it gives that up.
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    result = subprocess.run(command, capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", "cache"], check=True)
    assert json.loads(result.stdout or "{}").get("stylized_fraction"), result.stderr
    assert sorted(Path("cache").rglob("*")) == before
    assert model_bytes("run") == model_bytes(shared / "run")


def test_an_image_edited_during_a_render_is_never_stored_under_its_old_hash(shapes, monkeypatch):
    from scumble.pipeline.plan import Plan

    monkeypatch.setattr(Plan, "check_disk", lambda _: generate(shapes, 5, 32, seed=1))
    assert "changed" in refusal("stylize", shapes, **LOOK)
    assert not Path("cache/pairs").exists()
