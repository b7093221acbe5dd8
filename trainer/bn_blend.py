"""Blending a trained model's batch-norm statistics with those it started from.

After training they describe only the sources, which an unseen domain is unlike. The pretrained
ones describe far more kinds of image, so a blend of both is a better guess at it.
"""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

TOLERANCE = 0.03
"""The most source accuracy that a blend may cost."""


def starting_statistics(model: nn.Module) -> dict[str, Tensor]:
    """Those that were ever measured: a new head's batch norm has variances of exactly 1."""
    buffers = dict(model.named_buffers())
    return {
        name: value.clone()
        for name, value in buffers.items()
        if name.endswith(("running_mean", "running_var"))
        and buffers[name.replace("running_mean", "running_var")].ne(1).any()
    }


def blend_statistics(
    model: nn.Module,
    start: dict[str, Tensor],
    most: float,
    accuracies: Callable[[], Sequence[float]],
) -> float:
    """Give `start` the share `most`, or a half or quarter of it, or none; return the share.

    It is the largest that leaves every one of `accuracies()` within the tolerance.
    """
    trained = {name: model.get_buffer(name).clone() for name in start}
    floors = [before - TOLERANCE for before in accuracies()]
    for share in (most, most / 2, most / 4):
        blended = {name: value.lerp(start[name], share) for name, value in trained.items()}
        model.load_state_dict(blended, strict=False)
        if all(now >= floor for now, floor in zip(accuracies(), floors, strict=True)):
            return share
    model.load_state_dict(trained, strict=False)
    return 0.0
