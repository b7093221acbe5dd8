"""Loading stylizer weights, ours or the classic pair, and refusing ones that do not work."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from scumble.data.pairs import stylizer_files
from scumble.data.weight_files import BAD_WEIGHTS, read_weights
from scumble.manifests.errors import ScumbleError
from scumble.pipeline.network import Stylizer

CLASSIC_LAYERS = 9
WORST_RECONSTRUCTION = 0.85
"""A flat grey answer scores 1 or more, and so, nearly, do weights with one layer shuffled."""


def load_stylizer(name: str) -> Stylizer:
    paths = stylizer_files(name)
    try:
        state = load_file(paths[0]) if len(paths) == 1 else _classic_state(*paths)
        last = sum(key.startswith("encoder.") for key in state) // 2 - 1
        widths = [len(state[f"encoder.{index}.bias"]) for index in (0, 2, 4, last)]
        with torch.device("meta"):
            network = Stylizer(widths, deep_layers=last - 4)
        network.load_state_dict({key: value.float() for key, value in state.items()}, assign=True)
    except BAD_WEIGHTS as error:
        raise ScumbleError(
            f"{name} does not hold AdaIN weights as plain tensors ({type(error).__name__}). "
            "Use --stylizer base, a file from `scumble fit-stylizer`, or a folder of the classic "
            "weights."
        ) from error
    misfit = reconstruction_error(network)
    if not misfit < WORST_RECONSTRUCTION:
        raise ScumbleError(
            f"The weights in {name} have the right shapes but do not rebuild a test picture "
            f"(error {misfit:.2f}). They are damaged, unfitted, or an encoder and a "
            "decoder that do not belong together. Copy them again, or use --stylizer base."
        )
    return network.requires_grad_(False)


@torch.no_grad()
def reconstruction_error(network: Stylizer) -> float:
    """The squared error of a test picture's coarse shapes, as a share of their variance."""
    generator = torch.Generator().manual_seed(0)
    tiles = 0.7 * torch.rand(1, 1, 4, 4, generator=generator)
    tiles = tiles + 0.3 * torch.rand(1, 3, 4, 4, generator=generator)
    picture = F.interpolate(tiles, 64) + 0.05 * torch.randn(1, 1, 64, 64, generator=generator)
    rebuilt = network.decode(network.encode(picture))
    coarse = F.avg_pool2d(picture, 8)
    return float(F.mse_loss(F.avg_pool2d(rebuilt.clamp(0, 1), 8), coarse) / coarse.var())


def _convolutions(path: Path) -> list[tuple[Tensor, Tensor]]:
    state = read_weights(path)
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
