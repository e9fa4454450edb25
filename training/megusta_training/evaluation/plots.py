"""Draws the report's curves, each as a data URL. Its bars are HTML, which follows the page's width."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from megusta_training.evaluation.report import Likes

ACCENT, INK, GREY = "#c2410c", "#29211c", "#b8aea3"
COLOURS = {
    "model": ACCENT,
    "version": "#1d6a96",
    "against": "#1d6a96",
    "ablation": "#eeb48c",
    "baseline": GREY,
}
STYLE: Any = {
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "svg.hashsalt": "megusta",  # the same figures give the same page
}
WIDE, NARROW = 9.6, 3.4  # inches. A narrow plot fits a phone without its text shrinking.


def calibration(rows: Sequence[Likes]) -> str:
    """Plots each system's reliability curve: the share of likes against the score."""
    with matplotlib.rc_context(STYLE):
        plot, (axes,) = subplots(1, NARROW, 3)
        for row in reversed(rows):
            axes.plot(
                *zip(*row.calibration, strict=True), "o-", color=COLOURS[row.role], label=row.name, ms=4
            )
        axes.axline((0.5, 0.5), slope=1, color=INK, linewidth=0.8, linestyle=":", label="perfect")
        axes.set(xlabel="score", ylabel="share that liked")
        axes.legend(reverse=True)
        return url(plot)


def learning(curve: dict[str, Any]) -> str:
    """Plots one output's training and validation loss by epoch."""
    with matplotlib.rc_context(STYLE):
        plot, (axes,) = subplots(1, NARROW, 2.5)
        for part, colour, first in (("training", GREY, 1), ("validation", ACCENT, 0)):
            losses = np.array(curve[part], float)
            axes.plot(np.arange(len(losses)) + first, losses, "o-", color=colour, label=part, ms=3)
        axes.set(xlabel="epoch", ylabel="loss")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.legend()
        return url(plot)


def subplots(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    plot = Figure((width, height), layout="constrained")
    return plot, list(plot.subplots(1, count, squeeze=False)[0])


def url(plot: Figure) -> str:
    svg = io.BytesIO()
    plot.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
