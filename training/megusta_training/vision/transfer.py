"""Painting a picture towards a goal: for a set number of iterations, or coarse to fine until it settles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image

from megusta_embeddings.progress import log
from megusta_recommender.model.arrays import Floats
from megusta_training.vision.descent import adam, differentiated, lbfgs
from megusta_training.vision.gatys import Goal
from megusta_training.vision.layers import Tensor, ops
from megusta_training.vision.pictures import as_picture, as_pixels, resized
from megusta_training.vision.settings import SMALLEST_SIDE, Optimizer
from megusta_training.vision.spectrum import Spectrum

EVERY = 10  # iterations from one frame to the next
SETTLED = 1 / 255  # the mean change of a pixel over so many
ROUGHLY_SETTLED = 8 / 255  # enough at a coarse size, whose details the next one paints over
MOST_ITERATIONS = 300  # at one size, for a picture that never settles
ADAM_RATE = 0.03


@dataclass(frozen=True)
class Frame:
    iteration: int  # counted on through all sizes
    picture: Image


def painted(
    goal: Goal,
    start: Image,
    optimizer: Optimizer,
    iterations: int | None = None,
    show: Callable[[Frame], None] = lambda _: None,
    coarse_first: bool = True,
) -> Image:
    """`iterations` are all taken at full size. `show` gets the start, every tenth iteration and the last."""
    film = Film(Frame(0, start), show)
    for size in _coarse_to_fine(start.size) if coarse_first and not iterations else [start.size]:
        earlier = film.last
        film.begin(0 if iterations else SETTLED if size == start.size else ROUGHLY_SETTLED)
        _paint(goal, _enlarged(earlier.picture, start, size), optimizer, iterations or MOST_ITERATIONS, film)
        log.info("  %d × %d: %d iterations", *size, film.last.iteration - earlier.iteration)
    return film.last.picture


class Film:
    """Cuts the iterations into frames, and says when the picture has settled.

    It compares the means of successive stretches, because Adam's single steps never stop trembling.
    """

    def __init__(self, first: Frame, show: Callable[[Frame], None]) -> None:
        self.last, self._show = first, show
        self._stretch: list[Floats] = []
        show(first)

    def begin(self, settled: float) -> None:
        self._settled = settled
        self._mean: Floats | float = np.inf

    def watch(self, pixels: Floats) -> bool:
        self._stretch.append(pixels)
        if len(self._stretch) < EVERY:
            return False
        earlier, self._mean = self._mean, np.mean(self._stretch, axis=0)
        self.cut()
        return bool(np.abs(self._mean - earlier).mean() < self._settled)

    def cut(self) -> None:
        if self._stretch:
            self.last = Frame(self.last.iteration + len(self._stretch), as_picture(self._stretch[-1]))
            self._show(self.last)
        self._stretch = []


def _enlarged(sketch: Image, start: Image, size: tuple[int, int]) -> Image:
    """The sketch at `size`, with those details of the start that were too fine for it."""
    sharp, blurred = resized(start, size), resized(resized(start, sketch.size), size)
    return as_picture(as_pixels(resized(sketch, size)) + as_pixels(sharp) - as_pixels(blurred))


def _coarse_to_fine(size: tuple[int, int]) -> list[tuple[int, int]]:
    half = (size[0] // 2, size[1] // 2)
    return [*_coarse_to_fine(half), size] if min(half) >= 1.5 * SMALLEST_SIDE else [size]


def _paint(goal: Goal, picture: Image, optimizer: Optimizer, steps: int, film: Film) -> None:
    loss, start = goal.loss(picture.size), as_pixels(picture)
    label = f"Painting at {picture.width} × {picture.height}"
    if optimizer == "adam":
        adam(differentiated(loss), start, steps, label, ADAM_RATE, film.watch, _in_range)
    else:
        # L-BFGS needs about a third fewer steps in these terms than in pixels.
        spectrum = Spectrum(picture.height, picture.width, decay=0.5, colour=0.25, longest_wave=12)

        def bounded_loss(weights: Tensor) -> Tensor:
            pixels = start + spectrum.pixels(weights)
            return loss(_in_range(pixels)) + ops.mean(ops.square(pixels - _in_range(pixels)))

        def watch(weights: Floats) -> bool:
            return film.watch(np.array(_in_range(start + spectrum.pixels(weights))))

        lbfgs(differentiated(bounded_loss), np.zeros((1, *spectrum.shape), np.float32), steps, label, watch)
    film.cut()


def _in_range(pixels: Tensor) -> Tensor:
    return ops.clip(pixels, 0, 1)
