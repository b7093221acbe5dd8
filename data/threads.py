"""Keeping every core busy with work that releases the GIL, a bounded distance ahead."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import joblib


def core_count() -> int:
    """This process's share of the cores."""
    return max(1, int(joblib.cpu_count()) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T], ahead: int = 0) -> Iterator[R]:
    """Map in threads and in order, at most `ahead` items (a core count if 0) before the caller.

    joblib's generators will not do between the stages of a pipeline: they run on however slowly
    results are taken, and they pull `items` from their own threads, not the caller's.
    """
    ahead = ahead or min(core_count(), 32)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(ahead) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > ahead or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
