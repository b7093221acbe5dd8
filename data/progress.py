"""Progress and remarks on stderr: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

SECONDS_BETWEEN_LINES = 15


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(task: str, total: int, unit: str = "images") -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of units just finished."""
    start = last_line = time.monotonic()
    done = 0

    def status(count: int) -> str:
        nonlocal done
        done += count
        rate = max(done, 1) / max(time.monotonic() - start, 1e-6)
        left = timedelta(seconds=round(max(total - done, 0) / rate))
        return f"{done:,}/{total:,} {unit}, {rate:,.1f}/s, {left} left"

    def print_line(count: int) -> None:
        nonlocal last_line
        line = status(count)
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"{task}: {line}")

    if not total or not sys.stderr.isatty():
        yield print_line
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    label, tail = (TextColumn(f"{{task.{x}}}", markup=False) for x in ("description", "fields[at]"))
    console = Console(stderr=True)
    with Progress(
        label, BarColumn(), tail, console=console, transient=True, redirect_stdout=False
    ) as bar:
        row = bar.add_task(task, total=total, at="")
        yield lambda count: bar.update(row, advance=count, at=status(count))
