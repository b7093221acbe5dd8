import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import scumble
from scumble.trainer.classifier import new_classifier
from scumble.trainer.recipe import Recipe
from tests.toy import QUICK, out_of_memory_after, refusal, weights


@pytest.fixture
def options(shared):
    return QUICK | {"target": "waves", "weights": shared / "run/model.safetensors"}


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


def test_a_resumed_run_keeps_its_rates(stylized, options):
    options |= {"late_rate": 2}
    scumble.train(stylized, out="whole", **options)
    with out_of_memory_after(1):
        refusal("train", stylized, out="cut", **options)
    assert scumble.train(stylized, out="cut", **options)["resumed_from_epoch"] == 1
    assert_close(weights("cut"), weights("whole"), rtol=0, atol=0)
