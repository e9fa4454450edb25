"""Builds a convolutional autoencoder: convolution and pooling down to a small code, and the same back up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from safetensors.numpy import load_file

from megusta_embeddings.encoder import Encoder
from megusta_training.backend import keras
from megusta_training.encoders.learned import WEIGHTS, load_weights

layers = keras.layers

SIDE = 64
FILTERS = (16, 32, 64, 64)  # each step halves the side


@dataclass(frozen=True)
class Autoencoder:
    """Holds the autoencoder and its encoder half, which share their layers."""

    encoder: Any  # from RGB pictures, [batch, 64, 64, 3] from 0 to 255, to codes
    whole: Any  # from pictures to their reconstructions, on the same scale

    @classmethod
    def of(cls, code: int, filters: Sequence[int] = ()) -> Self:
        """Builds an untrained one with a code of this width, and by default with `FILTERS`."""
        filters = filters or FILTERS
        pictures = keras.Input((SIDE, SIDE, 3))
        x = layers.Rescaling(2 / 255, -1.0)(pictures)
        for width in filters:
            x = layers.MaxPooling2D()(_convolution(width)(x))
        grid = layers.Conv2D(code // (SIDE >> len(filters)) ** 2, 1)(x)
        x = _convolution(filters[-1])(grid)
        for width in reversed(filters[:-1]):
            x = _convolution(width)(layers.UpSampling2D()(x))
        x = layers.Conv2D(3, 3, padding="same", kernel_initializer="zeros")(layers.UpSampling2D()(x))
        reconstructed = layers.Rescaling(255 / 2, 255 / 2)(x)
        return cls(keras.Model(pictures, layers.Flatten()(grid)), keras.Model(pictures, reconstructed))

    @classmethod
    def load(cls, exported: Encoder) -> Self:
        """Loads a trained one. Its layers' sizes are those of the stored weights."""
        weights = load_file(exported.folder / WEIGHTS)
        # Each convolution has a kernel and a bias. Half of them are the encoder's, whose last makes the code.
        filters = [weights[str(2 * step)].shape[-1] for step in range(len(weights) // 4 - 1)]
        autoencoder = cls.of(exported.width, filters)
        load_weights(autoencoder.whole, exported.folder)
        return autoencoder


def _convolution(filters: int) -> Any:
    return layers.Conv2D(filters, 3, padding="same", activation="relu", kernel_initializer="he_normal")
