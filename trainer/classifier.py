"""A backbone with a new head, and the one file that holds all a trained one needs."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from scumble.data.devices import to_unit
from scumble.data.weight_files import BAD_WEIGHTS, read_weights
from scumble.manifests.errors import ScumbleError, refuse_newer_format
from scumble.trainer.augment import luma
from scumble.trainer.backbones import adapted_weights, build_backbone, full_name, normalisation
from scumble.trainer.own_statistics import use_own_statistics
from scumble.trainer.recipe import Recipe
from scumble.trainer.run_folder import MODEL_NAME, RUN_FORMAT, model_file


@dataclass(frozen=True)
class ModelCard:
    backbone: str
    classes: list[str]
    size: int
    grey: bool = False
    """Whether `prepare` takes the colour out."""
    own_statistics: float = 0.0


class Classifier(nn.Module):
    """Takes normalised images, as `normalise` and `prepare` give them."""

    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__()
        self.card, self._layout = card, torch.contiguous_format
        self.network: Any = build_backbone(card.backbone, len(card.classes), card.size, pretrained)
        for name, values in zip(("mean", "std"), normalisation(self.network), strict=True):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)
        self.use_own_statistics(card.own_statistics)

    def use_own_statistics(self, share: float) -> None:
        if share:
            self.card = replace(self.card, own_statistics=share)
            use_own_statistics(self.network, share)

    def on(self, device: torch.device) -> "Classifier":
        self._layout = _fastest_safe_layout(self, device)
        for tensor in self.to(device).parameters():
            if tensor.ndim == 4:
                tensor.data = tensor.data.contiguous(memory_format=self._layout)
        return self

    @property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """Black and white, normalised."""
        return -self.mean / self.std, (1 - self.mean) / self.std

    def normalise(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=self._layout)

    def prepare(self, pixels: Tensor) -> Tensor:
        return self.normalise(self.as_seen(to_unit(pixels)))

    def as_seen(self, images: Tensor) -> Tensor:
        return luma(images).expand_as(images) if self.card.grey else images

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images)
        return logits

    def features(self, images: Tensor) -> Tensor:
        """The last feature map (B, C, H, W), or the patch tokens (B, N, C)."""
        return self._spatial(self.network.forward_features(images))

    def features_and_logits(self, images: Tensor) -> tuple[Tensor, Tensor]:
        raw = self.network.forward_features(images)
        return self._spatial(raw), self.network.forward_head(raw)

    def embedding(self, images: Tensor) -> Tensor:
        """What the head sees, (B, D)."""
        raw = self.network.forward_features(images)
        embedding: Tensor = self.network.forward_head(raw, pre_logits=True)
        return embedding

    def head_parameters(self) -> list[nn.Parameter]:
        heads = self.network.get_classifier()
        return [
            p
            for head in (heads if isinstance(heads, tuple) else [heads])
            for p in head.parameters()
        ]

    def _spatial(self, output: Tensor | Sequence[Tensor]) -> Tensor:
        raw = output if isinstance(output, Tensor) else output[-1]  # Some have several branches.
        if raw.ndim == 3:
            return raw[:, getattr(self.network, "num_prefix_tokens", 0) :]
        return raw.movedim(3, 1) if getattr(self.network, "output_fmt", "") == "NHWC" else raw

    def to_bytes(self) -> bytes:
        card = json.dumps({"format": RUN_FORMAT, **asdict(self.card)})
        return save(portable(self.network.state_dict()), {"scumble": card})


def _fastest_safe_layout(model: nn.Module, device: torch.device) -> torch.memory_format:
    """Channels-last, except where torch's backward pass is known to break on it.

    On MPS that is batch norm. On a CPU, a strided 1×1 convolution of few channels (RepVGG, FastViT)
    corrupts the heap.
    """
    fragile = any(
        layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.in_channels < 16
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d)
    )
    safe = device.type == "cuda" or (device.type == "cpu" and not fragile)
    return torch.channels_last if safe else torch.contiguous_format


def portable(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """A copy on the CPU, laid out as safetensors needs it."""
    layout = torch.contiguous_format
    return {k: v.detach().to("cpu", memory_format=layout, copy=True) for k, v in state.items()}


def new_classifier(recipe: Recipe, classes: Sequence[str]) -> Classifier:
    card = ModelCard(full_name(recipe.backbone), list(classes), recipe.size, recipe.grey)
    model = Classifier(card, pretrained=recipe.pretrained and not recipe.weights)
    if recipe.weights:
        _load_backbone_weights(model, Path(recipe.weights).expanduser())
    try:
        with torch.no_grad():
            features, _ = model.eval().features_and_logits(torch.zeros(1, 3, card.size, card.size))
    except (RuntimeError, AssertionError) as error:
        raise ScumbleError(
            f"{card.backbone} cannot take images of {card.size} px ({error}). Raise --size."
        ) from error
    positions = features.shape[2:].numel() if features.ndim == 4 else features.shape[1]
    if recipe.dream and positions < 2:
        raise ScumbleError(
            f"At {card.size} px, {card.backbone}'s last feature map is one position, which has no "
            "style to dream with. Raise --size, or add --no-dream."
        )
    return model


def _load_backbone_weights(model: Classifier, path: Path) -> None:
    """Load everything but the head, which is new whatever the file was trained on."""
    own = model.network.state_dict(keep_vars=True)
    head = {id(parameter) for parameter in model.head_parameters()}
    wanted = [k for k, v in own.items() if id(v) not in head and "num_batches_tracked" not in k]
    try:
        state = read_weights(path)
        state = state.get("state_dict", state)
        state = {key.removeprefix("module."): value for key, value in state.items()}
        state = adapted_weights(state, model.network)
        model.network.load_state_dict({key: state[key] for key in wanted}, strict=False)
    except BAD_WEIGHTS as error:
        lacks = f": it lacks {error}" if isinstance(error, KeyError) else ""
        raise ScumbleError(
            f"{path} is not a plain state dict of {model.card.backbone}{lacks}. Name its "
            "architecture with --backbone."
        ) from error


def load_classifier(run: str | Path) -> Classifier:
    """The model of a run folder, or a model file, in eval mode on the CPU."""
    path = model_file(run)
    if not path.is_file():
        inner = sorted(str(model.parent) for model in path.parent.glob(f"*/{MODEL_NAME}"))
        fix = f"Choose one of: {', '.join(inner)}." if inner else "Give a finished run's folder."
        raise ScumbleError(f"There is no trained model at {path}. {fix}")
    try:
        with safe_open(path, "pt") as file:
            card = json.loads(file.metadata()["scumble"])
        refuse_newer_format(path, card.pop("format"), RUN_FORMAT)
        model = Classifier(ModelCard(**card))
        model.network.load_state_dict(load_file(path))
    except (SafetensorError, KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise ScumbleError(
            f"{path} is damaged or was not written by `scumble train`. Copy the run again."
        ) from error
    return model.eval()
