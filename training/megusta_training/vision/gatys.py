"""The loss of Gatys, Ecker and Bethge (2016): a photo's features, and a painting's Gram matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PIL.Image import Image

from megusta_training.vision.layers import Tensor, gram, ops, reader
from megusta_training.vision.pictures import as_pixels, resized
from megusta_training.vision.settings import SMALLEST_SIDE

STYLE_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
STYLE_WEIGHT = 1.5  # at strength 1. At twice this, a dish begins to dissolve.


@dataclass(frozen=True)
class Goal:
    """What a picture should be like. Each error is relative, so the weights suit any size and painting."""

    network: Any
    content: Image | None
    style: Image | None
    strength: float = 1
    content_layer: str = "relu4_2"
    style_layers: Sequence[str] = STYLE_LAYERS
    smoothness: float = 1  # the weight of total variation

    def loss(self, size: tuple[int, int]) -> Callable[[Tensor], Tensor]:
        """Of one picture of this width and height."""
        layers: list[str] = []
        features, grams = None, []
        if self.style:
            layers += self.style_layers
            painting = as_pixels(_of_like_area(self.style, size))
            grams = [gram(each) for each in reader(self.network, self.style_layers)(painting)]
        if self.content:
            layers.append(self.content_layer)
            (features,) = reader(self.network, [self.content_layer])(as_pixels(resized(self.content, size)))
        read = reader(self.network, layers)

        def loss(pixels: Tensor) -> Tensor:
            outputs, total = read(pixels), self.smoothness * _variation(pixels)
            for output, wanted in zip(outputs, grams, strict=False):
                total += self.strength * STYLE_WEIGHT / len(grams) * _error(gram(output), wanted)
            return total if features is None else total + _error(outputs[-1], features)

        return loss


def _error(found: Tensor, wanted: Tensor) -> Tensor:
    return ops.sum(ops.square(found - wanted)) / ops.sum(ops.square(wanted))


def _variation(pixels: Tensor) -> Tensor:
    down, across = pixels[:, 1:] - pixels[:, :-1], pixels[:, :, 1:] - pixels[:, :, :-1]
    return ops.mean(ops.square(down)) + ops.mean(ops.square(across))


def _of_like_area(style: Image, size: tuple[int, int]) -> Image:
    """So that a brush stroke covers the same share of the picture at every size."""
    factor = (size[0] * size[1] / style.width / style.height) ** 0.5
    width, height = (max(round(side * factor), SMALLEST_SIDE) for side in style.size)
    return resized(style, (width, height))
