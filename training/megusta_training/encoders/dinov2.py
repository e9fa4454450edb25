"""Builds DINOv2's small vision transformer (Oquab et al., 2023). A photo's vector is its class token."""

from pathlib import Path
from typing import Any

from megusta_training.backend import keras
from megusta_training.encoders.resnet50 import SHAPE, standardise

BLOCKS = tuple(f"layers_{number}" for number in range(12))


def network(folder: Path) -> Any:
    """Returns the model from RGB pictures, [batch, 224, 224, 3] from 0 to 255, to vectors, [batch, 384]."""
    import keras_hub

    source = keras_hub.models.Backbone.from_preset(str(folder), image_shape=SHAPE)
    pictures = keras.Input(SHAPE)
    tokens = source.embeddings(standardise(pictures))
    for layer in source.encoder.layers:
        tokens = layer(tokens)
    return keras.Model(pictures, source.layernorm(tokens)[:, 0])
