"""Applies one style to photo after photo, and writes each result with its strip and its plot."""

import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageOps

from megusta_common.progress import log
from megusta_recommender.core.arrays import Floats
from megusta_training.evaluation.plots import INK, STYLE, WIDE, subplots
from megusta_training.pixels.pictures import as_picture, as_pixels, beside, contact_sheet, resize, save
from megusta_training.style_transfer.loss import Objective, vgg
from megusta_training.style_transfer.recogniser import Recogniser, final_lead, pick_iteration
from megusta_training.style_transfer.settings import SCORES, STRIP, THESIS_ITERATIONS, StyleSettings
from megusta_training.style_transfer.transfer import Frame, optimise

MOST_STYLES = 10  # as many as there are colours
STRIP_FRAMES, STRIP_SIZE = 8, (256, 256)


class Stylizer:
    """Holds a style, VGG and perhaps a recogniser, so that a folder of photos loads them once."""

    def __init__(self, style: Image.Image, settings: StyleSettings) -> None:
        self.style, self.settings = style, settings
        self.recogniser = Recogniser.load(settings.recogniser) if settings.recogniser else None
        self.iterations = settings.iterations or (THESIS_ITERATIONS if self.recogniser else None)
        self.network = vgg()

    def restyle(self, photo: Image.Image, result: Path) -> None:
        """Writes the restyled photo to `result`: the last frame, or the one that the recogniser picks."""
        frames = self._frames(photo)
        chosen = _pick_frame(self.recogniser, frames, result) if self.recogniser else frames[-1]
        save(chosen.picture, result)
        if self.settings.strip:
            save(_strip(frames), beside(result, STRIP))

    def _frames(self, photo: Image.Image) -> list[Frame]:
        content, style, settings = photo, self.style, self.settings
        if settings.keep_colours:
            content, style = to_grey(photo), match_luminance(style, photo)
        objective = Objective(self.network, content, style, settings.strength)
        frames: list[Frame] = []
        optimise(objective, content, settings.optimizer, self.iterations, frames.append)
        if settings.keep_colours:
            return [Frame(each.iteration, restore_colours(each.picture, photo)) for each in frames]
        return frames


def _pick_frame(recogniser: Recogniser, frames: list[Frame], result: Path) -> Frame:
    styles, iterations = recogniser.spec.styles, [frame.iteration for frame in frames]
    scores = recogniser.scores([frame.picture for frame in frames])
    chosen = frames[pick_iteration(scores)]
    log.info(
        "  %s leads from iteration %d to the end, so the pick is iteration %d",
        styles[scores[-1].argmax()],
        iterations[final_lead(scores).start],
        chosen.iteration,
    )
    plot = _plot_scores(iterations, scores, styles, chosen.iteration)
    save(plot, beside(result, SCORES))
    return chosen


def _strip(frames: list[Frame]) -> Image.Image:
    """Lays out some of the frames. Most of the change comes early, and so do most of those shown."""
    rows = np.unique(np.round(np.linspace(0, 1, STRIP_FRAMES) ** 2 * (len(frames) - 1)).astype(int))
    captioned = [(f"iteration {frames[row].iteration}", frames[row].picture) for row in rows]
    return contact_sheet(captioned, ImageOps.contain(frames[0].picture, STRIP_SIZE).size)


def _plot_scores(iterations: Sequence[int], scores: Floats, styles: Sequence[str], pick: int) -> Image.Image:
    with matplotlib.rc_context(STYLE | {"text.parse_math": False}):  # the styles are users' folder names
        plot, (axes,) = subplots(1, WIDE, 3.6)
        top = np.argsort(-scores[-1])[:MOST_STYLES]
        lines = axes.plot(iterations, scores[:, top])
        lines.append(axes.axvline(pick, color=INK, linewidth=0.8, linestyle=":"))
        axes.set(xlabel="iteration", ylabel="the recogniser's score", ylim=(0, 1))
        plot.legend(lines, [*(styles[each] for each in top), f"pick: {pick}"], loc="outside right upper")
        png = io.BytesIO()
        plot.savefig(png, format="png", dpi=120)
    return Image.open(png)


def to_grey(picture: Image.Image) -> Image.Image:
    return picture.convert("L").convert("RGB")


def match_luminance(style: Image.Image, photo: Image.Image) -> Image.Image:
    """Returns the style in grey, with the photo's brightness and contrast.

    To keep a photo's colours, only its luminance is restyled (Gatys et al., 2016, "Preserving Color").
    Without this match, a dark painting would muddy them.
    """
    ours, theirs = as_pixels(to_grey(style)), as_pixels(to_grey(photo))
    contrast = theirs.std() / np.maximum(ours.std(), 1 / 255)
    return as_picture((ours - ours.mean()) * contrast + theirs.mean())


def restore_colours(picture: Image.Image, photo: Image.Image) -> Image.Image:
    """Returns the picture's luminance with the photo's colours."""
    _, blue, red = resize(photo, picture.size).convert("YCbCr").split()
    return Image.merge("YCbCr", (picture.convert("L"), blue, red)).convert("RGB")
