"""The style recogniser, and the rule of Wolfmann's thesis by which it picks an iteration."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from PIL.Image import Image
from safetensors import SafetensorError

from megusta_embeddings.errors import MegustaError
from megusta_recommender.model.arrays import Floats
from megusta_training import encoders
from megusta_training.backend import keras
from megusta_training.encoders.learned import load_weights, save_weights
from megusta_training.vision.pictures import as_pixels, resized

CARD = "recogniser.json"


class Card(msgspec.Struct, frozen=True):
    encoder: str
    styles: list[str]


@dataclass(frozen=True)
class Recogniser:
    card: Card
    model: Any  # flat, from pictures to a logit for each style

    def scores(self, pictures: Sequence[Image]) -> Floats:
        """[pictures, styles]: probabilities."""
        size = self.model.input_shape[1:3]
        pixels = np.concatenate([as_pixels(resized(each, size)) for each in pictures])
        return np.array(keras.ops.softmax(self.model.predict(pixels * 255, batch_size=8, verbose=0)))

    def save(self, folder: Path) -> None:
        save_weights(self.model, folder)
        (folder / CARD).write_bytes(msgspec.json.encode(self.card))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            card = msgspec.json.decode((folder / CARD).read_bytes(), type=Card)
            network = encoders.network(card.encoder)
            model = keras.Model(network.input, keras.layers.Dense(len(card.styles))(network.output))
            return cls(card, load_weights(model, folder))
        except (OSError, ValueError, SafetensorError) as error:
            raise MegustaError(
                f"{folder} does not hold a recogniser that `megusta learn-styles` made: {error}"
            ) from error


def final_lead(scores: Floats) -> range:
    """The unbroken stretch of rows in which the style that leads in the last row is in the lead."""
    leaders = scores.argmax(axis=1)
    others = np.flatnonzero(leaders != leaders[-1])
    return range(others[-1] + 1 if others.size else 0, len(scores))


def picked(scores: Floats) -> int:
    """The row in the middle of that stretch."""
    stretch = final_lead(scores)
    return stretch[(len(stretch) - 1) // 2]
