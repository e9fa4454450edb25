"""Gatys' three studies of what VGG's layers hold. Each picture is grown from noise."""

import numpy as np
from PIL.Image import Image

from megusta_embeddings.progress import log
from megusta_training.vision.gatys import STYLE_LAYERS, Goal
from megusta_training.vision.pictures import as_picture, sheet
from megusta_training.vision.settings import Study, StyleSettings
from megusta_training.vision.transfer import painted
from megusta_training.vision.vgg import vgg

CONTENT_LAYERS = ("relu1_2", "relu2_2", "relu3_2", "relu4_2", "relu5_2")
SMOOTHNESS = 0.05  # little, so that what shows is what the layers hold


def studied(kind: Study, picture: Image, settings: StyleSettings) -> Image:
    """A texture, or a sheet of the picture beside its reconstructions."""
    network = vgg()
    grain = np.random.default_rng(0).standard_normal((picture.height, picture.width, 3), np.float32)
    noise = as_picture(0.5 + 0.03 * grain)

    def grown(caption: str, goal: Goal) -> tuple[str, Image]:
        log.info("From %s", caption)
        return caption, painted(goal, noise, settings.optimizer, settings.iterations, coarse_first=False)

    def in_style(depth: int) -> tuple[str, Image]:
        layers = STYLE_LAYERS[:depth]
        goal = Goal(network, None, picture, style_layers=layers, smoothness=SMOOTHNESS)
        return grown(" to ".join(dict.fromkeys([layers[0], layers[-1]])), goal)

    def in_content(layer: str) -> tuple[str, Image]:
        return grown(layer, Goal(network, picture, None, content_layer=layer, smoothness=SMOOTHNESS))

    if kind == "texture":
        return in_style(len(STYLE_LAYERS))[1]
    if kind == "style":
        reconstructions = [in_style(depth + 1) for depth in range(len(STYLE_LAYERS))]
    else:
        reconstructions = [in_content(layer) for layer in CONTENT_LAYERS]
    return sheet([("original", picture), *reconstructions], picture.size)
