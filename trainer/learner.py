"""A model, its optimizer and its running average, advanced one epoch at a time."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from scumble.data.devices import fast_precision, upload
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import Indices
from scumble.trainer.augment import draw_parameters
from scumble.trainer.classifier import Classifier
from scumble.trainer.inputs import Inputs
from scumble.trainer.recipe import Recipe
from scumble.trainer.replay import Replayed
from scumble.trainer.sampling import Batches
from scumble.trainer.step import Objective
from scumble.trainer.team import Team

BATCH_NORM_IMAGES = 1024
"""How many training images refresh the averaged model's batch-norm statistics."""


class Learner:
    def __init__(
        self, model: Classifier, recipe: Recipe, inputs: Inputs, team: Team, compile: bool
    ) -> None:
        self.model, self.recipe, self.inputs, self.team = (
            model.on(team.device),
            recipe,
            inputs,
            team,
        )
        epochs, epoch_steps = recipe.length(len(inputs.sources.train))
        balanced = recipe.protocol == "domainbed"
        self.batches = Batches(
            inputs.sources.train, recipe.batch_size, epoch_steps, recipe.dream, balanced
        )
        if self.batches.size < 2 * team.size:
            raise ScumbleError(
                f"A batch of {self.batches.size} leaves fewer than two images for each of "
                f"{team.size} processes. Raise --batch-size, or start fewer."
            )
        self.steps = min(epochs * self.batches.steps, recipe.max_steps or 2**62)
        self.epochs = math.ceil(self.steps / self.batches.steps)
        self._objective = Objective(model, recipe, compile)

        self._gradients: dict[bool, Callable[..., Sequence[Tensor]]] = {
            dream: partial(self._objective.gradients, dream) for dream in (False, True)
        }
        if team.device.type == "cuda":
            pool = torch.cuda.graph_pool_handle()
            self._gradients = {dream: Replayed(f, pool) for dream, f in self._gradients.items()}

        weights = [*model.parameters()]
        self._optimizer: torch.optim.Optimizer = (
            torch.optim.SGD(weights, recipe.lr, 0.9, weight_decay=recipe.weight_decay, fused=True)
            if recipe.optimizer == "sgd"
            else torch.optim.Adam(weights, recipe.lr, weight_decay=recipe.weight_decay, fused=True)
        )
        self._first_averaged = round(self.steps * (1 - recipe.average))
        # Not torch's AveragedModel, which waits for the device at every update.
        averages = self._first_averaged < self.steps
        self._average = copy.deepcopy(model).requires_grad_(False) if averages else None

    def steps_in(self, epoch: int) -> range:
        return range((epoch - 1) * self.batches.steps, min(epoch * self.batches.steps, self.steps))

    def is_averaging(self, epoch: int) -> bool:
        return self.steps_in(epoch).stop > self._first_averaged

    def train_epoch(self, epoch: int, advance: Callable[[int], None]) -> dict[str, float]:
        """Epochs count from 1. Each seeds itself, so a resumed run repeats it exactly."""
        recipe, team, steps = self.recipe, self.team, self.steps_in(epoch)
        rng = np.random.default_rng([recipe.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)) + team.rank)
        images = self.batches.epoch(rng)[: len(steps)]
        rows = self.inputs.rows.draw(images, recipe.p, rng)
        weights: list[Tensor] = [*self.model.parameters()]
        means: list[Tensor] = [*self._average.parameters()] if self._average else []

        share = len(images[0, team.share(self.batches.size)]) / self.batches.size
        self._objective.train_mode()
        total = torch.zeros((), device=team.device)
        for step, batch in zip(steps, self._feed(images, rows, rng), strict=True):
            self._optimizer.param_groups[0]["lr"] = learning_rate(recipe, step, self.steps)
            dream = recipe.dream and step % recipe.dream_every == 0
            loss, *gradients = self._gradients[dream](*batch)
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient
            team.average([loss, *(g for g in gradients if g is not None)], share)
            self._optimizer.step()
            if step >= self._first_averaged:
                with torch.no_grad():
                    torch._foreach_lerp_(means, weights, 1 / (step - self._first_averaged + 1))
            total += loss
            advance(self.batches.size)
        team.follow_leader(self.model.buffers())
        stylized = int((rows >= self.inputs.rows.originals).sum())
        return {"loss": total.item() / len(steps), "drawn": rows.size, "stylized": stylized}

    def candidate(self, epoch: int) -> Classifier:
        """The model that this epoch offers for selection: the average, once there is one."""
        averaged = self._average
        if not averaged or not self.is_averaging(epoch):
            return self.model
        if not self.recipe.freeze_bn:
            rng = np.random.default_rng([self.recipe.seed, epoch, 1])
            images = self.batches.epoch(rng)[: math.ceil(BATCH_NORM_IMAGES / self.batches.size)]
            drawn = self._feed(images, self.inputs.rows.draw(images, self.recipe.p, rng), rng)
            batches = (self._objective.augmented(*draws[:2]) for draws in drawn)
            with fast_precision(self.team.device):
                refresh_statistics(averaged, batches)
            self.team.follow_leader(averaged.buffers())
        return averaged

    def _feed(
        self, images: Indices, rows: Indices, rng: np.random.Generator
    ) -> Iterator[list[Tensor]]:
        """What `Objective.gradients` takes. Every process draws alike, and keeps its share."""
        inputs, device, mine = self.inputs, self.team.device, self.team.share(self.batches.size)
        views = [rows]
        if self.recipe.copy_consistency:
            views.append(np.where(rows == images, inputs.rows.draw(images, 1.0, rng), images))
        feeds = [inputs.train.batches(view[:, mine]) for view in views]
        for chosen, pixels, *twins in zip(images[:, mine], *feeds, strict=True):
            parameters = draw_parameters(self.recipe, self.batches.size, rng)[mine]
            labels = inputs.sources.train.labels[chosen]
            arrays = (parameters, labels, *self.batches.partners(chosen))
            yield [pixels, *(upload(array, device) for array in arrays), *twins]

    def state(self) -> dict[str, Tensor]:
        state = {f"model/{key}": value for key, value in self.model.state_dict().items()}
        if self._average:
            state |= {f"average/{key}": value for key, value in self._average.state_dict().items()}
        for name, parameter in self.model.named_parameters():
            for key, value in self._optimizer.state.get(parameter, {}).items():
                state[f"optimizer/{name}/{key}"] = value
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        self.model.load_state_dict(section(state, "model"))
        if self._average:
            self._average.load_state_dict(section(state, "average"))
        for name, parameter in self.model.named_parameters():
            for key, value in section(state, f"optimizer/{name}").items():
                # Fused optimizers walk raw memory: a moment must be laid out like its weight.
                like = parameter if key != "step" else value.to(parameter.device)
                self._optimizer.state[parameter][key] = torch.empty_like(like).copy_(value)


def refresh_statistics(model: Classifier, batches: Iterable[Tensor]) -> None:
    """As torch's `update_bn`, which waits for the device at every layer of every batch."""
    layers = [layer for layer in model.train().modules() if isinstance(layer, _BatchNorm)]
    for seen, images in enumerate(batches if layers else (), 1):
        for layer in layers:
            layer.momentum = 1 / seen
        model(images)


def section(state: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = name + "/"
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    rate = recipe.lr * min((step + 1) / max(recipe.warmup * steps, 1), 1)
    return rate / 10 if recipe.schedule == "step" and step >= 0.75 * steps else rate
