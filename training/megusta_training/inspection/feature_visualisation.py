"""Finds the picture that most excites a channel (Olah, Mordvintsev and Schubert, 2017)."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import Image

from megusta_common.progress import log
from megusta_recommender.core.arrays import Floats
from megusta_training.backend import to_numpy
from megusta_training.inspection.settings import InspectSettings
from megusta_training.pixels.features import Tensor, feature_extractor, ops, pictures_at_once
from megusta_training.pixels.optimisers import FourierBasis, GradientFn, adam, with_gradient
from megusta_training.pixels.pictures import as_picture, as_pixels

LEARNING_RATE = 0.05
LEAK = 0.1  # a channel that is silent at the grey start has no gradient after its ReLU
JITTER, ZOOM, ROTATION = 1 / 16, 0.1, math.radians(10)  # at most, either way
GREY = 0.02  # a picture that is on average closer than this to middle grey never left its start


class Run(NamedTuple):
    """Names one optimisation. Its seed fixes its start and its jitter, whatever else is in its batch."""

    channel: int
    seed: int


def visualise_channels(
    network: Any, layer: str, runs: Sequence[Run], settings: InspectSettings
) -> list[Image]:
    """Returns a picture for each run, found by gradient ascent on its channel's mean activation."""
    if runs:
        log.info("Drawing %s, channels %s", layer, ", ".join(str(run.channel) for run in runs))
    basis = FourierBasis(settings.size, settings.size, decay=1, colour=1, longest_wave=settings.size)
    extract = feature_extractor(network, [layer], before_relu=True)

    def loss(weights: Tensor, channels: Tensor, transforms: Tensor) -> Tensor:
        (features,) = extract(0.5 + ops.image.affine_transform(_pixels(basis, weights) - 0.5, transforms))
        activations = ops.einsum("nhwc,nc->nhw", features, ops.one_hot(channels, features.shape[-1]))
        return -ops.sum(ops.mean(ops.leaky_relu(activations, LEAK), axis=(1, 2)))

    gradient_fn = with_gradient(loss)
    size = pictures_at_once(network)
    batches = [runs[start : start + size] for start in range(0, len(runs), size)]
    weights = [_gradient_ascent(gradient_fn, basis, batch, settings, f"Drawing {layer}") for batch in batches]
    return [as_picture(pixels) for batch in weights for pixels in to_numpy(_pixels(basis, batch))]


def is_grey(picture: Image) -> bool:
    """Says whether the picture never left its grey start."""
    return bool(np.abs(as_pixels(picture) - 0.5).mean() < GREY)


def _pixels(basis: FourierBasis, weights: Tensor) -> Tensor:
    return ops.sigmoid(basis.pixels(weights) / 3)


def _gradient_ascent(
    gradient_fn: GradientFn,
    basis: FourierBasis,
    runs: Sequence[Run],
    settings: InspectSettings,
    description: str,
) -> Floats:
    rngs = [np.random.default_rng([run.seed, run.channel]) for run in runs]
    channels = np.array([run.channel for run in runs], np.int32)
    start = np.array([rng.normal(0, 0.01, basis.shape) for rng in rngs], np.float32)

    def jittered_gradient(weights: Floats) -> tuple[float, Floats]:
        transforms = np.array([_random_transform(rng, settings.size) for rng in rngs], np.float32)
        return gradient_fn(weights, channels, transforms)

    return adam(jittered_gradient, start, settings.steps, description, LEARNING_RATE)


def _random_transform(rng: np.random.Generator, size: int) -> list[float]:
    """Returns a jitter, zoom and rotation about the centre, as `affine_transform` takes them."""
    zoom, angle = 1 + rng.uniform(-ZOOM, ZOOM), rng.uniform(-ROTATION, ROTATION)
    matrix = zoom * np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    centre = np.full(2, (size - 1) / 2)
    shift = centre - matrix @ centre + rng.uniform(-JITTER, JITTER, 2) * size
    return [*matrix[0], shift[0], *matrix[1], shift[1], 0, 0]
