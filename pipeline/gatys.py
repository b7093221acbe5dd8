"""Style transfer by optimising pixels, after Gatys, Ecker and Bethge."""

import torch
from torch import Tensor

from scumble.pipeline.network import Stylizer

PEAK_RATE, START_NOISE, SPECKLE_WEIGHT = 0.05, 0.02, 2.0


def transfer(
    network: Stylizer, contents: Tensor, textures: Tensor, iterations: int, texture_weight: float
) -> Tensor:
    """Redraw contents (B, 3, H, W) with the Gram matrices of textures, both in 0 to 1.

    Adam treats each pixel alone, so unlike L-BFGS it lets no image depend on its batch.
    """
    with torch.no_grad():
        shapes = network.encode(contents)
        grams = [gram(features) for features in network.scales(textures)]
    # Every pixel of a blank background has the same gradient, and would stay blank.
    noise = torch.randn(contents.shape[2:], generator=torch.Generator().manual_seed(0))
    # Starting in the texture's mean colour spares the steps that would blur the outline.
    tint = (textures - contents).mean((2, 3), keepdim=True)
    images = contents + tint + START_NOISE * noise.to(contents.device)
    images.clamp_(0, 1).requires_grad_()
    optimizer = torch.optim.Adam([images], betas=(0.9, 0.99))
    for step in range(iterations):
        optimizer.param_groups[0]["lr"] = PEAK_RATE * (1 - step / iterations)
        optimizer.zero_grad()
        with torch.enable_grad():
            scales = list(network.scales(images))
            texture = sum(_misfit(gram(f), g) for f, g in zip(scales, grams, strict=True))
            shape = _misfit(scales[-1], shapes)
            (shape + texture_weight * texture + SPECKLE_WEIGHT * _speckle(images)).sum().backward()
        optimizer.step()
        images.detach().clamp_(0, 1)
    return images.detach()


def gram(features: Tensor) -> Tensor:
    """Map (B, C, H, W) to (B, C, C)."""
    rows = features.flatten(2)
    return rows @ rows.mT / rows.shape[2]


def _misfit(values: Tensor, wanted: Tensor) -> Tensor:
    """Each image's squared error relative to its target, so that one weight suits all textures."""
    return (values - wanted).flatten(1).square().sum(1) / wanted.flatten(1).square().sum(1)


def _speckle(images: Tensor) -> Tensor:
    """Colour that changes from pixel to pixel: VGG hardly sees it, so nothing else limits it."""
    colour = images - images.mean(1, keepdim=True)
    return colour.diff(dim=2).abs().mean((1, 2, 3)) + colour.diff(dim=3).abs().mean((1, 2, 3))
