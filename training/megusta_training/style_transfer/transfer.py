"""Optimises a picture towards an objective: a photo for style transfer, or noise for Gatys' studies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image

from megusta_common.progress import log
from megusta_recommender.core.arrays import Floats
from megusta_training.backend import to_numpy
from megusta_training.pixels.features import Tensor, ops
from megusta_training.pixels.optimisers import FourierBasis, adam, lbfgs, with_gradient
from megusta_training.pixels.pictures import as_picture, as_pixels, contact_sheet, resize
from megusta_training.style_transfer.loss import STYLE_LAYERS, Objective, vgg
from megusta_training.style_transfer.settings import SMALLEST_SIDE, Optimizer, Study, StyleSettings

FRAME_EVERY = 10  # iterations from one frame to the next
TOLERANCE = 1 / 255  # it has converged once a pixel's mean change over so many is below this
COARSE_TOLERANCE = 8 / 255  # enough at a coarse size, whose details the next one paints over
MOST_ITERATIONS = 300  # at one size, for a picture that never settles
ADAM_RATE = 0.03
CONTENT_LAYERS = ("relu1_2", "relu2_2", "relu3_2", "relu4_2", "relu5_2")
STUDY_SMOOTHNESS = 0.05  # low, so that a study shows only what the layers hold


@dataclass(frozen=True)
class Frame:
    """Holds the picture as it was after some iteration."""

    iteration: int  # counted on through all sizes
    picture: Image


def optimise(
    objective: Objective,
    start: Image,
    optimizer: Optimizer,
    iterations: int | None = None,
    on_frame: Callable[[Frame], None] = lambda _: None,
    coarse_first: bool = True,
) -> Image:
    """Optimises `start` from coarse to fine until it converges, or for `iterations` at full size.

    Each size is twice the one before, and starts from its result. `on_frame` is called with the start,
    every tenth iteration and the last.
    """
    recorder = FrameRecorder(Frame(0, start), on_frame)
    for size in _coarse_to_fine(start.size) if coarse_first and not iterations else [start.size]:
        earlier = recorder.last
        recorder.begin(0 if iterations else TOLERANCE if size == start.size else COARSE_TOLERANCE)
        _optimise_at_size(
            objective,
            _upscale(earlier.picture, start, size),
            optimizer,
            iterations or MOST_ITERATIONS,
            recorder,
        )
        log.info("  %d × %d: %d iterations", *size, recorder.last.iteration - earlier.iteration)
    return recorder.last.picture


class FrameRecorder:
    """Turns every tenth iteration into a frame, and says when the picture has converged.

    It compares the means of successive windows of iterations, because Adam's single steps never stop
    trembling.
    """

    def __init__(self, first: Frame, on_frame: Callable[[Frame], None]) -> None:
        self.last, self._on_frame = first, on_frame
        self._window: list[Floats] = []
        on_frame(first)

    def begin(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._mean: Floats | float = np.inf

    def watch(self, pixels: Floats) -> bool:
        self._window.append(pixels)
        if len(self._window) < FRAME_EVERY:
            return False
        earlier, self._mean = self._mean, np.mean(self._window, axis=0)
        self.flush()
        return bool(np.abs(self._mean - earlier).mean() < self._tolerance)

    def flush(self) -> None:
        if self._window:
            self.last = Frame(self.last.iteration + len(self._window), as_picture(self._window[-1]))
            self._on_frame(self.last)
        self._window = []


def _upscale(coarse: Image, start: Image, size: tuple[int, int]) -> Image:
    """Enlarges the coarse result, and adds those details of the start that were too fine for it."""
    sharp, blurred = resize(start, size), resize(resize(start, coarse.size), size)
    return as_picture(as_pixels(resize(coarse, size)) + as_pixels(sharp) - as_pixels(blurred))


def _coarse_to_fine(size: tuple[int, int]) -> list[tuple[int, int]]:
    half = (size[0] // 2, size[1] // 2)
    return [*_coarse_to_fine(half), size] if min(half) >= 1.5 * SMALLEST_SIDE else [size]


def _optimise_at_size(
    objective: Objective, picture: Image, optimizer: Optimizer, steps: int, recorder: FrameRecorder
) -> None:
    loss, start = objective.loss(picture.size), as_pixels(picture)
    label = f"Painting at {picture.width} × {picture.height}"
    if optimizer == "adam":
        adam(with_gradient(loss), start, steps, label, ADAM_RATE, recorder.watch, _clip)
    else:
        # L-BFGS needs about a third fewer steps in these terms than in pixels.
        basis = FourierBasis(picture.height, picture.width, decay=0.5, colour=0.25, longest_wave=12)

        def bounded_loss(weights: Tensor) -> Tensor:
            pixels = ops.add(start, basis.pixels(weights))
            return loss(_clip(pixels)) + ops.mean(ops.square(pixels - _clip(pixels)))

        def watch(weights: Floats) -> bool:
            return recorder.watch(to_numpy(_clip(ops.add(start, basis.pixels(weights)))))

        lbfgs(with_gradient(bounded_loss), np.zeros((1, *basis.shape), np.float32), steps, label, watch)
    recorder.flush()


def _clip(pixels: Tensor) -> Tensor:
    return ops.clip(pixels, 0, 1)


def run_study(kind: Study, picture: Image, settings: StyleSettings) -> Image:
    """Reconstructs the picture from noise, to show what VGG's layers hold of it (Gatys et al., 2016).

    Returns one texture, or a sheet of the picture beside its reconstruction from each layer.
    """
    network = vgg()
    grain = np.random.default_rng(0).standard_normal((picture.height, picture.width, 3), np.float32)
    noise = as_picture(0.5 + 0.03 * grain)

    def reconstruct(caption: str, objective: Objective) -> tuple[str, Image]:
        log.info("From %s", caption)
        result = optimise(objective, noise, settings.optimizer, settings.iterations, coarse_first=False)
        return caption, result

    def from_style(depth: int) -> tuple[str, Image]:
        layers = STYLE_LAYERS[:depth]
        objective = Objective(network, None, picture, style_layers=layers, smoothness=STUDY_SMOOTHNESS)
        return reconstruct(" to ".join(dict.fromkeys([layers[0], layers[-1]])), objective)

    def from_content(layer: str) -> tuple[str, Image]:
        objective = Objective(network, picture, None, content_layer=layer, smoothness=STUDY_SMOOTHNESS)
        return reconstruct(layer, objective)

    if kind == "texture":
        return from_style(len(STYLE_LAYERS))[1]
    if kind == "style":
        reconstructions = [from_style(depth + 1) for depth in range(len(STYLE_LAYERS))]
    else:
        reconstructions = [from_content(layer) for layer in CONTENT_LAYERS]
    return contact_sheet([("original", picture), *reconstructions], picture.size)
