import re
import shlex
from pathlib import Path

import click
import pytest

from scumble.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_python_page_runs(stylized):
    names = {}
    for block in blocks(ROOT / "docs/python.md", "python"):
        exec(block, names)
    assert names["loss"].isfinite()
    assert (names["dreams"] != names["batch"][names["paired"]]).any()


def test_a_shard_reads_with_plain_h5py_as_the_cache_page_says(stylized):
    [block], names = blocks(ROOT / "docs/cache.md", "python"), {}
    exec(block, names)
    assert names["image"].size == (48, 48)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_the_options_shown(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith(("scumble ", ".venv/bin/scumble ")):
            command, words = main, shlex.split(line, comments=True)[1:]
            while isinstance(command, click.Group):
                command = command.commands[words.pop(0)]
            assert command.make_context(command.name, words).params
