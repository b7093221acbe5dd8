"""With --grey, a model is shown no colour wherever it is used."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from torch.testing import assert_close

import scumble
from tests.toy import BRIEF, saved, weights


def test_grey_changes_what_the_model_is_shown_and_not_its_training(shapes):
    scumble.train(shapes, grey=True, out="grey", **BRIEF)
    scumble.train(shapes, out="colour", **BRIEF)
    assert_close(weights("grey"), weights("colour"))

    # Red and green of the same brightness.
    images = [Image.new("RGB", (48, 48), colour) for colour in [(255, 0, 0), (0, 130, 0)]]
    folder = saved("flat", images)

    def difference(run):
        red, green = (row["confidence"] for row in scumble.predict(run, folder))
        return abs(red - green)

    assert difference("grey") < difference("colour") / 10

    session = onnxruntime.InferenceSession(scumble.export_onnx("grey")["path"])
    [answers] = session.run(None, {"images": np.stack(images)})
    wanted = [row["confidence"] for row in scumble.predict("grey", folder)]
    assert answers.max(axis=1) == pytest.approx(wanted, abs=1e-5)
