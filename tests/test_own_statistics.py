"""A finished model normalises each image partly by its own statistics, wherever it is used."""

import copy
import json

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save_file
from timm.layers import BatchNormAct2d
from torch import nn
from torch.testing import assert_close

import scumble
from scumble.trainer.classifier import load_classifier
from scumble.trainer.own_statistics import use_own_statistics
from tests.toy import BRIEF, saved, weights


def two_layers(kind):
    layers = nn.Sequential(kind(3), kind(3))
    for layer in layers:
        for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
            nn.init.uniform_(tensor, 0.5, 2)
    return layers.eval()


@given(
    share=st.floats(0, 1),
    kind=st.sampled_from([nn.BatchNorm2d, BatchNormAct2d]),
    seed=st.integers(0, 99),
)
def test_each_image_is_answered_as_if_the_early_statistics_leant_to_it(share, kind, seed):
    torch.manual_seed(seed)
    plain, images = two_layers(kind), 3 * torch.randn(4, 3, 5, 6) + 1
    model = copy.deepcopy(plain)
    use_own_statistics(model, share)
    for image, answer in zip(images, model(images), strict=True):
        alone = copy.deepcopy(plain)
        alone[0].running_mean.lerp_(image.mean((1, 2)), share)
        alone[0].running_var.lerp_(image.var((1, 2), correction=0), share)
        assert_close(answer, alone(image[None])[0], atol=1e-4, rtol=1e-4)
    assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert_close(model.train()(images), plain.train()(images), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("level", [0, 0.1, 300])
def test_a_blank_image_has_a_finite_answer(dtype, level):
    model = two_layers(nn.BatchNorm2d)
    use_own_statistics(model, 0.5)
    answer = model(torch.full((1, 3, 20, 20), level, dtype=dtype))
    assert answer.dtype == dtype and answer.isfinite().all()


def test_training_is_unchanged_and_every_way_of_answering_uses_them(shapes, tolerant):
    own = scumble.train(shapes, own_statistics=0.5, out="own", **BRIEF)
    plain = scumble.train(shapes, own_statistics=0, out="plain", **BRIEF)
    assert_close(weights("own"), weights("plain"))
    assert own["history"][-1]["val_loss"] == plain["val_loss"] != own["val_loss"]

    pixels = np.random.default_rng(0).integers(256, size=(3, 48, 48, 3), dtype=np.uint8)
    folder = saved("noise", [*map(Image.fromarray, pixels)])
    found, other = ([r["confidence"] for r in scumble.predict(n, folder)] for n in ("own", "plain"))
    assert found != pytest.approx(other, abs=1e-4)
    session = onnxruntime.InferenceSession(scumble.export_onnx("own")["path"])
    [answers] = session.run(None, {"images": pixels})
    assert answers.max(axis=1) == pytest.approx(found, abs=1e-5)


def test_a_model_file_that_names_no_share_has_none(shared):
    with safe_open(shared / "run/model.safetensors", "pt") as file:
        card = json.loads(file.metadata()["scumble"])
    del card["own_statistics"]
    save_file(weights(shared / "run"), "model.safetensors", {"scumble": json.dumps(card)})
    assert load_classifier("model.safetensors").card.own_statistics == 0
