"""The errors that reach a user as one message."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class ScumbleError(ValueError):
    """Something the user can put right. The message names the cause and the fix."""


class DamageError(ScumbleError):
    """A stored file is not what was written."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)  # These arguments rebuild it in another process.
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return (
            f"{self.path} {self.problem}. Repeat your `scumble stylize` command, which mends only "
            "what is damaged, then this one. `scumble cache verify` checks the whole cache."
        )


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators and libraries mostly raise a plain RuntimeError."""
    phrases = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def refuse_newer_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise ScumbleError(
            f"{path} has format version {found}, but this scumble reads up to version {known}. "
            "Upgrade scumble to open it."
        )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise ScumbleError(
            f"This needs {error.name}, which is not installed. In the scumble checkout, run: "
            f"{sys.executable} -m pip install -e '.[{extra}]'"
        ) from error
