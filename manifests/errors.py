"""The errors that reach a user as one message."""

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


def refuse_newer_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise ScumbleError(
            f"{path} has format version {found}, but this scumble reads up to version {known}. "
            "Upgrade scumble to open it."
        )
