"""Recipes: every setting that decides a run's weights. The defaults are the `scumble` recipe."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from scumble.data.option_files import field_names, read_toml
from scumble.data.options import MAX_SEED, Compiling, DataOptions, Options, StylizeConfig, option
from scumble.trainer.consistency import DIVERGENCES

DEFAULT_RECIPE = "scumble"
USUAL_EPOCHS = 12
SHORTEST_EPOCH_STEPS, MOST_PASSES_AN_EPOCH = 40, 5


@dataclass(frozen=True, kw_only=True)
class CopyUse(StylizeConfig):
    """Which stylized copies are used, and how often."""

    p: float = option(
        0.3, "Chance that a drawn image is replaced by a stylized copy. 0 uses no copies.", 0, 1
    )


@dataclass(frozen=True, kw_only=True)
class DreamConfig(Options):
    dream: bool = option(True, "Train with Stylized Dream.")
    dream_kind: Literal["stylized", "deep", "noise"] = option(
        "stylized", "deep (DeepDream) and noise (of the same size) are controls."
    )
    dream_step: float = option(0.3, "Step size, in normalised pixels.", 0)
    dream_iterations: int = option(1, "Steps of gradient ascent.", 1, 1000)
    dream_every: int = option(4, "Dream in one of this many steps.", 1)
    dream_per_image: bool = option(True, "Standardise each image's gradient, not the batch's.")
    dream_eval: bool = option(False, "Find the dream with running batch-norm statistics.")
    consistency: str = option(
        "kl",
        "The loss on a dream. ce is cross-entropy with the label, so no consistency.",
        choices=(*DIVERGENCES, "ce"),
    )
    consistency_weight: float = option(30.0, "Weight of the loss on dreams.", 0)
    temperature: float = option(
        10.0, "Divides the logits in the consistency of dreams and twins.", 0.01
    )
    detach_clean: bool = option(
        True, "Keep the gradients of dreams and twins out of the clean pass."
    )


@dataclass(frozen=True, kw_only=True)
class Recipe(DreamConfig, CopyUse):
    backbone: str = option("resnet18", "resnet18, resnet50, vgg16, alexnet or any timm name.")
    pretrained: bool = option(True, "Start from ImageNet weights.")
    weights: str | None = option(None, "Start from this local file of backbone weights instead.")
    seed: int = option(0, "Seed of the new head, the draws and the augmentation.", 0, MAX_SEED)

    epochs: int | None = option(
        None,
        "Passes over the training images, each followed by validation.  "
        f"[default: {USUAL_EPOCHS}, and an epoch of few images takes several passes]",
        1,
    )
    epoch_steps: int | None = option(None, "Make an epoch this many steps instead of a pass.", 1)
    max_steps: int | None = option(None, "Stop after this many steps in all.", 1)
    batch_size: int = option(128, "Images a step, over all processes together.", 2)
    optimizer: Literal["sgd", "adam"] = option("adam", "SGD has momentum 0.9.")
    lr: float = option(1.5e-4, "Learning rate.", 0)
    weight_decay: float = option(1e-4, "L2 penalty.", 0)
    schedule: Literal["constant", "step"] = option(
        "constant", "step divides the rate by 10 for the last quarter of the steps."
    )
    warmup: float = option(
        0.05, "Raise the rate from zero over this first share of the steps.", 0, 1
    )
    freeze_bn: bool = option(False, "Keep the starting batch-norm statistics.")
    bn_blend: float = option(
        0.3,
        "Share of the starting batch-norm statistics in the finished model's. Less is used if "
        "source validation accuracy suffers.",
        0,
        1,
    )
    own_statistics: float = option(
        0.0,
        "Share of each image's own statistics in the finished model's early batch norm. Less is "
        "used if source validation accuracy suffers.",
        0,
        1,
    )
    average: float = option(0.75, "Average the weights over this last share of the steps.", 0, 1)
    select: Literal["accuracy", "loss", "last", "oracle"] = option(
        "accuracy",
        "Keep the epoch with the best source validation accuracy or loss, or the last. "
        "oracle looks at the target, and is starred wherever it is shown.",
    )

    crop: float = option(0.6, "Least share of the area that a random crop keeps.", 0.05, 1)
    flip: bool = option(True, "Mirror half of the images.")
    jitter: float = option(0.4, "Range of brightness, contrast, saturation and hue.", 0, 0.5)
    greyscale: float = option(0.1, "Chance that an image is made grey.", 0, 1)
    edges: float = option(0.15, "Chance that an image is reduced to its outlines.", 0, 1)
    grey: bool = option(False, "Show the trained model every image in grey.")

    copy_consistency: float = option(
        30.0, "Weight of the consistency between an image and its twin, a stylized copy of it.", 0
    )
    class_consistency: float = option(
        60.0, "Weight of the consistency between an image and its class's mean in the batch.", 0
    )

    @property
    def uses_copies(self) -> bool:
        return self.mode != "none" and self.p > 0

    def length(self, images: int) -> tuple[int, int | None]:
        """The epochs for this many training images, and their steps unless each is one pass."""
        if self.epochs or self.epoch_steps:
            return self.epochs or USUAL_EPOCHS, self.epoch_steps
        one_pass = max(images // self.batch_size, 1)
        steps = min(SHORTEST_EPOCH_STEPS, MOST_PASSES_AN_EPOCH * one_pass)
        return USUAL_EPOCHS, steps if steps > one_pass else None


COPY_SETTINGS = {*CopyUse.specs(), "copy_consistency"} - {"size", *DataOptions.specs()}
DREAM_SETTINGS = set(DreamConfig.specs())


def unused_settings(settings: Mapping[str, Any]) -> set[str]:
    """Those of a method that is off."""
    copies = settings.get("mode") != "none"
    unused = set() if copies else COPY_SETTINGS - {"mode"}
    if not settings.get("dream"):
        shared = copies and settings.get("copy_consistency")
        unused |= DREAM_SETTINGS - {"dream"}
        unused -= {"temperature", "detach_clean"} if shared else set()
    return unused


def in_use(settings: Mapping[str, Any]) -> dict[str, Any]:
    unused = unused_settings(settings)
    return {name: value for name, value in settings.items() if name not in unused}


@dataclass(frozen=True, kw_only=True)
class TrainRuntime(Compiling):
    resident_gb: float | None = option(
        None,
        "Keep decoded images on the device if they fit in this, else stream them.  "
        "[default: 4 on CUDA but at most 40% of its free memory, 0.5 elsewhere]",
        0,
    )
    tensorboard: bool = option(False, "Also write TensorBoard logs into the run folder.")


def load_recipe(name: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    shipped = Path(str(files("scumble.trainer") / "recipes"))
    return Recipe.create(field_names(read_toml(name, "recipe", shipped)) | dict(overrides))
