"""The loss of one batch, and its gradients."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from scumble.data.devices import fast_precision
from scumble.trainer.augment import augment
from scumble.trainer.classifier import Classifier
from scumble.trainer.consistency import class_divergences, divergences
from scumble.trainer.dream import channel_variance, dream_score, dream_step, frozen_statistics
from scumble.trainer.recipe import Recipe


@dataclass(frozen=True)
class Batch:
    images: Tensor
    """Augmented and normalised, like `twins`."""
    labels: Tensor
    partners: Tensor
    has_partner: Tensor
    twins: Tensor | None = None
    """For `copy_consistency`: a stylized copy of each original, and the original of each copy."""


class Objective:
    def __init__(self, model: Classifier, recipe: Recipe, compile: bool = False) -> None:
        self.model, self.recipe, self._bounds = model, recipe, model.bounds
        self._augment: Callable[[Tensor, Tensor], Tensor] = augment
        self._forward: Callable[[Tensor], tuple[Tensor, Tensor]] = model.features_and_logits
        if compile:
            # A dream runs the clean pass backwards twice, so its buffers cannot be given away.
            torch._functorch.config.donated_buffer = False
            self._augment = torch.compile(augment, dynamic=False)
            self._forward = torch.compile(model.features_and_logits, dynamic=False)

    def train_mode(self) -> None:
        for module in self.model.train().modules():
            if self.recipe.freeze_bn and isinstance(module, _BatchNorm):
                module.eval()

    def augmented(self, pixels: Tensor, parameters: Tensor) -> Tensor:
        return self.model.normalise(self._augment(pixels, parameters))

    def gradients(self, dream: bool, *drawn: Tensor) -> list[Any]:
        """The loss of one step's draws, and then each weight's gradient, if it has one."""
        pixels, parameters, labels, partners, has_partner, *twins = drawn
        images, *twins = (self.augmented(view, parameters) for view in (pixels, *twins))
        loss = self.backward(Batch(images, labels, partners, has_partner, *twins), dream)
        return [loss, *(weight.grad for weight in self.model.parameters())]

    def backward(self, batch: Batch, dream: bool) -> Tensor:
        """Leave the batch's gradients in the weights, and return its loss."""
        self.model.zero_grad()
        losses = self._losses(batch, dream)
        # Detached passes go backwards one by one, so that only one is in memory at a time.
        parts = losses if self.recipe.detach_clean else [torch.stack([*losses]).sum()]
        total = batch.images.new_zeros(())
        for loss in parts:
            loss.backward(inputs=[*self.model.parameters()])  # Not for the pixels.
            total += loss.detach()
        return total

    def _losses(self, batch: Batch, dream: bool) -> Iterator[Tensor]:
        """One for each pass through the network."""
        recipe, labels = self.recipe, batch.labels
        images = batch.images.detach().requires_grad_(dream)
        features, logits = self._run(images)
        dreams = self._dreams(batch, images, features) if dream else None
        loss = F.cross_entropy(logits, labels)
        yield loss + recipe.class_consistency * class_divergences(logits, labels).mean()
        clean = logits.detach() if recipe.detach_clean else logits

        def mismatch(changed: Tensor, kind: str) -> Tensor:
            with frozen_statistics(self.model):
                _, other = self._run(changed)
            if kind == "ce":
                return F.cross_entropy(other, labels, reduction="none")
            return divergences(clean, other, kind, recipe.temperature)

        if dreams is not None:
            losses = mismatch(dreams, recipe.consistency) * batch.has_partner
            yield recipe.consistency_weight * losses.sum() / batch.has_partner.sum().clamp(min=1)
        if batch.twins is not None:
            yield recipe.copy_consistency * mismatch(batch.twins, "kl").mean()

    def _run(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with fast_precision(images.device):
            features, logits = self._forward(images)
        return features, logits.float()

    def _dreams(self, batch: Batch, images: Tensor, features: Tensor) -> Tensor:
        """The clean pass gives the partners' statistics and the first step's gradient."""
        recipe = self.recipe
        if recipe.dream_eval:
            self.model.eval()
            features, _ = self._run(images)
        style_variance = channel_variance(features.detach())[batch.partners]
        for iteration in range(recipe.dream_iterations):
            if iteration:
                with frozen_statistics(self.model):
                    features, _ = self._run(images.requires_grad_())
            gradient = self._gradient(images, features, style_variance, batch.has_partner)
            images = dream_step(
                images, gradient, recipe.dream_step, self._bounds, recipe.dream_per_image
            )
        if recipe.dream_eval:
            self.train_mode()
        return torch.where(batch.has_partner.view(-1, 1, 1, 1), images, batch.images)

    def _gradient(
        self, images: Tensor, features: Tensor, style_variance: Tensor, dreamed: Tensor
    ) -> Tensor:
        if self.recipe.dream_kind == "noise":
            return torch.randn_like(images)
        if self.recipe.dream_kind == "deep":
            scores = features.float().square().flatten(1).sum(dim=1)
        else:
            scores = dream_score(channel_variance(features), style_variance)
        return torch.autograd.grad((scores * dreamed).sum(), images, retain_graph=True)[0]
