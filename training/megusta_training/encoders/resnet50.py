"""ResNet50 (He et al., 2016) with torchvision's ImageNet weights, which lose little to quantisation."""

from typing import Any

import numpy as np

from megusta_training.encoders.weights import weights_folder

SHAPE = (224, 224, 3)
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def network() -> Any:
    """A Keras model from RGB pictures, [batch, 224, 224, 3] from 0 to 255, to vectors, [batch, 2048]."""
    weights = weights_folder("timm/resnet50.tv_in1k")  # first, so that a failure does not wait for Keras

    from megusta_training.backend import keras  # isort: skip
    import keras_hub

    pictures = keras.Input(SHAPE)
    scaled = keras.layers.Rescaling((1 / 255 / DEVIATION).tolist(), (-MEAN / DEVIATION).tolist())(pictures)
    features = keras_hub.models.Backbone.from_preset(str(weights), image_shape=SHAPE)(scaled)
    return keras.Model(pictures, keras.layers.GlobalAveragePooling2D()(features))
