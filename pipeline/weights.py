"""Loading stylizer weights, ours or the classic pair, and refusing ones that do not work."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from scumble.data.pairs import stylizer_files
from scumble.manifests.errors import ScumbleError
from scumble.pipeline.network import Stylizer

CLASSIC_LAYERS = 9
LEAST_CORRELATION = 0.6


def load_stylizer(name: str) -> Stylizer:
    paths = stylizer_files(name)
    try:
        state = load_file(paths[0]) if len(paths) == 1 else _classic_state(*paths)
        last = sum(key.startswith("encoder.") for key in state) // 2 - 1
        widths = [len(state[f"encoder.{index}.bias"]) for index in (0, 2, 4, last)]
        with torch.device("meta"):
            network = Stylizer(widths, deep_layers=last - 4)
        network.load_state_dict({key: value.float() for key, value in state.items()}, assign=True)
    except (
        SafetensorError,
        pickle.UnpicklingError,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        AttributeError,
        ValueError,
    ) as error:
        raise ScumbleError(
            f"{name} does not hold AdaIN weights as plain tensors ({type(error).__name__}). "
            "Use --stylizer base, a file from `scumble fit-stylizer`, or a folder of the classic "
            "weights."
        ) from error
    correlation = reconstruction_correlation(network)
    if not correlation > LEAST_CORRELATION:
        raise ScumbleError(
            f"The weights in {name} have the right shapes but do not rebuild a test picture "
            f"(correlation {correlation:.2f}). They are damaged, unfitted, or an encoder and a "
            "decoder that do not belong together. Copy them again, or use --stylizer base."
        )
    return network.requires_grad_(False)


@torch.no_grad()
def reconstruction_correlation(network: Stylizer) -> float:
    """Between the brightness of a picture's tiles and of its reconstruction's."""
    tiles = torch.rand(1, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    rebuilt = network.decode(network.encode(F.interpolate(tiles, 64).expand(1, 3, 64, 64)))
    if not rebuilt.isfinite().all():
        return float("nan")
    brightness = F.avg_pool2d(rebuilt.clamp(0, 1).mean(dim=1), 16)
    return float(torch.stack([tiles.flatten(), brightness.flatten()]).corrcoef()[0, 1])


def _convolutions(path: Path) -> list[tuple[Tensor, Tensor]]:
    state = torch.load(path, map_location="cpu", weights_only=True)
    indices = sorted({int(key.partition(".")[0]) for key in state})
    return [(state[f"{at}.weight"].float(), state[f"{at}.bias"].float()) for at in indices]


def _classic_state(encoder_path: Path, decoder_path: Path) -> dict[str, Tensor]:
    (mix, offset), (weight, bias), *rest = _convolutions(encoder_path)
    # The leading 1×1 convolution commutes with reflection padding, so it folds into the next.
    first = (
        torch.einsum("omhw,mi->oihw", weight, mix[:, :, 0, 0]),
        bias + torch.einsum("omhw,m->o", weight, offset),
    )
    halves = {"encoder": [first, *rest][:CLASSIC_LAYERS], "decoder": _convolutions(decoder_path)}
    return {
        f"{half}.{index}.{kind}": tensor
        for half, layers in halves.items()
        for index, layer in enumerate(layers)
        for kind, tensor in zip(("weight", "bias"), layer, strict=True)
    }
