"""The finished model's batch-norm statistics lean towards those it started from."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

import scumble
from scumble.trainer import finishing, fit
from scumble.trainer.classifier import Classifier, ModelCard, load_classifier
from scumble.trainer.finishing import adjusted, affordable_shares, starting_statistics
from scumble.trainer.run_folder import identity
from tests.toy import QUICK, cli, model_bytes, out_of_memory_after, refusal, weights


@pytest.fixture
def options(shared):
    return QUICK | {"target": "waves", "recipe": "erm", "weights": shared / "run/model.safetensors"}


@given(most=st.floats(0.1, 1), costs=st.lists(st.floats(0, 2), min_size=1, max_size=2))
def test_the_share_is_the_largest_that_every_accuracy_tolerates(most, costs):
    own, share = affordable_shares(0, most, lambda _, s: [0.9 - cost * s for cost in costs])
    assert own == 0
    assert affordable_shares(most, 0, lambda s, _: [0.9 - cost * s for cost in costs]) == (share, 0)
    assert share in (most, most / 2, most / 4, 0)
    assert share * max(costs) <= 0.03 + 1e-6
    assert share == most or max(2 * share, most / 4) * max(costs) > 0.03 - 1e-6

    model = Classifier(ModelCard("test_resnet", ["a", "b"], 48))
    layer = model.network.bn1
    start = {
        "network.bn1.running_mean": torch.ones(layer.num_features),
        "network.bn1.running_var": torch.full((layer.num_features,), 5.0),
    }
    adjusted(model, start, 0, share)
    assert layer.running_mean.tolist() == pytest.approx([share] * layer.num_features)
    assert layer.running_var.tolist() == pytest.approx([1 + 4 * share] * layer.num_features)


@given(own_cost=st.floats(0, 0.5), blend_cost=st.floats(0, 0.5))
@example(own_cost=0.19, blend_cost=0.09)
def test_both_shares_together_cost_at_most_three_points(own_cost, blend_cost):
    def accuracies(own, blend):
        return [0.9 - own_cost * own - blend_cost * blend]

    own, blend = affordable_shares(0.15, 0.3, accuracies)
    assert accuracies(own, blend) >= [0.87 - 1e-6]
    assert (0, blend) == affordable_shares(0, 0.3, accuracies)


def test_a_model_that_every_share_harms_is_left_as_it_was(shapes, options, monkeypatch):
    monkeypatch.setattr(finishing, "TOLERANCE", -1)
    result = scumble.train(shapes, out="harmed", own_statistics=0.5, **options)
    scumble.train(shapes, out="plain", bn_blend=0, own_statistics=0, **options)
    assert result["bn_blend_used"] == result["own_statistics_used"] == 0
    assert model_bytes("harmed") == model_bytes("plain")


def test_only_the_statistics_change(shapes, options, tolerant):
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
    assert blended["targets"]["waves"]["bn_blend_used"] == 0.3


def test_a_resumed_run_still_blends_with_the_start(shapes, options, tolerant):
    with out_of_memory_after(1):
        refusal("train", shapes, out="cut", **options)
    assert scumble.train(shapes, out="cut", **options)["resumed_from_epoch"] == 1
    scumble.train(shapes, out="whole", **options)
    assert_close(weights("cut"), weights("whole"), rtol=0, atol=0)


def test_source_validation_lowers_the_share_and_scores_the_finished_model(
    shapes, options, monkeypatch
):
    # The epoch; a blend of 0, 0.3 and 0.15; then own statistics of 0.4, 0.2 and 0.1.
    mistakes = iter([0, 1, 2, 0, 5, 5, 1])

    def answers(learner, _model):
        guesses = learner.inputs.sources.val.labels.copy()
        guesses[: next(mistakes)] += 1
        return np.eye(4)[guesses % 4]

    monkeypatch.setattr(fit, "_answers", answers)
    printed = cli("train", shapes, "--json", **options | {"epochs": 1, "own_statistics": 0.4})
    result = json.loads(printed.stdout)
    assert result["bn_blend_used"] == 0.15 and "blend is 0.15" in printed.stderr
    assert result["own_statistics_used"] == 0.1 and "own statistics is 0.1:" in printed.stderr
    assert load_classifier(result["run"]).card.own_statistics == 0.1
    assert result["val_accuracy"] == pytest.approx(1 - 1 / result["val_images"])


def test_losing_a_rare_class_counts():
    labels = np.array([0] * 99 + [1])
    val = SimpleNamespace(labels=labels, domains=0 * labels)
    assert fit._accuracies(np.eye(2)[0 * labels], val, "papers") == [0.99, 0.99, 0.5]


@pytest.mark.parametrize(("protocol", "wanted"), [("papers", 0.99), ("domainbed", 0.5)])
def test_a_small_source_counts_as_it_does_in_the_reported_accuracy(protocol, wanted):
    domains = np.array([0] * 99 + [1])
    val = SimpleNamespace(labels=0 * domains, domains=domains)
    assert fit._accuracies(np.eye(2)[domains], val, protocol) == [wanted, 0.99, 0.99]


def test_losing_many_images_counts_even_if_both_means_hide_it():
    """One class of one large source, among 20 of each."""
    groups = np.array([0] * 81 + [*range(1, 20)])
    val = SimpleNamespace(labels=groups, domains=groups)
    guesses = np.where(np.arange(100) < 27, 1, groups)
    accuracies = fit._accuracies(np.eye(20)[guesses], val, "domainbed")
    assert accuracies == pytest.approx([59 / 60, 0.73, 59 / 60])


def test_a_new_heads_batch_norm_has_nothing_to_give():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.BatchNorm1d(2))
    model[0](torch.rand(8, 2))
    assert list(starting_statistics(model)) == ["0.running_mean", "0.running_var"]


def test_the_oracle_judges_the_model_that_is_scored(shapes, options, tolerant):
    result = scumble.train(shapes, select="oracle", bn_blend=1, **options)
    chosen = result["history"][result["selected_epoch"] - 1]
    assert result["targets"]["waves"]["accuracy"] == chosen["oracle_accuracy"]


def test_there_is_none_without_validation_images(shapes, options):
    for path in shapes.rglob("*.png"):
        if path != min(path.parent.iterdir()):
            path.unlink()
    printed = cli("train", shapes, "--json", select="last", own_statistics=0.5, **options)
    result = json.loads(printed.stdout)
    assert "blend is 0: there are no validation images" in printed.stderr
    assert result["val_images"] == result["bn_blend_used"] == result["own_statistics_used"] == 0


def test_a_run_with_these_settings_off_is_known_as_one_that_never_had_them():
    def known_as(**settings):
        return identity({"settings": {"lr": 0.1, **settings}})

    assert known_as(bn_blend=0.0, grey=False, own_statistics=0.0) == known_as()
    assert known_as() not in (known_as(bn_blend=0.3), known_as(grey=True))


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
