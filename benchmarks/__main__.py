"""The `make bench` command."""

import tempfile
from pathlib import Path

import click

from benchmarks.harness import Bench, python
from benchmarks.suites import SUITES

# In another process, or its memory would count in the peak of every child of this one.
DESCRIBE_DEVICE = """
import sys, torch
from scumble.data.devices import device_name, use_device
device = use_device(sys.argv[1])
print(device.type, device_name(device), "with torch", torch.__version__)
"""


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option(
    "--dataset",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="DOMAIN/CLASS/image folders to sample.  [default: generated images]",
)
@click.option("--device", default="auto")
@click.option("--size", default=224)
def main(suites: tuple[str, ...], dataset: Path | None, device: str, size: int) -> None:
    """Time scumble beside plain baselines, and print a Markdown table."""
    device, _, description = python("-c", DESCRIBE_DEVICE, device).stdout.partition(" ")
    click.echo(f"{description}\n| Work | Seconds | Peak MB | |\n|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), dataset, device, size)
        for name in suites or ("startup", "stylize", "train"):
            SUITES[name](bench)


if __name__ == "__main__":
    main()
