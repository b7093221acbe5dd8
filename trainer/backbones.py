"""Building networks that have timm's interface."""

import difflib
import sys
from collections.abc import Sequence
from typing import Any

import timm
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from torchvision import models

from scumble.manifests.errors import ScumbleError, first_line
from scumble.trainer.dream import IMAGENET_MEAN, IMAGENET_STD

# The papers start from torchvision's first weights; timm's bare names mean later ones.
PAPER_WEIGHTS = {
    "resnet18": "resnet18.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
    "vgg16": "vgg16.tv_in1k",
    "alexnet": "alexnet.tv_in1k",
}


class AlexNet(models.AlexNet):  # type: ignore[misc]
    """timm has none."""

    def __init__(self, classes: int, pretrained: bool) -> None:
        super().__init__()
        if pretrained:
            self.load_state_dict(models.AlexNet_Weights.IMAGENET1K_V1.get_state_dict())
        self.classifier[-1] = nn.Linear(4096, classes)

    def forward_features(self, images: Tensor) -> Any:
        return self.features(images)

    def forward_head(self, features: Tensor, pre_logits: bool = False) -> Any:
        return self.classifier[: -1 if pre_logits else None](self.avgpool(features).flatten(1))

    def get_classifier(self) -> Any:
        return self.classifier[-1]


def full_name(backbone: str) -> str:
    """The architecture with the tag of its pretrained weights."""
    name = backbone.removeprefix("timm/")
    name = PAPER_WEIGHTS.get(name.lower(), name)
    if name in PAPER_WEIGHTS.values():
        return name
    # timm would fetch or read whatever a name with a colon points to.
    if ":" not in name and timm.is_model(name):
        try:
            config = timm.models.get_pretrained_cfg(name)
        except RuntimeError:
            pass
        else:
            return f"{config.architecture}.{config.tag}" if config and config.tag else name
    close = difflib.get_close_matches(name, [*PAPER_WEIGHTS, *timm.list_pretrained()], n=3)
    raise ScumbleError(
        f"There is no backbone {backbone!r}. Use {', '.join(close or PAPER_WEIGHTS)} or another "
        "timm name."
    )


def build_backbone(backbone: str, classes: int, size: int, pretrained: bool) -> nn.Module:
    name = full_name(backbone)
    try:
        if name == PAPER_WEIGHTS["alexnet"]:
            return AlexNet(classes, pretrained)
        options: dict[str, Any] = {}
        config = timm.models.get_pretrained_cfg(name)
        if config and config.fixed_input_size and config.input_size[-1] != size:
            options["img_size"] = size
        if size <= 32 and timm.models.is_model_in_modules(name, ["resnet"]):
            options["output_stride"] = 16 if size > 16 else 8  # Or the last map is one position.
        if pretrained and config and (file := _downloaded_weights(config.hf_hub_id)):
            # Or timm asks the Hub again at every run. `custom_load` is for other formats.
            options["pretrained_cfg_overlay"] = {"file": file, "custom_load": False}
        network: Any = timm.create_model(name, pretrained=pretrained, **options)
        # Also with 1,000 classes, where timm would keep ImageNet's head.
        network.reset_classifier(classes)
    except Exception as error:  # Hubs, proxies and HTTP clients share no base class.
        fix = "Check the network. `train` can also take --weights FILE or --no-pretrained."
        raise ScumbleError(
            f"Cannot build {name} for {size} px: {first_line(error)} {fix * pretrained}"
        ) from error
    assert isinstance(network, nn.Module)
    return network


def _downloaded_weights(repository: str | None) -> str | None:
    names = ("model.safetensors", "pytorch_model.bin")  # In timm's order.
    found = (try_to_load_from_cache(repository, name) for name in names if repository)
    return next((file for file in found if isinstance(file, str)), None)


def adapted_weights(state: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """As timm would load them: torchvision's names changed, position embeddings resized."""
    family = sys.modules[type(network).__module__]
    if hasattr(family, "checkpoint_filter_fn"):
        state = family.checkpoint_filter_fn(state, network)
    elif isinstance(network, timm.models.vgg.VGG):
        state = timm.models.vgg._filter_fn(state)
    return state


def normalisation(network: nn.Module) -> tuple[Sequence[float], Sequence[float]]:
    """The mean and deviation that the network was pretrained with, never a dataset's."""
    config = getattr(network, "pretrained_cfg", {})
    return config.get("mean", IMAGENET_MEAN), config.get("std", IMAGENET_STD)
