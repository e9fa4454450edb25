"""Extracts a network's feature maps. Pictures are [count, height, width, 3] from 0 to 1 in this package."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from megusta_training.backend import keras
from megusta_training.finetuning.backbone import speed_up_gradients

ops = keras.ops

Tensor = Any
FeatureExtractor = Callable[[Tensor], list[Tensor]]


def is_transformer(network: Any) -> bool:
    """Says whether the network works on tokens, [batch, tokens, width], and so on pictures of one size."""
    return any(len(getattr(layer.output, "shape", ())) == 3 for layer in network.layers)


def pictures_at_once(network: Any) -> int:
    """Returns the batch size for a `feature_extractor`. A transformer takes half a gigabyte a picture."""
    return 2 if is_transformer(network) else 16


def feature_extractor(
    network: Any, layers: Sequence[str], before_relu: bool = False, with_vector: bool = False
) -> FeatureExtractor:
    """Returns a function from pictures of any size to the named layers' outputs.

    `network` is a flat model that takes pixels from 0 to 255. With `before_relu`, a layer that is only an
    activation gives its input instead. `with_vector` adds the network's own output at the end. A
    transformer's tokens are laid out on the grid of their patches.
    """

    def output_of(layer: Any) -> Tensor:
        is_activation = isinstance(layer, keras.layers.ReLU | keras.layers.Activation)
        output = layer.input if before_relu and is_activation else layer.output
        if len(output.shape) != 3:
            return output
        side = math.isqrt(output.shape[1])  # any class token comes first
        return ops.reshape(output[:, -(side**2) :], (-1, side, side, output.shape[2]))

    outputs = [output_of(network.get_layer(name)) for name in layers]
    model = keras.Model(network.input, outputs + [network.output] * with_vector)
    size = network.input_shape[1:3] if is_transformer(network) else None
    model.input_spec = None  # which would hold it to the size that it was built for
    one_dnn = os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"
    if not one_dnn:
        speed_up_gradients(model)

    def extract(pictures: Tensor) -> list[Tensor]:
        # oneDNN can convolve one picture hundreds of times more slowly than two.
        if one_dnn and pictures.shape[0] == 1:
            return [each[:1] for each in extract(ops.concatenate([pictures, pictures]))]
        pictures = ops.image.resize(pictures, size) if size else pictures
        return list(keras.tree.flatten(model(pictures * 255, training=False)))

    return extract


def gram_matrix(features: Tensor) -> Tensor:
    """Returns how much each two channels fire together, wherever in the picture: [count, channels, channels].

    G = FᵀF / (height × width), where F is a picture's features as [positions, channels].
    """
    count, height, width, channels = features.shape
    positions = ops.reshape(features, (count, height * width, channels))
    return ops.einsum("npc,npd->ncd", positions, positions) / (height * width)
