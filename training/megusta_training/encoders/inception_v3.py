"""Builds InceptionV3 (Szegedy et al., 2016) with torchvision's ImageNet weights and layer names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import load_file

from megusta_training.backend import keras

layers = keras.layers

SHAPE = (299, 299, 3)
SAME_GRID, HALVING = {"padding": "same"}, {"strides": 2}


@dataclass(frozen=True)
class Builder:
    """Adds layers with their weights. Those give each convolution its size, so a block is only wiring."""

    weights: Mapping[str, NDArray[Any]]
    prefix: str = ""

    def conv_bn_relu(self, tensor: Any, name: str, **options: Any) -> Any:
        name = self.prefix + name
        kernel = self.weights[f"{name}.conv.weight"].transpose(2, 3, 1, 0)
        label = name.replace(".", "_")
        convolution = layers.Conv2D(
            kernel.shape[3], kernel.shape[:2], use_bias=False, name=f"{label}_conv", **options
        )
        normalisation = layers.BatchNormalization(epsilon=1e-3, name=f"{label}_bn")
        tensor = normalisation(convolution(tensor))
        convolution.set_weights([kernel])
        statistics = ("weight", "bias", "running_mean", "running_var")
        normalisation.set_weights([self.weights[f"{name}.bn.{each}"] for each in statistics])
        return layers.ReLU(name=label)(tensor)

    def branch(self, tensor: Any, name: str, length: int = 0, halving: bool = False) -> Any:
        """Adds one convolution, or a chain of `length` numbered ones."""
        *first, last = [f"branch{name}_{step + 1}" for step in range(length)] or [f"branch{name}"]
        for step in first:
            tensor = self.conv_bn_relu(tensor, step, **SAME_GRID)
        return self.conv_bn_relu(tensor, last, **(HALVING if halving else SAME_GRID))

    def pool(self, tensor: Any) -> Any:
        # PyTorch counts the padding in the average, and Keras' own padding would not.
        return self.branch(layers.AveragePooling2D(3, 1)(layers.ZeroPadding2D(1)(tensor)), "_pool")

    def fork(self, tensor: Any, name: str) -> list[Any]:
        return [self.branch(tensor, name + side) for side in "ab"]


def block_a(build: Builder, x: Any) -> list[Any]:
    return [build.branch(x, "1x1"), build.branch(x, "5x5", 2), build.branch(x, "3x3dbl", 3), build.pool(x)]


def block_b(build: Builder, x: Any) -> list[Any]:
    return [build.branch(x, "3x3", 0, True), build.branch(x, "3x3dbl", 3, True), layers.MaxPooling2D(3, 2)(x)]


def block_c(build: Builder, x: Any) -> list[Any]:
    return [build.branch(x, "1x1"), build.branch(x, "7x7", 3), build.branch(x, "7x7dbl", 5), build.pool(x)]


def block_d(build: Builder, x: Any) -> list[Any]:
    return [build.branch(x, "3x3", 2, True), build.branch(x, "7x7x3", 4, True), layers.MaxPooling2D(3, 2)(x)]


def block_e(build: Builder, x: Any) -> list[Any]:
    single = build.fork(build.branch(x, "3x3", 1), "3x3_2")
    double = build.fork(build.branch(x, "3x3dbl", 2), "3x3dbl_3")
    return [build.branch(x, "1x1"), *single, *double, build.pool(x)]


BLOCKS = {
    **dict.fromkeys(("Mixed_5b", "Mixed_5c", "Mixed_5d"), block_a),
    "Mixed_6a": block_b,
    **dict.fromkeys(("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"), block_c),
    "Mixed_7a": block_d,
    **dict.fromkeys(("Mixed_7b", "Mixed_7c"), block_e),
}


def network(folder: Path) -> Any:
    """Returns the model from RGB pictures, [batch, 299, 299, 3] from 0 to 255, to vectors, [batch, 2048]."""
    weights = load_file(folder / "model.safetensors")
    stem = Builder(weights).conv_bn_relu
    pictures = keras.Input(SHAPE)
    x = stem(layers.Rescaling(2 / 255, -1.0)(pictures), "Conv2d_1a_3x3", **HALVING)
    x = layers.MaxPooling2D(3, 2)(stem(stem(x, "Conv2d_2a_3x3"), "Conv2d_2b_3x3", **SAME_GRID))
    x = layers.MaxPooling2D(3, 2)(stem(stem(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3"))
    for name, block in BLOCKS.items():
        x = layers.Concatenate(name=name)(block(Builder(weights, f"{name}."), x))
    return keras.Model(pictures, layers.GlobalAveragePooling2D()(x))
