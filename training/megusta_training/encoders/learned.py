"""An encoder that learned from data: its export, and beside it the weights that changed, in floats."""

from pathlib import Path
from typing import Any

import msgspec
from safetensors.numpy import load_file, save_file

from megusta_embeddings.encoder import Encoder
from megusta_training import encoders

LESSON, WEIGHTS = "lesson.json", "learned.safetensors"


class Lesson(msgspec.Struct, frozen=True):
    """How an encoder learned."""

    subject: str  # a hash of all that it learned from, and of the settings
    losses: list[float]  # on validation: before the first epoch, then after each

    def write(self, folder: Path) -> None:
        (folder / LESSON).write_bytes(msgspec.json.encode(self))

    @classmethod
    def read(cls, folder: Path) -> "Lesson | None":
        """None for an encoder that was given none."""
        file = folder / LESSON
        return msgspec.json.decode(file.read_bytes(), type=cls) if file.exists() else None


def save_weights(model: Any, folder: Path) -> None:
    """The trainable ones, by their place among the model's."""
    weights = {str(number): each.numpy() for number, each in enumerate(model.weights) if each.trainable}
    save_file(weights, folder / WEIGHTS)


def is_learned(encoder: Encoder) -> bool:
    """False also where fine-tuning was tried, and validation kept the pretrained weights."""
    return (encoder.folder / WEIGHTS).exists()


def network_of(encoder: Encoder) -> Any:
    """The Keras model in floats that was exported. Before its fine-tuning it was `network(encoder.name)`."""
    if encoder.name == encoders.AUTOENCODER:
        from megusta_training.encoders.autoencoder import Autoencoder

        return Autoencoder.load(encoder).encoder
    model = encoders.network(encoder.name)
    return with_weights(model, encoder.folder) if is_learned(encoder) else model


def with_weights(model: Any, folder: Path) -> Any:
    weights = model.weights
    for number, values in load_file(folder / WEIGHTS).items():
        weights[int(number)].assign(values)
    return model
