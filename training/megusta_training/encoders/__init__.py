"""Lists the networks that turn a photo into a vector, and loads or exports them by name.

To add a pretrained one, write a module with `BLOCKS` and a `network` like those of `resnet50`, and list it.
"""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from megusta_common.errors import MegustaError
from megusta_embeddings.encoder import Encoder
from megusta_training.encoders.export_cache import cached_export
from megusta_training.encoders.quantisation import quantise_cnn, quantise_transformer
from megusta_training.encoders.weights import weights_folder

PRETRAINED = {
    "siglip": "google/siglip-base-patch16-224",
    "resnet50": "timm/resnet50.tv_in1k",
    "inception_v3": "timm/inception_v3.tv_in1k",
    "dinov2": "facebook/dinov2-small",
}
DEFAULT = "siglip"
# Those that keep a cosine of 0.99 in int8, each with its way there.
QUANTISED: dict[str, Callable[[Any], Any]] = {
    "siglip": quantise_transformer,
    "resnet50": quantise_cnn,
    "inception_v3": partial(quantise_cnn, float_convolutions=5),
}
IMAGE_TEXT = ("siglip",)  # trained on whole pictures with their captions, so they have a text tower
AUTOENCODER = "autoencoder"
ENCODERS = (*PRETRAINED, AUTOENCODER)
# ImageNet networks learn from close crops, and tell dishes apart better without a photo's edges.
MARGIN = 1 / 16
NEURONS = "_neurons"  # after a transformer block's name, it names the hidden layer of that block's MLP
RECIPE = 1  # raise it when a network or the export changes, so that earlier exports are passed over


def exported(name: str = DEFAULT) -> Encoder:
    """Returns a pretrained encoder from the user's cache.

    Only the first call, which exports it, needs Keras.
    """
    check_pretrained(name)
    return Encoder(cached_export(name, RECIPE, partial(_export, name)))


def network(name: str) -> Any:
    """Builds a pretrained encoder as a flat Keras model, from RGB pictures (0 to 255) to vectors."""
    check_pretrained(name)
    weights = weights_folder(PRETRAINED[name])  # first, so that a failure does not wait for Keras
    return importlib.import_module(f"{__name__}.{name}").network(weights)


def blocks(name: str) -> list[str]:
    """Returns the names of the layers that end each of a pretrained encoder's blocks, in order."""
    return list(importlib.import_module(f"{__name__}.{name}").BLOCKS)


def margin(name: str) -> float:
    """Returns the share of a photo that is trimmed from each edge before an encoder sees it."""
    return 0.0 if name in IMAGE_TEXT else MARGIN


def check_pretrained(name: str) -> None:
    """Raises an error that lists the choices, unless `name` is a pretrained encoder."""
    if name == AUTOENCODER:
        raise MegustaError(f"The autoencoder is not pretrained. Choose from: {', '.join(PRETRAINED)}.")
    if name not in PRETRAINED:
        raise MegustaError(f"There is no encoder called {name!r}. Choose from: {', '.join(ENCODERS)}.")


def _export(name: str, folder: Path) -> None:
    weights_folder(PRETRAINED[name])  # first, so that a failure does not wait for Keras

    from megusta_training.encoders.export import export

    export(partial(network, name), name, folder)
