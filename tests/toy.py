"""Settings small enough for tests, and ways to run the command."""

import json
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from click.testing import CliRunner
from PIL import Image
from safetensors.torch import load_file

from scumble.cli import main
from scumble.data.load import load_dataset
from scumble.data.options import DataOptions
from scumble.data.shards import Rows, read_index
from scumble.manifests.cache import Cache
from scumble.trainer.learner import Learner

LOOK = {"stylizer": "small", "size": 48, "device": "cpu"}
QUICK = LOOK | {"backbone": "test_resnet", "pretrained": False, "epochs": 2, "batch_size": 16}
BRIEF = QUICK | {"target": "waves", "recipe": "erm", "epochs": 1, "max_steps": 2}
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


def out_of_memory_after(last_epoch):
    """A context in which any later epoch asks for more memory than there is."""
    train_epoch = Learner.train_epoch

    def cramped(self, epoch, advance):
        return train_epoch(self, epoch, advance) if epoch <= last_epoch else torch.empty(2**58)

    return mock.patch.object(Learner, "train_epoch", cramped)


def weights(run):
    return load_file(Path(run, "model.safetensors"))


def model_bytes(run):
    return Path(run, "model.safetensors").read_bytes()


def picture(seed):
    """Blobs that look like no other seed's."""
    noise = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)
    return Image.fromarray(noise).resize((96, 96), Image.Resampling.BICUBIC)


def saved(folder, images, suffix="png"):
    Path(folder).mkdir(exist_ok=True)
    for at, image in enumerate(images):
        image.save(Path(folder, f"{at:03d}.{suffix}"))
    return Path(folder)


def load(path):
    return load_dataset(path, DataOptions(), Cache().root)


def copies_in(cache):
    """Map (pair key, content hash, copy) to (style hash, pixels), for every finished pair."""
    store, copies = Cache(cache), {}
    for folder in store.folders("pairs"):
        seen = Counter()
        for path in store.shards(folder.name) or ():
            index = read_index(path)
            rows = Rows.of_shard(path, index)
            for at, (content, style) in enumerate(index[["content", "style"]].tolist()):
                copies[folder.name, content, seen[content]] = style, rows.image(at)
                seen[content] += 1
    return copies


def assert_same_copies(found, wanted):
    assert found.keys() == wanted.keys()
    for key, (style, pixels) in wanted.items():
        assert found[key][0] == style
        assert np.abs(found[key][1].astype(int) - pixels).mean() < 1
