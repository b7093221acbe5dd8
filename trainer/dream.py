"""Stylized Dream, from "Domain Generalization Emerges from Dreaming"."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.module import register_module_forward_pre_hook

EPSILON = 1e-5
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def stylized_dream(
    features: Callable[[Tensor], Tensor],
    images: Tensor,
    styles: Tensor,
    *,
    step_size: float = 0.3,
    iterations: int = 1,
    noise: float = 0.0,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Tensor:
    """Dream each image (B, 3, H, W) towards the style at the same place in `styles`.

    Both are normalised by `mean` and `std`, and so is the result. `features` gives a feature map
    (B, C, H, W) or tokens (B, N, C). Its weights' gradients and its batch-norm running statistics
    stay as they are.
    """
    if images.ndim != 4 or len(styles) != len(images):
        raise ValueError(
            f"images are {tuple(images.shape)} and styles {tuple(styles.shape)}, but both must be "
            "(B, 3, H, W), with one style for each image."
        )
    centre, scale = (images.new_tensor(values).view(-1, 1, 1) for values in (mean, std))
    bounds = -centre / scale, (1 - centre) / scale
    kind = images.device.type
    # The gradient overflows float16, though not bfloat16.
    half = torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.float16
    with frozen_statistics(), torch.autocast(kind, enabled=False) if half else nullcontext():
        with torch.no_grad():
            style_variance = channel_variance(features(styles))
        dreams = images.detach()
        if noise:
            dreams = dreams + torch.empty_like(dreams).uniform_(-noise, noise)
        for _ in range(iterations):
            with torch.enable_grad():
                dreams = dreams.detach().requires_grad_()
                score = dream_score(channel_variance(features(dreams)), style_variance)
                [gradient] = torch.autograd.grad(score.sum(), dreams)
            dreams = dream_step(dreams, gradient, step_size, bounds)
    return dreams


def channel_variance(features: Tensor) -> Tensor:
    """Map (B, C, H, W) or (B, N, C) to (B, C), in float32 or better."""
    positions = features.flatten(2).mT if features.ndim == 4 else features
    if positions.shape[1] < 2:
        raise ValueError(
            "A dream needs a feature map of more than one position: use larger images."
        )
    return positions.to(torch.promote_types(features.dtype, torch.float32)).var(dim=1)


def dream_score(variance: Tensor, style_variance: Tensor) -> Tensor:
    """For each image, a number that rises and falls with ‖AdaIN(f(x), f(style))‖.

    That norm depends on x only through ε, so computing it as written loses the gradient to
    rounding in half precision. This is the part that depends on x.
    """
    return -((style_variance.detach() + EPSILON) / (variance + EPSILON)).sum(dim=1)


def dream_step(
    images: Tensor,
    gradient: Tensor,
    step_size: float,
    bounds: tuple[Tensor, Tensor],
    per_image: bool = False,
) -> Tensor:
    dims = (1, 2, 3) if per_image else (0, 1, 2, 3)
    centred = gradient - gradient.mean(dims, keepdim=True)
    spread = centred.std(dims, keepdim=True).clamp(min=torch.finfo(gradient.dtype).tiny)
    return images.detach().addcdiv(centred, spread, value=step_size).clamp_(*bounds)


@contextmanager
def frozen_statistics(model: nn.Module | None = None) -> Iterator[None]:
    """Let batch norm use batch statistics without remembering them.

    With no model, this applies to every module that this thread calls inside the block.
    """
    thread = threading.get_ident()
    with ExitStack() as restore:

        def pause(module: nn.Module, _inputs: object = None) -> None:
            remembers = isinstance(module, _BatchNorm) and module.track_running_stats
            if remembers and module.training and threading.get_ident() == thread:
                setattr(module, "track_running_stats", False)  # noqa: B010
                restore.callback(setattr, module, "track_running_stats", True)

        if model is None:
            restore.enter_context(register_module_forward_pre_hook(pause))
        else:
            model.apply(pause)
        yield
