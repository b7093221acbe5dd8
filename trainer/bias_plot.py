"""The plot of `scumble bias`."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scumble.data.sheet import EDGE, SIGNATURE, printable
from scumble.manifests.files import publish

MOST_CLASSES, LONGEST_NAME = 40, 40
MARKERS = "osD^vP"


def plot_bias(path: Path, result: dict[str, Any]) -> None:
    models, classes = result["models"], result["classes"][:MOST_CLASSES]
    content = io.BytesIO()
    # Names are text: `$x$` is no formula, and a letter that the font lacks is no cause to warn.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        height = 2 + (len(classes) + 1) * max(0.3, 0.1 * len(models))
        figure = Figure(figsize=(10, height), dpi=130, layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        shares = [
            [*(m["per_class"][name]["shape_bias"] for name in classes), m["shape_bias"]]
            for m in models.values()
        ]
        _dots(left, [*classes, "mean"], shares)
        left.get_yticklabels()[-1].set_fontweight("bold")
        title = f"Shape bias on {result['images']:,} cue conflicts"
        if len(classes) < len(result["classes"]):
            title += f" (first {len(classes)} classes)"
        left.set_title(title, loc="left")
        left.set_xlabel("← answers by texture          answers by shape →")
        accuracies = [[m["shape_accuracy"], m["texture_accuracy"]] for m in models.values()]
        _dots(right, ["shape", "texture"], accuracies)
        right.set_title("Linear probes, five folds", loc="left")
        right.set_xlabel("held-out accuracy")
        names = [_label(name) for name in models]
        figure.legend(left.lines, names, loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(
            content, format="png", metadata=SIGNATURE, bbox_inches="tight", pad_inches=0.2
        )
    publish(path, content.getvalue())


def _dots(axes: Axes, rows: Sequence[str], series: Sequence[Sequence[float | None]]) -> None:
    """Dots, because a bar of 0% would look like a class that has no figure."""
    for at, values in enumerate(series):
        offset = (at - (len(series) - 1) / 2) * min(0.7 / len(series), 0.03 * len(rows))
        shares = [float("nan") if value is None else value for value in values]
        places = [row + offset for row in range(len(rows))]
        axes.plot(shares, places, MARKERS[at % len(MARKERS)], markersize=7)
    for row in range(0, len(rows), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f7", zorder=0)
    axes.set_yticks(range(len(rows)), [_label(row) for row in rows])
    axes.set(xlim=(-0.04, 1.04), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", color=EDGE)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _label(name: str) -> str:
    return printable(name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}")
