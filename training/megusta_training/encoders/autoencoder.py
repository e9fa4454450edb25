"""A convolutional autoencoder: convolution and pooling down to a small code, and the same back up."""

from dataclasses import dataclass
from typing import Any, Self

from megusta_embeddings.encoder import Encoder
from megusta_training.backend import keras
from megusta_training.encoders.learned import with_weights

layers = keras.layers

SIDE = 64
FILTERS = (16, 32, 64, 64)  # each step halves the side
CELLS = (SIDE >> len(FILTERS)) ** 2


@dataclass(frozen=True)
class Autoencoder:
    encoder: Any  # from RGB pictures, [batch, 64, 64, 3] from 0 to 255, to codes
    whole: Any  # from pictures to their reconstructions, on the same scale

    @classmethod
    def of(cls, code: int) -> Self:
        pictures = keras.Input((SIDE, SIDE, 3))
        x = layers.Rescaling(2 / 255, -1.0)(pictures)
        for filters in FILTERS:
            x = layers.MaxPooling2D()(_convolution(filters)(x))
        grid = layers.Conv2D(code // CELLS, 1)(x)
        x = _convolution(FILTERS[-1])(grid)
        for filters in reversed(FILTERS[:-1]):
            x = _convolution(filters)(layers.UpSampling2D()(x))
        x = layers.Conv2D(3, 3, padding="same", kernel_initializer="zeros")(layers.UpSampling2D()(x))
        rebuilt = layers.Rescaling(255 / 2, 255 / 2)(x)
        return cls(keras.Model(pictures, layers.Flatten()(grid)), keras.Model(pictures, rebuilt))

    @classmethod
    def load(cls, exported: Encoder) -> Self:
        autoencoder = cls.of(exported.width)
        with_weights(autoencoder.whole, exported.folder)
        return autoencoder


def _convolution(filters: int) -> Any:
    return layers.Conv2D(filters, 3, padding="same", activation="relu", kernel_initializer="he_normal")
