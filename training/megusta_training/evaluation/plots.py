"""Draws the report's plots, each as a data URL. No text from the data is drawn, so any font will do."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from megusta_training.evaluation.report import Likes, NewRestaurants, Ranking, Slice, Statistics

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
WIDE = 9.6


def bars(rows: Sequence[Ranking | NewRestaurants], metric: str, label: str, start: float = 0) -> str:
    """Plots each system's metric as a bar, with its interval."""
    values = np.array([getattr(row, metric) for row in rows])
    ends = np.array([row.interval or (value, value) for row, value in zip(rows, values, strict=True)])
    with matplotlib.rc_context(STYLE):
        plot, (axes,) = subplots(1, WIDE, 0.8 + 0.3 * len(rows))
        colours = [COLOURS[row.role] for row in rows]
        axes.barh([row.name for row in rows], values - start, 0.66, left=start, color=colours)
        axes.hlines(range(len(rows)), *ends.T, color=INK, linewidth=1)
        axes.axvline(start, color=GREY, linewidth=0.8)
        axes.invert_yaxis()
        axes.set_xlabel(label)
        return url(plot)


def calibration(rows: Sequence[Likes]) -> str:
    """Plots each system's reliability curve: the share of likes against the score."""
    with matplotlib.rc_context(STYLE):
        plot, (axes,) = subplots(1, 4.6, 3.6)
        for row in reversed(rows):
            axes.plot(
                *zip(*row.calibration, strict=True), "o-", color=COLOURS[row.role], label=row.name, ms=4
            )
        axes.axline((0.5, 0.5), slope=1, color=INK, linewidth=0.8, linestyle=":", label="perfect")
        axes.set(xlabel="score", ylabel="share that liked")
        axes.legend(reverse=True)
        return url(plot)


def by_users(slices: Sequence[Slice]) -> str:
    """Plots the NDCG of the model and of the best baseline, for each kind of user."""
    compared = [(each.name, each.best_baseline) for each in slices if each.best_baseline]
    with matplotlib.rc_context(STYLE):
        plot, (axes,) = subplots(1, WIDE, 0.9 + 0.5 * len(compared))
        at = np.arange(len(compared))
        axes.barh(at - 0.19, [each.ours for _, each in compared], 0.36, color=ACCENT, label="the model")
        axes.barh(at + 0.19, [each.theirs for _, each in compared], 0.36, color=GREY, label="best baseline")
        axes.set_yticks(at, [name for name, _ in compared])
        axes.invert_yaxis()
        axes.set_xlabel("NDCG@10")
        plot.legend(loc="outside right upper")
        return url(plot)


def learning(curves: Sequence[dict[str, Any]]) -> str:
    """Plots each output's training and validation loss by epoch."""
    with matplotlib.rc_context(STYLE):
        plot, panels = subplots(len(curves), WIDE, 2.9)
        for axes, curve in zip(panels, curves, strict=True):
            for part, colour, first in (("training", GREY, 1), ("validation", ACCENT, 0)):
                losses = np.array(curve[part], float)
                axes.plot(np.arange(len(losses)) + first, losses, "o-", color=colour, label=part, ms=3)
            axes.set(title=curve["output"], xlabel="epoch", ylabel="loss")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        plot.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
        return url(plot)


def distributions(data: Statistics) -> str:
    """Plots histograms of the reviews by user, by restaurant and by rating."""
    with matplotlib.rc_context(STYLE):
        plot, panels = subplots(2 + bool(data.ratings), WIDE, 2.7)
        sizes = {"users": data.users_by_reviews, "restaurants": data.restaurants_by_reviews}
        for axes, (kind, counts) in zip(panels, sizes.items(), strict=False):
            edges = 2 ** np.arange(len(counts) + 1)
            axes.bar(edges[:-1], counts, 0.9 * np.diff(edges), align="edge", color=GREY)
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.set(title=kind, xlabel="reviews each")
        if data.ratings:
            values, times = zip(*data.ratings, strict=True)
            panels[2].bar(values, times, 0.85 * np.diff(values).min(initial=1), color=GREY)
            panels[2].xaxis.set_major_locator(MaxNLocator(integer=True))
            panels[2].set(title="reviews", xlabel="rating")
        for axes in panels:
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        return url(plot)


def subplots(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    plot = Figure((width, height), layout="constrained")
    return plot, list(plot.subplots(1, count, squeeze=False)[0])


def url(plot: Figure) -> str:
    svg = io.BytesIO()
    plot.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
