"""The finished model's batch-norm statistics lean towards those it started from."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

import scumble
from scumble.trainer import bn_blend, fit
from scumble.trainer.bn_blend import blend_statistics, running_statistics
from scumble.trainer.learner import Learner
from tests.toy import QUICK, cli, refusal


@pytest.fixture
def options(shared):
    return QUICK | {"target": "waves", "recipe": "erm", "weights": shared / "run/model.safetensors"}


@pytest.fixture
def tolerant(monkeypatch):
    """One of the toy's few validation images is worth more than the tolerance."""
    monkeypatch.setattr(bn_blend, "TOLERANCE", 1)


def weights(run):
    return load_file(f"{run}/model.safetensors")


@given(most=st.floats(0.1, 1), costs=st.lists(st.floats(0, 2), min_size=1, max_size=2))
def test_the_share_is_the_largest_that_every_accuracy_tolerates(most, costs):
    layer = nn.BatchNorm1d(2)
    start = {"running_mean": torch.ones(2), "running_var": torch.full((2,), 5.0)}

    def accuracies():
        return [0.9 - cost * layer.running_mean[0].item() for cost in costs]

    share = blend_statistics(layer, start, most, accuracies)
    assert share in (most, most / 2, most / 4, 0)
    assert share * max(costs) <= 0.03 + 1e-6
    assert share == most or max(2 * share, most / 4) * max(costs) > 0.03 - 1e-6
    assert layer.running_mean.tolist() == pytest.approx([share] * 2)
    assert layer.running_var.tolist() == pytest.approx([1 + 4 * share] * 2)


def test_a_model_that_every_share_harms_is_left_as_it_was():
    layer = nn.BatchNorm1d(2)
    start = running_statistics(layer)
    layer(torch.rand(8, 2))
    before, accuracies = copy.deepcopy(layer.state_dict()), iter([[0.9], [0.1], [0.1], [0.1]])
    assert blend_statistics(layer, start, 0.3, accuracies.__next__) == 0
    assert_close(layer.state_dict(), before, rtol=0, atol=0)


def test_only_the_statistics_change_and_validation_is_the_finished_models(
    shapes, options, tolerant
):
    plain = scumble.train(shapes, out="plain", bn_blend=0, **options)
    blended = scumble.train(shapes, out="blended", **options)
    assert (plain["bn_blend_used"], blended["bn_blend_used"]) == (0, 0.3)
    start = load_file(options["weights"])
    wanted = {
        name: 0.7 * value + 0.3 * start[name] if "running" in name else value
        for name, value in weights("plain").items()
    }
    assert_close(weights("blended"), wanted)
    assert blended["history"][-1]["val_loss"] == plain["history"][-1]["val_loss"]
    assert blended["val_loss"] != plain["val_loss"]


def test_a_resumed_run_still_blends_with_the_start(shapes, options, tolerant, monkeypatch):
    train_epoch = Learner.train_epoch

    def cramped(self, epoch, advance):
        return train_epoch(self, epoch, advance) if epoch == 1 else torch.empty(2**58)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "train_epoch", cramped)
        refusal("train", shapes, out="cut", **options)
    assert scumble.train(shapes, out="cut", **options)["resumed_from_epoch"] == 1
    scumble.train(shapes, out="whole", **options)
    assert_close(weights("cut"), weights("whole"), rtol=0, atol=0)


def test_losing_a_rare_class_counts_and_the_user_is_told(shapes, options, monkeypatch):
    labels = np.array([0] * 99 + [1])
    answers = iter(np.eye(2)[guesses] for guesses in (labels, 0 * labels, labels))

    def blend(model, start, most, _):
        return blend_statistics(model, start, most, lambda: fit._accuracies(next(answers), labels))

    monkeypatch.setattr(fit, "blend_statistics", blend)
    assert "batch-norm blend of 0.15" in cli("train", shapes, **options).stderr


@pytest.mark.parametrize(
    "change",
    [
        {"weights": None},
        {"freeze_bn": True},
        *({"recipe": name, "p": 0, "max_steps": 2} for name in ("stylization", "dream")),
        {"recipe": "domainbed", "freeze_bn": False, "max_steps": 2},
    ],
)
def test_random_starts_frozen_statistics_and_published_recipes_have_none(
    shapes, options, tolerant, change
):
    result = scumble.train(shapes, **options | change)
    assert result["settings"]["bn_blend"] == result["bn_blend_used"] == 0
