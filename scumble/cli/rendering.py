"""Commands that make stylized copies."""

from datetime import timedelta
from typing import Any

import click

import scumble
from scumble.cli import handover
from scumble.cli.common import command, flags, megabytes
from scumble.data.options import Runtime, StylizeConfig
from scumble.pipeline.options import RenderRuntime


def show_renders(result: dict[str, Any]) -> None:
    copies = f"{result['mode']} copies of {result['dataset']}"
    if "to_render" in result:
        time = timedelta(seconds=round(result["estimated_seconds"]))
        click.echo(
            f"Would render {result['to_render']:,} {copies} and reuse {result['reused']:,}: about "
            f"{megabytes(result['disk_bytes'])} of disk and {time} on this machine."
        )
        return
    click.echo(
        f"Rendered {result['rendered']:,} and reused {result['reused']:,} {copies} in "
        f"{result['seconds']:.1f} s; skipped {len(result['skipped']):,} files. "
        f"Cache: {result['cache']}"
    )
    if not result["finished"]:
        click.echo("Other parts are still to come.")


@command(show_renders)
@click.argument("dataset")
@flags(StylizeConfig)
@flags(RenderRuntime)
@click.option("--record", metavar="FILE", help="Note the dataset and options for `train --after`.")
def stylize(dataset: str, record: str | None = None, **options: Any) -> dict[str, Any]:
    """Render stylized copies of a dataset into the cache."""
    result = scumble.stylize(dataset, **options)
    if record and not options.get("dry_run"):
        handover.record(record, dataset, options)
    return result


@command(lambda result: click.echo(f"Wrote {result['exported']:,} images to {result['out']}."))
@click.argument("dataset")
@click.option("--out", required=True, metavar="DIR", help="Gets the images and index.csv.")
@flags(StylizeConfig)
@flags(Runtime)
def export(dataset: str, **options: Any) -> dict[str, Any]:
    """Write stylized copies as JPEG files, with a record of every pairing."""
    return scumble.export(dataset, **options)


commands = [stylize, export]
