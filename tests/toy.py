"""Settings small enough for tests, and ways to run the command."""

import json
import sys

from click.testing import CliRunner

from scumble.cli import main

LOOK = {"stylizer": "small", "size": 48, "device": "cpu"}
QUICK = LOOK | {"backbone": "test_resnet", "pretrained": False, "epochs": 2, "batch_size": 16}
SCUMBLE = [sys.executable, "-m", "scumble"]


def as_arguments(options):
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", str(value)]
    return words


def cli(*words, **options):
    """Run a command in this process. A traceback fails the test."""
    arguments = [*map(str, words), *as_arguments(options)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def cli_json(*words, **options):
    result = cli(*words, "--json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(*words, **options):
    """The one message of a command that must fail."""
    result = cli(*words, **options)
    assert result.exit_code != 0, result.output
    assert result.stderr.count("Error: ") == 1
    return result.stderr.partition("Error: ")[2]
