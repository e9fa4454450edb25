"""Holds what `inspect` found, and renders it as a page with its plots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from megusta_common.files import atomic_write
from megusta_recommender.core.arrays import Floats
from megusta_training.evaluation.page import render
from megusta_training.evaluation.plots import ACCENT, GREY, NARROW, STYLE, subplots, url
from megusta_training.inspection.occlusion import HeatMap
from megusta_training.pixels.pictures import as_picture, as_pixels, data_url

EXTREMES = 3
UNCHANGED = 0.9999  # equal pictures have a cosine of 1 but for rounding
MEASURES = {"similarity": "Similarity (1 is unchanged)", "gram_distance": "Gram distance (0 is unchanged)"}
Spreads = Mapping[str, Sequence[float]]  # by layer


@dataclass(frozen=True)
class View:
    """Shows a channel in one network. An activation is the channel's mean over a picture."""

    picture: Image.Image
    is_grey: bool
    activation: float
    photos: list[Image.Image]  # those that excite it most
    photo_activation: float  # of the first

    @property
    def beats_photos(self) -> bool:
        return self.activation > self.photo_activation


@dataclass(frozen=True)
class Difference:
    """Measures how two pictures differ, as the original network sees them."""

    similarity: float  # the cosine of their vectors
    gram_distance: float  # from 0 to 1: the distance of their Gram matrices, over the sum of the two's norms


@dataclass(frozen=True)
class Channel:
    """Holds one channel's pictures, and how far fine-tuning moved them."""

    layer: str
    number: int
    views: list[View]  # before, and after if there was fine-tuning
    change: Difference | None  # None too where a picture stayed grey
    noise: Difference | None  # between two runs on the original network, from different seeds

    @property
    def stayed_grey(self) -> bool:
        return any(view.is_grey for view in self.views)


@dataclass(frozen=True)
class ChannelReport:
    """Holds every inspected channel, and sums up how they changed."""

    description: str
    channels: list[Channel]
    photos: int  # how many the networks were shown

    @property
    def by_change(self) -> list[Channel]:
        """The channels whose change could be measured, the most changed first."""
        return sorted((each for each in self.channels if each.change), key=attrgetter("change.similarity"))

    @property
    def noise_floor(self) -> list[float]:
        """The similarities between two runs on the same network, from different seeds."""
        return [each.noise.similarity for each in self.channels if each.noise]

    @property
    def views(self) -> list[View]:
        return [view for each in self.channels for view in each.views]

    @property
    def headline(self) -> str:
        similarities = [each.change.similarity for each in self.channels if each.change]
        if all(each.stayed_grey for each in self.channels):
            return "Every channel's picture stayed grey"
        if not similarities:
            return "This encoder was not fine-tuned"
        if min(similarities) >= UNCHANGED:
            return "Fine-tuning left these channels unchanged"
        if not self.noise_floor:
            return "The channels' pictures differ, and no second run tells whether beyond noise"
        beyond = sum(each < min(self.noise_floor) for each in similarities)
        return f"Fine-tuning changed {beyond or 'none'} of {len(similarities)} channels beyond noise"

    def box_plots(self) -> dict[str, str]:
        """Returns a plot for each measure, by its label."""

        def spreads(kind: Callable[[Channel], Difference | None], measure: str) -> Spreads:
            values: dict[str, list[float]] = {each.layer: [] for each in self.channels}
            for each in filter(kind, self.channels):
                values[each.layer].append(getattr(kind(each), measure))
            return values

        change, noise = attrgetter("change"), attrgetter("noise")
        return {
            label: _box_plot(spreads(change, name), spreads(noise, name)) for name, label in MEASURES.items()
        }


def write_page(out: Path, title: str, findings: ChannelReport | None, heat: HeatMap | None = None) -> str:
    """Writes the page to `out`, and returns its headline."""
    headline = findings.headline if findings else "What in the photo raises the score"
    page = render(
        "inspection/page.html",
        title=title,
        headline=headline,
        findings=findings,
        heat=heat,
        extremes=EXTREMES,
        src=data_url,
        overlay=overlay,
    )
    with atomic_write(out) as draft:
        draft.write_bytes(page.encode())
    return headline


def _box_plot(changed: Spreads, floor: Spreads) -> str:
    """Plots a box of each layer's channels beside that layer's noise floor."""
    with matplotlib.rc_context(STYLE):
        plot, (axes,) = subplots(1, NARROW, 1.2 + 0.55 * len(changed))
        _boxes(axes, changed, floor)
        axes.locator_params("x", nbins=3)
        plot.legend(loc="outside upper right")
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


def overlay(photo: Image.Image, heat: Floats) -> Image.Image:
    """Returns the photo in grey, tinted red where the heat is above zero and blue where it is below."""
    smooth = np.asarray(Image.fromarray(heat).resize(photo.size, Image.Resampling.BICUBIC))
    share = (smooth / (np.abs(heat).max() or 1)).clip(-1, 1)[..., None]
    colour = np.where(share > 0, (0.9, 0.1, 0.05), (0.05, 0.35, 0.9))
    opacity = 0.75 * np.abs(share)
    return as_picture(as_pixels(photo.convert("L"))[..., None] * (1 - opacity) + colour * opacity)
