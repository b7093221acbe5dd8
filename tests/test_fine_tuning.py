"""How far the backbone may move from its start: `feature_consistency` and `late_rate`."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.nn import functional as F
from torch.testing import assert_close

import scumble
from scumble.data.devices import to_unit
from scumble.trainer.augment import draw_parameters
from scumble.trainer.classifier import new_classifier
from scumble.trainer.feed import Feed
from scumble.trainer.learner import Learner
from scumble.trainer.recipe import Recipe, load_recipe
from scumble.trainer.step import Objective, feature_distance
from tests.toy import QUICK, refusal


@pytest.fixture
def options(shared):
    return QUICK | {"target": "waves", "weights": shared / "run/model.safetensors"}


def weights(run):
    return load_file(Path(run, "model.safetensors"))


@given(st.integers(0, 2**32), st.floats(0.1, 10))
def test_the_distance_ignores_scale_and_is_the_same_for_maps_and_tokens(seed, scale):
    maps = torch.randn(2, 3, 8, 4, 5, generator=torch.Generator().manual_seed(seed))
    tokens = maps.flatten(3).transpose(2, 3)
    assert_close(feature_distance(*maps), feature_distance(*tokens))
    assert feature_distance(maps[0], scale * maps[0]) == pytest.approx(0, abs=1e-6)
    assert feature_distance(maps[0], -scale * maps[0]) == pytest.approx(2)


def test_the_start_stays_as_it_was_and_sees_the_original_in_its_own_colours(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    torch.manual_seed(0)
    changes = {"backbone": "test_resnet", "pretrained": False, "size": 48, "greyscale": 1}
    recipe = load_recipe("erm", changes | {"class_consistency": 0, "feature_consistency": 3})
    model = new_classifier(recipe, ["a", "b"])
    start, objective = copy.deepcopy(model), Objective(model, recipe)
    objective.train_mode()
    with torch.no_grad():
        model.network.conv1[0].weight.neg_()
    plain = copy.deepcopy(model)

    drawn, originals = torch.randint(256, (2, 4, 48, 48, 3), dtype=torch.uint8)
    parameters = torch.from_numpy(draw_parameters(recipe, 4, np.random.default_rng(0)))
    parameters[:, :5] = torch.tensor([0, 0, 48, 48, 1])  # The whole image, mirrored.
    labels = torch.tensor([0, 1, 0, 1])
    loss, *gradients = objective.gradients(
        False, drawn, parameters, labels, labels, labels > 0, originals
    )

    features, logits = plain.features_and_logits(objective.augmented(drawn, parameters))
    kept = start.features(start.normalise(to_unit(originals).flip(3))).detach()
    wanted = F.cross_entropy(logits, labels) + 3 * (1 - F.cosine_similarity(features, kept).mean())
    wanted.backward()
    assert_close(loss, wanted)
    assert_close(gradients, [weight.grad for weight in plain.parameters()], atol=1e-4, rtol=1e-3)


def test_the_start_is_shown_the_original_of_whatever_is_drawn(stylized, options, monkeypatch):
    asked, batches = [], Feed.batches
    monkeypatch.setattr(
        Feed, "batches", lambda self, rows: asked.append(rows) or batches(self, rows)
    )
    scumble.train(stylized, out="run", feature_consistency=3, **options)
    drawn, twins, originals = asked[:3]
    assert np.array_equal(originals, np.minimum(drawn, twins))


def test_a_random_start_has_no_features_to_keep(shared, stylized):
    result = scumble.train(stylized, out="run", target="waves", feature_consistency=3, **QUICK)
    assert result["settings"]["feature_consistency"] == 0
    assert_close(weights("run"), weights(shared / "run"), rtol=0, atol=0)


def test_the_last_quarter_of_a_resnet_18_is_its_last_stage():
    model = new_classifier(Recipe(pretrained=False, size=64), ["a", "b"])
    assert set(model.late_parameters()) == set(model.network.layer4.parameters())


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_the_late_rate_multiplies_the_late_weights_step_alone(shapes, options, optimizer):
    options |= {"recipe": "erm", "optimizer": optimizer, "max_steps": 1, "lr": 0.01}
    scumble.train(shapes, out="usual", **options)
    scumble.train(shapes, out="fast", late_rate=3, **options)
    start, usual, fast = load_file(options["weights"]), weights("usual"), weights("fast")
    late = "layer4.0.downsample.2.weight"
    assert (usual[late] - start[late]).abs().max() > 1e-4
    assert_close(fast[late] - start[late], 3 * (usual[late] - start[late]))
    for name in ("conv1.0.weight", "fc.weight"):
        assert torch.equal(fast[name], usual[name])
    assert "differs in: late_rate" in refusal("train", shapes, out="fast", **options)


def test_a_resumed_run_keeps_its_start_and_its_rates(stylized, options, monkeypatch):
    options |= {"feature_consistency": 3, "late_rate": 2}
    scumble.train(stylized, out="whole", **options)
    train_epoch = Learner.train_epoch

    def interrupted(self, epoch, advance):
        if epoch == 2:
            raise KeyboardInterrupt
        return train_epoch(self, epoch, advance)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "train_epoch", interrupted)
        scumble.train(stylized, out="cut", **options)
    assert scumble.train(stylized, out="cut", **options)["resumed_from_epoch"] == 1
    assert_close(weights("cut"), weights("whole"), rtol=0, atol=0)
