"""A pretrained CNN, cut into a frozen trunk and a tail of its last blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from megusta_embeddings.progress import track
from megusta_recommender.model.arrays import Floats, Rows
from megusta_training import encoders
from megusta_training.backend import keras, mixed_precision, on_gpu
from megusta_training.batches import Batches
from megusta_training.tuning.spool import Picture, Spool

ops = keras.ops

BATCH = 8
CHUNK = 128  # pictures whose activations are in memory at once


@dataclass(frozen=True)
class Backbone:
    """The three models share their layers, so training `tail` tunes `network`."""

    name: str
    network: Any  # pictures to vectors
    trunk: Any  # pictures to activations
    tail: Any  # activations to vectors

    @classmethod
    def of(cls, name: str, blocks: int) -> Self:
        network = encoders.network(name)
        cut = network.get_layer(encoders.blocks(name)[-blocks - 1]).output
        trunk, tail = keras.Model(network.input, cut), keras.Model(cut, network.output)
        trunk.trainable = False
        freeze_statistics(tail)
        if not on_gpu():
            hasten_gradients(tail)
        return cls(name, network, trunk, tail)

    @property
    def side(self) -> int:
        return int(self.network.input_shape[1])

    def activations(self, count: int, picture: Callable[[int], Picture], folder: Path | None) -> Spool:
        """The trunk's output for `count` pictures, on disk in `folder`: 400 KB each for ResNet50."""

        def load(rows: Rows) -> Floats:
            return np.array([picture(row) for row in rows], np.float32)

        spool = Spool(self.trunk.output_shape[1:], np.float16, folder)
        with mixed_precision(self.trunk, on_gpu()):
            for start in track(range(0, count, CHUNK), "Running the frozen blocks"):
                spool.extend(
                    Batches(np.arange(start, min(start + CHUNK, count)), BATCH, load).through(self.trunk)
                )
        return spool

    def vectors(self, activations: Spool, rows: Rows) -> Floats:
        """By the tail as it is now."""
        return Batches(rows, BATCH, activations.__getitem__).through(self.tail).astype(np.float32)


def freeze_statistics(model: Any) -> None:
    """Batch normalisation keeps the mean and variance that it has: a few photos would only upset them."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False


def hasten_gradients(model: Any) -> None:
    """The same gradients in three quarters of the time, on a CPU.

    On a small grid, TensorFlow's kernel for the gradient of a convolution's input is four times slower than
    the convolution. With a stride of 1 that gradient is itself a convolution, by the kernel turned round.
    """

    @ops.custom_gradient  # type: ignore[untyped-decorator]
    def zero_with_that_gradient(inputs: Any, kernel: Any, outputs: Any) -> Any:
        def gradient(*given: Any, upstream: Any = None) -> Any:
            turned = ops.transpose(ops.flip(kernel, (0, 1)), (0, 1, 3, 2))
            return ops.conv(given[0] if upstream is None else upstream, turned, padding="same"), None, None

        return ops.zeros_like(outputs), gradient

    def convolved(inputs: Any, kernel: Any) -> Any:
        kernel = ops.convert_to_tensor(kernel)
        outputs = ops.conv(ops.stop_gradient(inputs), kernel, padding="same")
        return outputs + zero_with_that_gradient(inputs, kernel, outputs)

    for layer in model.layers:
        plain = isinstance(layer, keras.layers.Conv2D) and layer.strides == (1, 1)
        if plain and (layer.padding == "same" or layer.kernel_size == (1, 1)):
            layer.convolution_op = convolved
