"""The recogniser's scores, the spread of change in each layer, and a heat map over its photo."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from megusta_recommender.model.arrays import Floats
from megusta_training.evaluation.plots import ACCENT, GREY, INK, STYLE, WIDE, panelled, url
from megusta_training.vision.pictures import as_picture, as_pixels

MOST_STYLES = 10  # as many as there are colours
Spreads = Mapping[str, Sequence[float]]  # by layer


def style_scores(iterations: Sequence[int], scores: Floats, styles: Sequence[str], pick: int) -> Image.Image:
    with matplotlib.rc_context(STYLE | {"text.parse_math": False}):  # the styles are users' folder names
        plot, (axes,) = panelled(1, WIDE, 3.6)
        shown = np.argsort(-scores[-1])[:MOST_STYLES]
        lines = axes.plot(iterations, scores[:, shown])
        lines.append(axes.axvline(pick, color=INK, linewidth=0.8, linestyle=":"))
        axes.set(xlabel="iteration", ylabel="the recogniser's score", ylim=(0, 1))
        plot.legend(lines, [*(styles[each] for each in shown), f"pick: {pick}"], loc="outside right upper")
        png = io.BytesIO()
        plot.savefig(png, format="png", dpi=120)
    return Image.open(png)


def changes(measures: Mapping[str, tuple[Spreads, Spreads]]) -> str:
    """For each measure, a box of each layer's channels beside that layer's noise floor."""
    layers = max(len(changed) for changed, _ in measures.values())
    with matplotlib.rc_context(STYLE):
        plot, panels = panelled(len(measures), WIDE, 1.3 + 0.55 * layers)
        for axes, (measure, (changed, floor)) in zip(panels, measures.items(), strict=True):
            _boxes(axes, changed, floor)
            axes.set_xlabel(measure)
            axes.tick_params(labelleft=axes is panels[0])
        plot.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
        return url(plot)


def _boxes(axes: Axes, changed: Spreads, floor: Spreads) -> None:
    axes.boxplot(
        list(changed.values()),
        orientation="horizontal",
        tick_labels=list(changed),
        widths=0.4,
        showfliers=False,
        medianprops={"color": ACCENT},
    )
    kinds = ((changed, 1, ACCENT, "o", "before and after"), (floor, 1.36, GREY, "D", "two runs, both before"))
    for spreads, first, colour, marker, label in kinds:
        points = [(value, first + row) for row, layer in enumerate(changed) for value in spreads[layer]]
        axes.plot(*np.reshape(points, (-1, 2)).T, marker, color=colour, ms=4, label=label)
    axes.invert_yaxis()


def overlaid(photo: Image.Image, heat: Floats) -> Image.Image:
    """The photo in grey, red where the heat is above zero and blue where it is below."""
    smooth = np.asarray(Image.fromarray(heat).resize(photo.size, Image.Resampling.BICUBIC))
    share = (smooth / (np.abs(heat).max() or 1)).clip(-1, 1)[..., None]
    colour = np.where(share > 0, (0.9, 0.1, 0.05), (0.05, 0.35, 0.9))
    opacity = 0.75 * np.abs(share)
    return as_picture(as_pixels(photo.convert("L"))[..., None] * (1 - opacity) + colour * opacity)
