"""Readying a trained model's batch norm for an unseen domain.

After training its statistics describe only the sources. The pretrained ones describe far more kinds
of image, and an image's own describe its style, so a share of each is a better guess.
"""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from scumble.trainer.classifier import Classifier

TOLERANCE = 0.03
"""The most source accuracy that both shares together may cost."""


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


def affordable_shares(
    most_own: float, most_blend: float, accuracies: Callable[[float, float], Sequence[float]]
) -> tuple[float, float]:
    """The largest that every accuracy tolerates together. The blend is settled first."""

    def is_affordable(own: float, blend: float) -> bool:
        pairs = zip(accuracies(0.0, 0.0), accuracies(own, blend), strict=True)
        return all(now >= before - TOLERANCE for before, now in pairs)

    blend = next((share for share in _tries(most_blend) if is_affordable(0.0, share)), 0.0)
    own = next((share for share in _tries(most_own) if is_affordable(share, blend)), 0.0)
    return own, blend


def _tries(most: float) -> list[float]:
    return [most, most / 2, most / 4] if most else []
