"""Timing whole commands, and the data to run them on."""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from scumble.data.demo import generate
from scumble.data.options import flag_for


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_megabytes: float
    stdout: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


def timed(*command: object) -> Timing:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        out.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
        return Timing(seconds, usage.ru_maxrss / unit, out.read())


def python(*words: object) -> Timing:
    return timed(sys.executable, *words)


def scumble(*words: object, **options: object) -> Timing:
    for name, value in options.items():
        if isinstance(value, bool):
            words += (flag_for(name if value else f"no_{name}"),)
        else:
            words += (flag_for(name), value)
    return python("-m", "scumble", *words, "--json")


def fastest(*timings: Timing) -> Timing:
    return min(timings, key=lambda timing: timing.seconds)


def row(work: str, timing: Timing, figure: str = "") -> None:
    print(
        f"| {work} | {timing.seconds:.2f} | {timing.peak_megabytes:,.0f} | {figure} |", flush=True
    )


@dataclass(frozen=True)
class Bench:
    scratch: Path
    dataset: Path | None
    """DOMAIN/CLASS/image folders, or None for generated images."""
    device: str
    size: int
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    def fresh(self) -> Path:
        return self.scratch / str(next(self._numbers))

    @cache  # noqa: B019 - there is one Bench
    def images(self, count: int) -> Path:
        """A dataset of about this many images."""
        root = self.fresh()
        if self.dataset is None:
            return generate(root, per_class=max(count // 16, 1), size=227)
        files = sorted(self.dataset.glob("*/*/*"))
        for path in random.Random(0).sample(files, min(count, len(files))):
            link = root / path.relative_to(self.dataset)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
        return root

    def options(self, **others: object) -> dict[str, Any]:
        return {"size": self.size, "device": self.device, "cache": self.fresh(), **others}
