"""How far a model goes by shape, as in "Frustratingly Simple Domain Generalization via Image
Stylization"."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from scumble.data.dataset import Dataset, Domain
from scumble.data.progress import progress
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import Hashes, Indices, distinct
from scumble.trainer.classifier import Classifier
from scumble.trainer.feed import in_order
from scumble.trainer.inputs import file_feed
from scumble.trainer.scoring import scoring_batch_size
from scumble.trainer.sources import UNKNOWN_CLASS, head_labels, require_labels

FOLDS, PROBE_STEPS, PROBE_RATE = 5, 100, 0.003


def agreed_images(
    models: Sequence[Classifier], dataset: Dataset, domains: Sequence[Domain]
) -> dict[str, Hashes]:
    """For each class of the first model, the images of `domains` that every model gets right."""
    require_labels(domains)
    classes, hashes, labels = models[0].card.classes, [], []
    for domain in domains:
        members = np.arange(len(domain))
        for model in models:
            if len(members):
                truth = head_labels(dataset, domain.labels[members], model.card.classes)
                members = members[_answers(model, domain, members)[0] == truth]
        hashes.append(domain.hashes[members])
        labels.append(head_labels(dataset, domain.labels[members], classes))
    right, label = np.concatenate(hashes), np.concatenate(labels)
    return {name: distinct(right[label == at]) for at, name in enumerate(classes)}


def measure(
    model: Classifier,
    dataset: Dataset,
    members: Indices,
    shapes: Indices,
    textures: Indices,
    seed: int,
) -> dict[str, Any]:
    """Shape bias and probe accuracies on the `members` of a dataset's one domain."""
    heads = head_labels(dataset, np.arange(len(dataset.classes)), model.card.classes)
    if (heads == UNKNOWN_CLASS).all():
        raise ScumbleError(
            f"The set's classes ({', '.join(dataset.classes[:20])}) include none of a model's "
            f"({', '.join(model.card.classes[:20])}). Use a set with the same names."
        )
    if len(members) < FOLDS:
        raise ScumbleError(
            f"The set has {len(members)} conflicts, too few for {FOLDS} folds. Use a larger one."
        )
    predicted, embeddings = _answers(model, dataset.domains[0], members)
    known = dict(zip(dataset.classes, heads.tolist(), strict=True))
    result = shape_bias(predicted, heads[shapes], heads[textures], known)
    for cue, labels in (("shape", shapes), ("texture", textures)):
        last, best = probe(embeddings, labels, seed)
        result |= {f"{cue}_accuracy": last, f"{cue}_accuracy_at_best_step": best}
    return result


def shape_bias(
    predicted: Indices, shapes: Indices, textures: Indices, classes: dict[str, int]
) -> dict[str, Any]:
    """The paper's equation 3: of the answers c that match either cue, the share that is shape."""
    # A model that lacks one of an image's two classes has no choice to make.
    fair = (shapes != UNKNOWN_CLASS) & (textures != UNKNOWN_CLASS)
    predicted, shapes, textures = predicted[fair], shapes[fair], textures[fair]
    per_class: dict[str, dict[str, Any]] = {}
    for name, label in classes.items():
        shape, texture = (
            int((cue[predicted == label] == label).sum()) for cue in (shapes, textures)
        )
        share = shape / (shape + texture) if shape + texture else None
        per_class[name] = {"shape_bias": share, "by_shape": shape, "by_texture": texture}
    shares = [row["shape_bias"] for row in per_class.values() if row["shape_bias"] is not None]
    return {"shape_bias": fmean(shares) if shares else None, "per_class": per_class}


def probe(embeddings: Tensor, labels: Indices, seed: int) -> tuple[float, float]:
    """A linear classifier's held-out accuracy over the folds: at its last step, and at its best."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    folds, targets = torch.from_numpy(np.argsort(by_class) % FOLDS), torch.tensor(labels)
    curves = torch.stack([_probe_fold(embeddings, targets, folds == at) for at in range(FOLDS)])
    return float(curves[:, -1].mean()), float(curves.amax(1).mean())


@torch.enable_grad()
def _probe_fold(embeddings: Tensor, labels: Tensor, held_out: Tensor) -> Tensor:
    centred = embeddings - embeddings[~held_out].mean(0)
    # One scale for all, since a feature that is nearly dead in training would blow up.
    inputs = F.pad(centred / centred[~held_out].std().clamp(min=1e-12), (0, 1), value=1)
    seen, unseen = inputs[~held_out], inputs[held_out]
    weights = torch.zeros(inputs.shape[1], int(labels.max()) + 1, requires_grad=True)
    optimizer, accuracies = torch.optim.Adam([weights], PROBE_RATE, weight_decay=1e-3), []
    for _ in range(PROBE_STEPS):
        optimizer.zero_grad()
        F.cross_entropy(seen @ weights, labels[~held_out]).backward()
        optimizer.step()
        accuracies.append(((unseen @ weights).argmax(1) == labels[held_out]).double().mean())
    return torch.stack(accuracies)


@torch.no_grad()
def _answers(model: Classifier, domain: Domain, members: Indices) -> tuple[Indices, Tensor]:
    """The predicted labels, and on the CPU the embeddings that they came from."""
    feed = file_feed([domain], np.zeros_like(members), members, model.card.size, model.mean.device)
    labels, embeddings = [], []
    with progress(f"Scoring {domain.name}", len(members)) as advance:
        for pixels in feed.batches(in_order(len(members), scoring_batch_size(model))):
            raw = model.network.forward_features(model.prepare(pixels))
            labels.append(model.network.forward_head(raw).argmax(1).cpu())
            embeddings.append(model.network.forward_head(raw, pre_logits=True).float().cpu())
            advance(len(pixels))
    return torch.cat(labels).numpy(), torch.cat(embeddings)
