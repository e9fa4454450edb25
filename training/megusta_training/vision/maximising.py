"""Feature visualisation: the picture that most excites a channel (Olah, Mordvintsev and Schubert, 2017)."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import Image

from megusta_embeddings.progress import log
from megusta_recommender.model.arrays import Floats
from megusta_training.vision.descent import Slope, adam, differentiated
from megusta_training.vision.layers import Tensor, ops, reader
from megusta_training.vision.pictures import as_picture, as_pixels
from megusta_training.vision.settings import InspectSettings
from megusta_training.vision.spectrum import Spectrum

RATE = 0.05
BATCH = 16
LEAK = 0.1  # a channel that is silent at the grey start has no gradient after its ReLU
JITTER, ZOOM, TURN = 1 / 16, 0.1, math.radians(10)  # at most, either way
GREY = 0.02  # a picture that is on average closer than this to middle grey never left its start


class Run(NamedTuple):
    """Two runs with one seed have the same start and the same jitter, whatever else is in their batches."""

    channel: int
    seed: int


def visualised(network: Any, layer: str, runs: Sequence[Run], settings: InspectSettings) -> list[Image]:
    if runs:
        log.info("Drawing %s, channels %s", layer, ", ".join(str(run.channel) for run in runs))
    spectrum = Spectrum(settings.size, settings.size, decay=1, colour=1, longest_wave=settings.size)
    read = reader(network, [layer], before_relu=True)

    def loss(weights: Tensor, channels: Tensor, moves: Tensor) -> Tensor:
        (features,) = read(0.5 + ops.image.affine_transform(_pixels(spectrum, weights) - 0.5, moves))
        wanted = ops.einsum("nhwc,nc->nhw", features, ops.one_hot(channels, features.shape[-1]))
        return -ops.sum(ops.mean(ops.leaky_relu(wanted, LEAK), axis=(1, 2)))

    slope = differentiated(loss)
    batches = [runs[start : start + BATCH] for start in range(0, len(runs), BATCH)]
    weights = [_ascended(slope, spectrum, batch, settings, f"Drawing {layer}") for batch in batches]
    return [as_picture(pixels) for batch in weights for pixels in np.array(_pixels(spectrum, batch))]


def is_grey(picture: Image) -> bool:
    return bool(np.abs(as_pixels(picture) - 0.5).mean() < GREY)


def _pixels(spectrum: Spectrum, weights: Tensor) -> Tensor:
    return ops.sigmoid(spectrum.pixels(weights) / 3)


def _ascended(
    slope: Slope, spectrum: Spectrum, runs: Sequence[Run], settings: InspectSettings, description: str
) -> Floats:
    randoms = [np.random.default_rng([run.seed, run.channel]) for run in runs]
    channels = np.array([run.channel for run in runs], np.int32)
    start = np.array([random.normal(0, 0.01, spectrum.shape) for random in randoms], np.float32)

    def moved_slope(weights: Floats) -> tuple[float, Floats]:
        moves = np.array([_move(random, settings.size) for random in randoms], np.float32)
        return slope(weights, channels, moves)

    return adam(moved_slope, start, settings.steps, description, RATE)


def _move(random: np.random.Generator, size: int) -> list[float]:
    """A jitter, zoom and turn about the centre, as `affine_transform` takes them."""
    zoom, turn = 1 + random.uniform(-ZOOM, ZOOM), random.uniform(-TURN, TURN)
    matrix = zoom * np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
    centre = np.full(2, (size - 1) / 2)
    shift = centre - matrix @ centre + random.uniform(-JITTER, JITTER, 2) * size
    return [*matrix[0], shift[0], *matrix[1], shift[1], 0, 0]
