"""One style, given to one photo after another."""

from pathlib import Path

import numpy as np
from PIL import ImageOps
from PIL.Image import Image

from megusta_embeddings.progress import log
from megusta_training.vision import colours, outputs, plots
from megusta_training.vision.gatys import Goal
from megusta_training.vision.pictures import save, sheet
from megusta_training.vision.recogniser import Recogniser, final_lead, picked
from megusta_training.vision.settings import THESIS_ITERATIONS, StyleSettings
from megusta_training.vision.transfer import Frame, painted
from megusta_training.vision.vgg import vgg

STRIP_FRAMES, STRIP_SIZE = 8, (256, 256)


class Painter:
    def __init__(self, style: Image, settings: StyleSettings) -> None:
        self.style, self.settings = style, settings
        self.recogniser = Recogniser.load(settings.recogniser) if settings.recogniser else None
        self.iterations = settings.iterations or (THESIS_ITERATIONS if self.recogniser else None)
        self.network = vgg()

    def restyle(self, photo: Image, result: Path) -> None:
        frames = self._frames(photo)
        chosen = _by_recogniser(self.recogniser, frames, result) if self.recogniser else frames[-1]
        save(chosen.picture, result)
        if self.settings.strip:
            save(_strip(frames), outputs.beside(result, outputs.STRIP))

    def _frames(self, photo: Image) -> list[Frame]:
        content, style, settings = photo, self.style, self.settings
        if settings.keep_colours:
            content, style = colours.grey(photo), colours.lit_like(style, photo)
        goal = Goal(self.network, content, style, settings.strength)
        frames: list[Frame] = []
        painted(goal, content, settings.optimizer, self.iterations, frames.append)
        if settings.keep_colours:
            return [Frame(each.iteration, colours.coloured_like(each.picture, photo)) for each in frames]
        return frames


def _by_recogniser(recogniser: Recogniser, frames: list[Frame], result: Path) -> Frame:
    styles, iterations = recogniser.card.styles, [frame.iteration for frame in frames]
    scores = recogniser.scores([frame.picture for frame in frames])
    chosen = frames[picked(scores)]
    log.info(
        "  %s leads from iteration %d to the end, so the pick is iteration %d",
        styles[scores[-1].argmax()],
        iterations[final_lead(scores).start],
        chosen.iteration,
    )
    plot = plots.style_scores(iterations, scores, styles, chosen.iteration)
    save(plot, outputs.beside(result, outputs.SCORES))
    return chosen


def _strip(frames: list[Frame]) -> Image:
    """Most of the change comes early, and so do most of the frames shown."""
    shown = np.unique(np.round(np.linspace(0, 1, STRIP_FRAMES) ** 2 * (len(frames) - 1)).astype(int))
    captioned = [(f"iteration {frames[row].iteration}", frames[row].picture) for row in shown]
    return sheet(captioned, ImageOps.contain(frames[0].picture, STRIP_SIZE).size)
