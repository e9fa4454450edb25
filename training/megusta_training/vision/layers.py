"""Reading a CNN's layers. Pictures are [count, height, width, 3] from 0 to 1 throughout this package."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from megusta_training.backend import keras, on_gpu
from megusta_training.finetuning.backbone import speed_up_gradients

ops = keras.ops

Tensor = Any
Reader = Callable[[Tensor], list[Tensor]]


def reader(network: Any, layers: Sequence[str], before_relu: bool = False) -> Reader:
    """The named layers' outputs, for pictures of any size. `network` is flat, and takes 0 to 255.

    With `before_relu`, a layer that is only an activation gives its input.
    """

    def tapped(layer: Any) -> Tensor:
        is_activation = isinstance(layer, keras.layers.ReLU | keras.layers.Activation)
        return layer.input if before_relu and is_activation else layer.output

    cut = keras.Model(network.input, [tapped(network.get_layer(name)) for name in layers])
    cut.input_spec = None  # which would hold it to the size that it was built for
    one_dnn = os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"
    if not on_gpu() and not one_dnn:
        speed_up_gradients(cut)

    def read(pictures: Tensor) -> list[Tensor]:
        # oneDNN can convolve one picture hundreds of times more slowly than two.
        if one_dnn and pictures.shape[0] == 1:
            return [each[:1] for each in read(ops.concatenate([pictures, pictures]))]
        return list(keras.tree.flatten(cut(pictures * 255, training=False)))

    return read


def gram(features: Tensor) -> Tensor:
    """[count, channels, channels]: how much each two channels fire together, wherever in the picture."""
    count, height, width, channels = features.shape
    places = ops.reshape(features, (count, height * width, channels))
    return ops.einsum("npc,npd->ncd", places, places) / (height * width)
