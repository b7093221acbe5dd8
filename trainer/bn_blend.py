"""Blending a trained model's batch-norm statistics with those it started from.

Training leaves the statistics of the sources alone, which an unseen domain does not share. The
pretrained ones describe a far wider set of images, so a blend of both is a better guess at it.
"""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

TOLERANCE = 0.03
"""The most source accuracy that a blend may cost. Images unlike ImageNet's can lose far more."""


def running_statistics(model: nn.Module) -> dict[str, Tensor]:
    names = ("running_mean", "running_var")
    return {name: value.clone() for name, value in model.named_buffers() if name.endswith(names)}


def blend_statistics(
    model: nn.Module,
    start: dict[str, Tensor],
    most: float,
    accuracies: Callable[[], Sequence[float]],
) -> float:
    """Give `start` the share `most`, or a half or quarter of it, or none; return the share.

    It is the largest that leaves every one of `accuracies()` within the tolerance.
    """
    trained, floors = running_statistics(model), [before - TOLERANCE for before in accuracies()]
    for share in (most, most / 2, most / 4):
        blended = {name: value.lerp(start[name], share) for name, value in trained.items()}
        model.load_state_dict(blended, strict=False)
        if all(now >= floor for now, floor in zip(accuracies(), floors, strict=True)):
            return share
    model.load_state_dict(trained, strict=False)
    return 0.0
