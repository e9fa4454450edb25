"""VGG16 (Simonyan and Zisserman, 2015) with torchvision's ImageNet weights, as style transfer uses it."""

from typing import Any

from safetensors import safe_open

from megusta_training.backend import keras
from megusta_training.encoders.resnet50 import standardise
from megusta_training.encoders.weights import weights_folder

REPOSITORY = "timm/vgg16.tv_in1k"
CONVOLUTIONS = (2, 2, 3, 3, 3)  # in each block


def vgg() -> Any:
    """From RGB pictures of any size, 0 to 255, through layers named relu1_1 to relu5_3.

    It pools by the average, as Gatys does: the loss is then smoother than with the maximum.
    """
    pictures = keras.Input((None, None, 3))
    features, number = standardise(pictures), 0
    with safe_open(weights_folder(REPOSITORY) / "model.safetensors", "numpy") as weights:
        for block, count in enumerate(CONVOLUTIONS, 1):
            if block > 1:
                features, number = keras.layers.AveragePooling2D(2)(features), number + 1
            for place in range(1, count + 1):
                kernel, bias = (
                    weights.get_tensor(f"features.{number}.{part}") for part in ("weight", "bias")
                )
                layer = keras.layers.Conv2D(
                    len(bias), 3, padding="same", activation="relu", name=f"relu{block}_{place}"
                )
                features, number = layer(features), number + 2
                layer.set_weights([kernel.transpose(2, 3, 1, 0), bias])
    return keras.Model(pictures, features)
