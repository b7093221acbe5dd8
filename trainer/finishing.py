"""Readying a trained model's batch norm for an unseen domain.

After training its statistics describe only the sources. The pretrained ones describe far more kinds
of image, and an image's own describe its style, so a share of each is a better guess.
"""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from scumble.trainer.classifier import Classifier

TOLERANCE = 0.03
"""The most source accuracy that either share may cost."""


def starting_statistics(model: nn.Module) -> dict[str, Tensor]:
    """Those that were ever measured: a new head's batch norm has variances of exactly 1."""
    buffers = dict(model.named_buffers())
    return {
        name: value.clone()
        for name, value in buffers.items()
        if name.endswith(("running_mean", "running_var"))
        and buffers[name.replace("running_mean", "running_var")].ne(1).any()
    }


def adjusted(model: Classifier, start: dict[str, Tensor], own: float, blend: float) -> Classifier:
    """Change `model` in place, and return it."""
    model.use_own_statistics(own)
    for name, value in start.items():
        model.get_buffer(name).lerp_(value, blend)
    return model


def affordable_share(most: float, accuracies: Callable[[float], Sequence[float]]) -> float:
    """`most`, or a half or quarter of it, or none: the largest that every accuracy tolerates."""
    if not most:
        return 0.0
    floors = [before - TOLERANCE for before in accuracies(0.0)]
    for share in (most, most / 2, most / 4):
        if all(now >= floor for now, floor in zip(accuracies(share), floors, strict=True)):
            return share
    return 0.0
