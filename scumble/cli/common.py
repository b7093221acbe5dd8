"""What every command shares: --json, and flags made from option groups."""

import functools
import json
import os
from collections.abc import Callable
from typing import Any

import click

from scumble.data.options import Options

Function = Callable[..., Any]


def command(
    show: Callable[[Any], None], name: str | None = None
) -> Callable[[Function], click.Command]:
    """Make a command of a function that returns a JSON document, which `show` prints for people.

    The function gets only the options that were given, so that each default is declared once.
    """

    def decorate(function: Function) -> click.Command:
        @click.command(name)
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
        @functools.wraps(function)
        def run(as_json: bool, **options: Any) -> None:
            result = function(**{key: value for key, value in options.items() if value is not None})
            if os.environ.get("RANK", "0") == "0":  # Under torchrun, one process speaks.
                if as_json:
                    click.echo(json.dumps(result, indent=2))
                else:
                    show(result)
            if isinstance(result, dict) and result.get("ok") is False:
                raise SystemExit(1)

        return run

    return decorate


def flags(group: type[Options], *names: str) -> Callable[[Function], Function]:
    """A flag for each of the named options of a group, or for all of them."""

    def decorate(function: Function) -> Function:
        for spec in reversed(group.specs().values()):
            if names and spec.name not in names:
                continue
            flag, help = spec.flag, spec.help
            if spec.kind is bool:
                flag += f"/--no-{flag[2:]}"
            if spec.default is not None:
                help += f"  [default: {str(spec.default).lower()}]"
            kind = click.Choice(spec.choices, case_sensitive=False) if spec.choices else spec.kind
            function = click.option(flag, spec.name, type=kind, default=None, help=help)(function)
        return function

    return decorate


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"
