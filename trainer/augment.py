"""Augmentation on the device, with each image's own parameters."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from scumble.data.devices import to_unit
from scumble.trainer.recipe import Recipe

LUMA = (0.2989, 0.587, 0.114)


def draw_parameters(recipe: Recipe, count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Rows of crop (left, top, width, height), flip, the four colour changes, grey and edges."""
    area = rng.uniform(recipe.crop, 1, count)
    # Aspect ratios from 3:4 to 4:3, as far as a crop of that area can have them.
    aspect = np.exp(rng.uniform(-1, 1, count) * np.minimum(np.log(4 / 3), -np.log(area)))
    sides = np.rint(recipe.size * np.sqrt([area * aspect, area / aspect])).clip(1, recipe.size)
    corner = np.floor(rng.random((2, count)) * (recipe.size - sides + 1))
    flip = rng.random(count) < 0.5 * recipe.flip
    colour = rng.uniform(-recipe.jitter, recipe.jitter, (4, count))
    grey = rng.random(count) < recipe.greyscale
    edges = rng.random(count) < recipe.edges
    columns = [*corner, *sides, flip, *(1 + colour[:3]), colour[3], grey, edges]
    return np.stack(columns, axis=1).astype(np.float32)


def augment(pixels: Tensor, parameters: Tensor) -> Tensor:
    """Map uint8 (B, S, S, 3) to (B, 3, S, S) in 0 to 1."""
    images = _crop(to_unit(pixels), *parameters[:, :5, None].unbind(1))
    brightness, contrast, saturation, hue, grey, edges = parameters[:, 5:, None, None, None].unbind(
        1
    )
    images = images.lerp_(outlines(images), edges)
    images = images.mul_(brightness).clamp_(0, 1)
    images = luma(images).mean(dim=(2, 3), keepdim=True).lerp(images, contrast).clamp_(0, 1)
    images = luma(images).lerp(images, saturation).clamp_(0, 1)
    images = _turn_hue(images, hue)
    return images.lerp_(luma(images), grey)


def _crop(
    images: Tensor, left: Tensor, top: Tensor, width: Tensor, height: Tensor, flip: Tensor
) -> Tensor:
    size = images.shape[-1]
    centres = (torch.arange(size, device=images.device) + 0.5) / size

    def coordinates(start: Tensor, length: Tensor, along: Tensor) -> Tensor:
        inside = (along * length).clamp(min=0.5).minimum(length - 0.5)
        return (start + inside) * (2 / size) - 1

    columns = coordinates(left, width, torch.where(flip > 0, 1 - centres, centres))
    rows = coordinates(top, height, centres)
    grid = torch.stack(torch.broadcast_tensors(columns[:, None, :], rows[:, :, None]), dim=-1)
    return F.grid_sample(images, grid, align_corners=False)


def outlines(images: Tensor) -> Tensor:
    """Dark on white, (B, 1, H, W): white up to an image's mean slope, black from three times it."""
    smooth = F.avg_pool2d(F.pad(luma(images), (2, 2, 2, 2), "replicate"), 3, stride=1)
    across = smooth[..., 1:-1, 2:] - smooth[..., 1:-1, :-2]
    down = smooth[..., 2:, 1:-1] - smooth[..., :-2, 1:-1]
    slope = across.hypot(down)
    return (1.5 - slope / (2 * slope.mean(dim=(2, 3), keepdim=True) + 1e-6)).clamp_(0, 1)


def luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return torch.mul(red, LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def _turn_hue(images: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    scaled = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, scaled) / chroma.clamp(min=1e-12) + 6 * turns
    # Each channel falls from the value as the hue moves 1 to 2 sixths away from its own.
    away = sixths + 3 - torch.arange(0, 6, 2, device=images.device).view(1, 3, 1, 1)
    away = away.sub_((away / 6).floor_(), alpha=6).sub_(3).abs_()
    return torch.addcmul(value, away.sub_(1).clamp_(0, 1), chroma, value=-1)
