"""Sharing work among a machine's GPUs, one joblib process each."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence

import joblib


def run_in_lanes[T, R](
    work: Callable[[Sequence[T], str], R], tasks: Sequence[T], devices: Sequence[str]
) -> list[R]:
    """Deal the tasks out to the devices, and call `work(its tasks, device)` once for each."""
    lanes = [(tasks[at :: len(devices)], device) for at, device in enumerate(devices[: len(tasks)])]
    if len(lanes) < 2:
        return [work(*lane) for lane in lanes]
    parallel = joblib.Parallel(len(lanes), backend="loky", batch_size=1, max_nbytes=None)
    results: list[R] = parallel(
        joblib.delayed(_in_worker)(work, *lane, os.getcwd()) for lane in lanes
    )
    return results


def _in_worker[T, R](
    work: Callable[[Sequence[T], str], R], tasks: Sequence[T], device: str, folder: str
) -> R:
    if multiprocessing.parent_process():
        os.chdir(folder)  # joblib reuses workers, which may have started elsewhere.
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C, once.
        threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    return work(tasks, device)


def _exit_with_parent(parent: int) -> None:
    """A killed parent cannot stop its workers, and they would keep the GPUs."""
    while os.getppid() == parent:
        threading.Event().wait(0.5)
    os._exit(1)
