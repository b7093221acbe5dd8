"""The epochs of a run: train, validate, keep the best, and leave a checkpoint to resume from."""

import copy
import json
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from scumble.data.devices import fast_precision
from scumble.data.progress import progress, say
from scumble.manifests.errors import ScumbleError, needs_extra, refuse_newer_format
from scumble.manifests.files import publish, publish_json
from scumble.manifests.hashes import Indices
from scumble.trainer.classifier import Classifier, portable
from scumble.trainer.finishing import adjusted, affordable_shares, starting_statistics
from scumble.trainer.learner import Learner, section
from scumble.trainer.own_statistics import early_layers
from scumble.trainer.run_folder import CHECKPOINT_NAME, METRICS_NAME, RUN_FORMAT, SHARES
from scumble.trainer.scoring import Logits, answer_all, validate
from scumble.trainer.sources import Split

Epoch = dict[str, Any]
GPU_CHECKPOINT_SECONDS = 20
"""The least time between checkpoints on a GPU, where one can cost as much as an epoch."""

MERIT: dict[str, Callable[[Epoch], tuple[float, ...]]] = {
    "accuracy": lambda epoch: (epoch["val_accuracy"], -epoch["val_loss"]),
    "loss": lambda epoch: (-epoch["val_loss"],),
    "last": lambda epoch: (epoch["epoch"],),
    "oracle": lambda epoch: (epoch["oracle_accuracy"],),
}


def selected_epoch(history: list[Epoch], select: str) -> Epoch:
    """Once weights are averaged only averages compete: their gain shows on unseen domains."""
    return max(history, key=lambda epoch: (epoch["averaged"], *MERIT[select](epoch)))


def fit(
    learner: Learner,
    folder: Path,
    tensorboard: bool,
    oracle: Callable[[Classifier], float] | None = None,
) -> dict[str, Any]:
    """Leave the selected weights in `learner.model`, and return the record of getting them."""
    start = starting_statistics(learner.model)
    most = _most(learner, start)
    history, best = _resume(learner, folder / CHECKPOINT_NAME)
    resumed, select, team = len(history), learner.recipe.select, learner.team
    remaining = range(resumed + 1, learner.epochs + 1)
    images = sum(len(learner.steps_in(number)) for number in remaining) * learner.batches.size
    with (
        progress("Training", images) as advance,
        _board(folder, tensorboard and team.leads) as log,
        ThreadPoolExecutor(1) as writer,
    ):
        saving, saved = writer.submit(lambda: None), time.monotonic()
        pause = GPU_CHECKPOINT_SECONDS if team.device.type == "cuda" else 0
        for number in remaining:
            began = time.monotonic()
            epoch: Epoch = {"epoch": number, **learner.train_epoch(number, advance)}
            candidate = learner.candidate(number)
            epoch["averaged"] = learner.is_averaging(number)
            epoch |= _validation(learner, partial(_answers, learner, candidate))
            if not math.isfinite(epoch["loss"] + (epoch["val_loss"] or 0)):
                raise ScumbleError(
                    f"The loss is not finite in epoch {number}, so nothing of it was saved. "
                    f"Lower --lr (now {learner.recipe.lr:g}) or the consistency weights."
                )
            if oracle:
                finished = copy.deepcopy(candidate)
                _finish(learner, finished, start, most)
                epoch["oracle_accuracy"] = oracle(finished)
            history.append(epoch | {"seconds": round(time.monotonic() - began, 2)})
            if selected_epoch(history, select) is history[-1]:
                best = {name: tensor.clone() for name, tensor in candidate.state_dict().items()}
            if team.leads:
                log(history[-1])
                state = {}
                if time.monotonic() - saved >= pause:
                    state = portable(learner.state() | {f"best/{k}": v for k, v in best.items()})
                    saved = time.monotonic()
                saving.result()
                saving = writer.submit(_record, folder, [*history], learner.epochs, state)
        saving.result()

    learner.model.load_state_dict(best)
    chosen, finish = selected_epoch(history, select), _finish(learner, learner.model, start, most)
    cause = "source validation does not support more"
    if not len(learner.inputs.sources.val):
        cause = "there are no validation images to check it on"
    for name, label in SHARES.items():
        if (used := finish[f"{name}_used"]) < most[name] and team.leads:
            say(f"The {label} is {used:g}: {cause}.")
    return {
        "val_accuracy": chosen["val_accuracy"],
        "val_loss": chosen["val_loss"],
        **finish,
        "selected_epoch": chosen["epoch"],
        "stylized_fraction": sum(e["stylized"] for e in history) / sum(e["drawn"] for e in history),
        "resumed_from_epoch": resumed,
        "history": history,
    }


