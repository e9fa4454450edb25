"""Defines the style transfer loss of Gatys, Ecker and Bethge (2016), and the VGG16 that it is measured in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PIL.Image import Image
from safetensors import safe_open

from megusta_training.backend import keras
from megusta_training.encoders.resnet50 import standardise
from megusta_training.encoders.weights import weights_folder
from megusta_training.pixels.features import Tensor, feature_extractor, gram_matrix, ops
from megusta_training.pixels.pictures import as_pixels, resize
from megusta_training.style_transfer.settings import SMALLEST_SIDE

REPOSITORY = "timm/vgg16.tv_in1k"
CONVOLUTIONS = (2, 2, 3, 3, 3)  # in each block
STYLE_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
STYLE_WEIGHT = 1.5  # at strength 1. At twice this, a dish begins to dissolve.


def vgg() -> Any:
    """Builds VGG16 (Simonyan and Zisserman, 2015) with torchvision's ImageNet weights.

    It takes RGB pictures of any size, from 0 to 255, through layers named relu1_1 to relu5_3. It pools by the
    average, as Gatys does: the loss is then smoother than with the maximum.
    """
    pictures = keras.Input((None, None, 3))
    features, number = standardise(pictures), 0
    with safe_open(weights_folder(REPOSITORY) / "model.safetensors", "numpy") as file:
        for block, count in enumerate(CONVOLUTIONS, 1):
            if block > 1:
                features, number = keras.layers.AveragePooling2D(2)(features), number + 1
            for step in range(1, count + 1):
                kernel, bias = (file.get_tensor(f"features.{number}.{part}") for part in ("weight", "bias"))
                layer = keras.layers.Conv2D(
                    len(bias), 3, padding="same", activation="relu", name=f"relu{block}_{step}"
                )
                features, number = layer(features), number + 2
                layer.set_weights([kernel.transpose(2, 3, 1, 0), bias])
    return keras.Model(pictures, features)


@dataclass(frozen=True)
class Objective:
    """Says what a picture should be like: the photo's features, with the painting's Gram matrices.

    loss = content error + strength × `STYLE_WEIGHT` × mean style error + smoothness × total variation. Each
    error is relative, |actual - target|² / |target|², so the weights suit any size and painting.
    """

    network: Any
    content: Image | None
    style: Image | None
    strength: float = 1
    content_layer: str = "relu4_2"
    style_layers: Sequence[str] = STYLE_LAYERS
    smoothness: float = 1  # the weight of total variation

    def loss(self, size: tuple[int, int]) -> Callable[[Tensor], Tensor]:
        """Returns the loss as a function of one picture of this width and height, [1, height, width, 3]."""
        layers: list[str] = []
        features, grams = None, []
        if self.style:
            layers += self.style_layers
            painting = as_pixels(_match_area(self.style, size))
            grams = [*map(gram_matrix, feature_extractor(self.network, self.style_layers)(painting))]
        if self.content:
            layers.append(self.content_layer)
            photo = as_pixels(resize(self.content, size))
            (features,) = feature_extractor(self.network, [self.content_layer])(photo)
        extract = feature_extractor(self.network, layers)

        def loss(pixels: Tensor) -> Tensor:
            outputs, total = extract(pixels), self.smoothness * _total_variation(pixels)
            for output, target in zip(outputs, grams, strict=False):
                error = _relative_error(gram_matrix(output), target)
                total += self.strength * STYLE_WEIGHT / len(grams) * error
            return total if features is None else total + _relative_error(outputs[-1], features)

        return loss


def _relative_error(actual: Tensor, target: Tensor) -> Tensor:
    return ops.sum(ops.square(actual - target)) / ops.sum(ops.square(target))


def _total_variation(pixels: Tensor) -> Tensor:
    down, across = pixels[:, 1:] - pixels[:, :-1], pixels[:, :, 1:] - pixels[:, :, :-1]
    return ops.mean(ops.square(down)) + ops.mean(ops.square(across))


def _match_area(style: Image, size: tuple[int, int]) -> Image:
    """Resizes the style so that a brush stroke covers the same share of the picture at every size."""
    factor = (size[0] * size[1] / style.width / style.height) ** 0.5
    width, height = (max(round(side * factor), SMALLEST_SIDE) for side in style.size)
    return resize(style, (width, height))
