"""Reading a user's file of weights, without running any code in it."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

BAD_WEIGHTS = (
    SafetensorError,
    pickle.UnpicklingError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    AttributeError,
    ValueError,
)
"""What reading, or loading into a network, raises for a file that holds something else."""


def read_weights(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        return load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)
