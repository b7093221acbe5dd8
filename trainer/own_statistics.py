"""Letting batch norm use some of each image's own statistics.

Early layers' means and variances describe a style. An image in an unseen one is normalised better
if its own count too. No other image is looked at, and nothing is remembered.
"""

from functools import partial

import torch
from torch import Tensor, nn


def early_layers(model: nn.Module) -> list[nn.BatchNorm2d]:
    """The first half: later ones' statistics tell the class, and must stay."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    return layers[: len(layers) // 2]


def use_own_statistics(model: nn.Module, share: float) -> None:
    for layer in early_layers(model):
        layer.register_forward_pre_hook(partial(_moved, share))


def _moved(share: float, layer: nn.BatchNorm2d, inputs: tuple[Tensor]) -> Tensor:
    """Change the input, not the layer, which in timm may have an activation built in."""
    [maps], mean, variance = inputs, layer.running_mean, layer.running_var
    if layer.training or mean is None or variance is None:
        return maps
    mean, variance = mean.view(-1, 1, 1), variance.view(-1, 1, 1) + layer.eps
    own_variance, own_mean = torch.var_mean(maps.to(mean.dtype), (2, 3), correction=0, keepdim=True)
    scale = (variance / variance.lerp(own_variance + layer.eps, share)).sqrt()
    return torch.addcmul(mean - mean.lerp(own_mean, share) * scale, maps, scale).to(maps.dtype)
