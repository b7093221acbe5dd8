"""Adversarial perturbations, which show what a model's answer rests on."""

from collections.abc import Callable

import torch
from torch import Tensor

Objective = Callable[[Tensor], Tensor]


def pgd(objective: Objective, image: Tensor, radius: float, iterations: int) -> Tensor:
    """A change to an image in 0 to 1 that raises `objective`, with an RMS of at most `radius`.

    The ball is Euclidean: signed steps would move every pixel alike, and hide which ones matter.
    """
    # A distance from the image itself has no gradient until something moves.
    noise = torch.randn(image.shape, generator=torch.Generator().manual_seed(0))
    change = 0.01 * radius * noise.to(image.device)
    for _ in range(iterations):
        [gradient] = torch.autograd.grad(objective(image + change.requires_grad_()), change)
        change = change.detach() + 2.5 * radius / iterations * gradient / _size(gradient)
        change = change * (radius / _size(change)).clamp(max=1)
        change = (image + change).clamp(0, 1) - image
    return change


def odds_against(logits: Tensor, label: int) -> Tensor:
    """Rises with the cross-entropy of logits (classes,), but keeps a gradient at any confidence."""
    return torch.cat([logits[:label], logits[label + 1 :]]).logsumexp(0) - logits[label]


def magnified(change: Tensor) -> Tensor:
    """As an image in which grey is no change, and black and white are three deviations."""
    return 0.5 + change / (6 * _size(change))


def _size(values: Tensor) -> Tensor:
    return values.square().mean().sqrt().clamp(min=1e-20)
