"""Train image classifiers that work on domains they never saw."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scumble.cue_conflict import bias as bias
    from scumble.manifests.errors import ScumbleError as ScumbleError
    from scumble.pipeline.export import export as export
    from scumble.pipeline.fit_stylizer import fit_stylizer as fit_stylizer
    from scumble.pipeline.stylize import stylize as stylize
    from scumble.previews import preview as preview
    from scumble.sweep_run import sweep as sweep
    from scumble.trainer.consistency import consistency_loss as consistency_loss
    from scumble.trainer.dream import stylized_dream as stylized_dream
    from scumble.trainer.inference import evaluate as evaluate
    from scumble.trainer.inference import predict as predict
    from scumble.trainer.onnx_export import export_onnx as export_onnx
    from scumble.trainer.reporting import report as report
    from scumble.trainer.torch_dataset import StylizedDataset as StylizedDataset
    from scumble.trainer.train import train as train

# Imported on first use, because torch takes seconds.
_HOMES = {
    "ScumbleError": "manifests.errors",
    "StylizedDataset": "trainer.torch_dataset",
    "bias": "cue_conflict",
    "consistency_loss": "trainer.consistency",
    "evaluate": "trainer.inference",
    "export": "pipeline.export",
    "export_onnx": "trainer.onnx_export",
    "fit_stylizer": "pipeline.fit_stylizer",
    "predict": "trainer.inference",
    "preview": "previews",
    "report": "trainer.reporting",
    "stylize": "pipeline.stylize",
    "stylized_dream": "trainer.dream",
    "sweep": "sweep_run",
    "train": "trainer.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scumble' has no attribute {name!r}")
    return getattr(import_module(f"scumble.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES]
