"""A run's model as one ONNX file, with its preprocessing and class names."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scumble.manifests.errors import ScumbleError, needs_extra
from scumble.manifests.files import publish
from scumble.trainer.classifier import Classifier, load_classifier
from scumble.trainer.run_folder import model_file

TOLERANCE = 1e-3


class Deployed(nn.Module):
    """uint8 RGB (N, size, size, 3) to probabilities (N, classes)."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.model(self.model.prepare(images))
        return logits.softmax(dim=1)


def export_onnx(run: str | Path, out: str | Path | None = None) -> dict[str, Any]:
    """Write the model to `out` (by default model.onnx in the run) once onnxruntime agrees."""
    with needs_extra("onnx"):
        import onnx
        import onnxruntime
        import onnxscript  # noqa: F401 - torch's exporter needs it

    model = load_classifier(run)
    deployed, card = Deployed(model).eval(), model.card
    generator = torch.Generator().manual_seed(0)
    shape = (5, card.size, card.size, 3)
    images = torch.randint(256, shape, dtype=torch.uint8, generator=generator)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            deployed,
            (images[:2],),
            input_names=["resized"],
            output_names=["probabilities"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    _resize_first(proto, card.size)
    onnx.helper.set_model_props(
        proto, {"classes": json.dumps(card.classes), "size": str(card.size)}
    )
    content = proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    [found] = session.run(None, {"images": images.numpy()})
    with torch.no_grad():
        difference = float(np.abs(found - deployed(images).numpy()).max())
    if not difference <= TOLERANCE:
        raise ScumbleError(
            f"onnxruntime's probabilities differ from torch's by {difference:.2g}, so nothing was "
            "written. Upgrade onnxruntime and onnxscript, or use another backbone."
        )
    path = Path(out).expanduser() if out else model_file(run).with_name("model.onnx")
    publish(path, content)
    return {"path": str(path), "classes": card.classes, "size": card.size, "difference": difference}


def _resize_first(proto: Any, size: int) -> None:
    """Put Pillow's antialiased bilinear resize before the graph, so it takes any image size."""
    from onnx import TensorProto, helper

    graph = proto.graph
    graph.initializer.append(helper.make_tensor("side", TensorProto.INT64, [2], [size, size]))
    resize: dict[str, Any] = {
        "mode": "linear",
        "antialias": 1,
        "axes": [2, 3],
        "exclude_outside": 1,
    }
    nodes = [
        helper.make_node("Cast", ["images"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["real"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Resize", ["planes", "", "", "side"], ["small_planes"], **resize),
        helper.make_node("Transpose", ["small_planes"], ["small"], perm=[0, 2, 3, 1]),
        helper.make_node("Round", ["small"], ["rounded"]),
        helper.make_node("Cast", ["rounded"], ["resized"], to=TensorProto.UINT8),
    ]
    for node in reversed(nodes):
        graph.node.insert(0, node)
    shape: list[str | int] = ["batch", "height", "width", 3]
    graph.input[0].CopyFrom(helper.make_tensor_value_info("images", TensorProto.UINT8, shape))