def _most(learner: Learner, start: dict[str, Tensor]) -> dict[str, float]:
    """The recipe's shares, where the model has something for them to act on."""
    return {
        "own_statistics": learner.recipe.own_statistics * bool(early_layers(learner.model)),
        "bn_blend": learner.recipe.bn_blend * bool(start),
    }


def _finish(
    learner: Learner, model: Classifier, start: dict[str, Tensor], most: dict[str, float]
) -> dict[str, Any]:
    """Give `model` the shares that source validation supports; return the changed figures."""
    val, protocol = learner.inputs.sources.val, learner.recipe.protocol

    @cache
    def answers(own: float, blend: float) -> Logits:
        return _answers(learner, adjusted(copy.deepcopy(model), start, own, blend))

    own = blend = 0.0
    if len(val):
        own, blend = affordable_shares(
            most["own_statistics"],
            most["bn_blend"],
            lambda own, blend: _accuracies(answers(own, blend), val, protocol),
        )
    figures = _validation(learner, partial(answers, own, blend)) if own or blend else {}
    adjusted(model, start, own, blend)
    return figures | {"bn_blend_used": blend, "own_statistics_used": own}


def _accuracies(answers: Logits, val: Split, protocol: str) -> list[float]:
    """As the run reports it, by image and by class: each can hide a loss that another shows."""
    groupings = (_groups(val, protocol), 0 * val.labels, val.labels)
    return [validate(answers, val.labels, groups)["val_accuracy"] for groups in groupings]


def _groups(val: Split, protocol: str) -> Indices:
    """DomainBed weighs every source alike; the papers pool the images."""
    return val.domains * (protocol == "domainbed")


def _answers(learner: Learner, model: Classifier) -> Logits:
    with fast_precision(learner.team.device):
        return answer_all(model, learner.inputs.val, learner.team)


def _validation(learner: Learner, answers: Callable[[], Logits]) -> dict[str, Any]:
    val = learner.inputs.sources.val
    if not len(val):
        return {"val_accuracy": None, "val_loss": None}
    return validate(answers(), val.labels, _groups(val, learner.recipe.protocol))


def _line(epoch: Epoch, epochs: int) -> str:
    line = f"Epoch {epoch['epoch']}/{epochs}: loss {epoch['loss']:.3f}"
    if epoch["val_loss"] is not None:
        line += f", validation accuracy {epoch['val_accuracy']:.1%}, loss {epoch['val_loss']:.3f}"
    return f"{line} ({epoch['seconds']:.1f} s)"


def _record(folder: Path, history: list[Epoch], epochs: int, state: dict[str, Tensor]) -> None:
    record = {"format": RUN_FORMAT, "history": history}
    if state:
        publish(folder / CHECKPOINT_NAME, save(state, {"scumble": json.dumps(record)}))
    publish_json(folder / METRICS_NAME, record)
    say(_line(history[-1], epochs))


def _resume(learner: Learner, path: Path) -> tuple[list[Epoch], dict[str, Tensor]]:
    if not path.exists():
        return [], {}
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["scumble"])
        refuse_newer_format(path, record["format"], RUN_FORMAT)
        state = load_file(path)
        learner.restore(state)
    except (SafetensorError, KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise ScumbleError(f"{path} is damaged. Delete it to train this run afresh.") from error
    say(f"Resuming after epoch {len(record['history'])}.")
    return record["history"], portable(section(state, "best"))


@contextmanager
def _board(folder: Path, wanted: bool) -> Iterator[Callable[[Epoch], None]]:
    if not wanted:
        yield lambda _: None
        return
    with needs_extra("tensorboard"):
        from torch.utils.tensorboard import SummaryWriter

    def log(epoch: Epoch) -> None:
        for name in ("loss", "val_loss", "val_accuracy"):
            if epoch[name] is not None:
                writer.add_scalar(name, epoch[name], epoch["epoch"])

    with SummaryWriter(folder / "tensorboard") as writer:
        yield log
