"""Stores what a trained encoder keeps beside its export: its changed weights in floats, and its losses."""

from pathlib import Path
from typing import Any

import msgspec
from safetensors.numpy import load_file, save_file

from megusta_embeddings.encoder import Encoder
from megusta_training import encoders

TRAINING_LOG, WEIGHTS = "lesson.json", "learned.safetensors"


class TrainingLog(msgspec.Struct, frozen=True):
    """Records what an encoder was trained on, and how its training went."""

    key: str = msgspec.field(name="subject")  # a hash of the training data and the settings
    losses: list[float]  # on validation: before the first epoch, then after each

    def write(self, folder: Path) -> None:
        (folder / TRAINING_LOG).write_bytes(msgspec.json.encode(self))

    @classmethod
    def read(cls, folder: Path) -> "TrainingLog | None":
        """Returns None for an encoder that was never trained here."""
        file = folder / TRAINING_LOG
        return msgspec.json.decode(file.read_bytes(), type=cls) if file.exists() else None


def save_weights(model: Any, folder: Path) -> None:
    """Saves the trainable weights, each under its index among all of the model's."""
    weights = {str(number): each.numpy() for number, each in enumerate(model.weights) if each.trainable}
    save_file(weights, folder / WEIGHTS)


def is_learned(encoder: Encoder) -> bool:
    """Says whether the encoder has weights of its own. It has none if fine-tuning did not help."""
    return (encoder.folder / WEIGHTS).exists()


def load_network(encoder: Encoder) -> Any:
    """Rebuilds the Keras model, in floats, from which the encoder was exported."""
    if encoder.name == encoders.AUTOENCODER:
        from megusta_training.encoders.autoencoder import Autoencoder

        return Autoencoder.load(encoder).encoder
    model = encoders.network(encoder.name)
    return load_weights(model, encoder.folder) if is_learned(encoder) else model


def load_weights(model: Any, folder: Path) -> Any:
    """Assigns the weights that `save_weights` wrote, and returns the model."""
    weights = model.weights
    for number, values in load_file(folder / WEIGHTS).items():
        weights[int(number)].assign(values)
    return model
