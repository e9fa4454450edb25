"""Cuts a pretrained CNN into a frozen trunk, which runs once, and a trainable tail of its last blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from megusta_common.progress import track
from megusta_recommender.core.arrays import Floats, Rows
from megusta_training import encoders
from megusta_training.backend import BACKEND, keras, mixed_precision, on_gpu
from megusta_training.batches import Batches
from megusta_training.finetuning.disk_array import DiskArray, Picture
from megusta_training.finetuning.settings import GPU_BATCH

ops = keras.ops

BATCHES_AT_ONCE = 16  # whose activations are in memory together


@dataclass(frozen=True)
class Backbone:
    """Holds a CNN and its two parts. They share their layers, so training `tail` fine-tunes `network`."""

    name: str
    network: Any  # pictures to vectors
    trunk: Any  # pictures to activations
    tail: Any  # activations to vectors

    @classmethod
    def of(cls, name: str, blocks: int) -> Self:
        """Loads the pretrained encoder `name`, and cuts it before its last `blocks` blocks."""
        network = encoders.network(name)
        cut = network.get_layer(encoders.blocks(name)[-blocks - 1]).output
        trunk, tail = keras.Model(network.input, cut), keras.Model(cut, network.output)
        trunk.trainable = False
        freeze_batch_norm(tail)
        speed_up_gradients(tail)
        return cls(name, network, trunk, tail)

    @property
    def side(self) -> int:
        return int(self.network.input_shape[1])

    def activations(self, count: int, picture: Callable[[int], Picture], folder: Path | None) -> DiskArray:
        """Runs the trunk on `count` pictures, and stores its output in `folder`: 400 KB each for ResNet50."""

        def load(rows: Rows) -> Floats:
            return np.array([picture(row) for row in rows], np.float32)

        activations = DiskArray(self.trunk.output_shape[1:], np.float16, folder)
        chunk = BATCHES_AT_ONCE * _batch()
        with mixed_precision(self.trunk, on_gpu()):
            for start in track(range(0, count, chunk), "Running the frozen blocks"):
                rows = np.arange(start, min(start + chunk, count))
                activations.extend(Batches(rows, _batch(), load).predict(self.trunk))
        return activations

    def vectors(self, activations: DiskArray, rows: Rows) -> Floats:
        """Returns the embeddings, [rows, width], that the tail gives with its present weights."""
        return Batches(rows, _batch(), activations.__getitem__).predict(self.tail).astype(np.float32)


def _batch() -> int:
    return GPU_BATCH if on_gpu() else 8


def freeze_batch_norm(model: Any) -> None:
    """Fixes batch normalisation's means and variances, which a few photos would only upset."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False


def speed_up_gradients(model: Any) -> None:
    """Computes the gradient of each stride-1 convolution's input as a convolution by the flipped kernel.

    With TensorFlow on a CPU this takes a quarter off each step of fine-tuning ResNet50, and a fifth off each
    of `inspect`. Elsewhere the model is left as it is.
    """
    if BACKEND != "tensorflow" or on_gpu():
        return

    @ops.custom_gradient  # type: ignore[untyped-decorator]
    def input_gradient(inputs: Any, kernel: Any, outputs: Any) -> Any:
        def gradient(upstream: Any) -> Any:
            flipped = ops.transpose(ops.flip(kernel, (0, 1)), (0, 1, 3, 2))
            return ops.conv(upstream, flipped, padding="same"), None, None

        return ops.zeros_like(outputs), gradient

    def convolve(inputs: Any, kernel: Any) -> Any:
        kernel = ops.convert_to_tensor(kernel)
        outputs = ops.conv(ops.stop_gradient(inputs), kernel, padding="same")
        return outputs + input_gradient(inputs, kernel, outputs)

    for layer in model.layers:
        unit_stride = isinstance(layer, keras.layers.Conv2D) and layer.strides == (1, 1)
        if unit_stride and (layer.padding == "same" or layer.kernel_size == (1, 1)):
            layer.convolution_op = convolve
