"""Builds ResNet50 (He et al., 2016) with torchvision's ImageNet weights, which lose little in int8."""

from pathlib import Path
from typing import Any

import numpy as np

from megusta_training.backend import keras

SHAPE = (224, 224, 3)
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
BLOCKS = tuple(
    f"stack{stack}_block{block}_out" for stack, blocks in enumerate((3, 4, 6, 3)) for block in range(blocks)
)


def standardise(pictures: Any) -> Any:
    """Scales pictures from 0 to 255 by ImageNet's mean and standard deviation."""
    return keras.layers.Rescaling((1 / 255 / DEVIATION).tolist(), (-MEAN / DEVIATION).tolist())(pictures)


def network(folder: Path) -> Any:
    """Returns the model from RGB pictures, [batch, 224, 224, 3] from 0 to 255, to vectors, [batch, 2048]."""
    import keras_hub

    source = keras_hub.models.Backbone.from_preset(str(folder), image_shape=SHAPE)
    pictures = keras.Input(SHAPE)
    # A clone, where a call would nest it: each layer can then be reached, and the network cut at any.
    clone = keras.models.clone_model(source, standardise(pictures))
    clone.set_weights(source.get_weights())
    features = clone.get_layer(BLOCKS[-1]).output
    return keras.Model(pictures, keras.layers.GlobalAveragePooling2D()(features))
