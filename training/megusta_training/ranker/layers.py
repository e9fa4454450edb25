"""Defines the Keras layers with which a ranker's network reads its inputs."""

from typing import Any

from megusta_training.backend import keras
from megusta_training.ranker.linear import FeatureScaler

ops = keras.ops


class InputDropout(keras.layers.Layer):  # type: ignore[misc]
    """Zeroes a whole input for a share of the training lists: an id becomes unknown, and a photo blank."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate, self.seeds = rate, keras.random.SeedGenerator()

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training:
            return inputs
        shape = (ops.shape(inputs)[0], *[1] * (len(inputs.shape) - 1))
        return inputs * ops.cast(keras.random.uniform(shape, seed=self.seeds) >= self.rate, inputs.dtype)


class Standardise(keras.layers.Layer):  # type: ignore[misc]
    """Clips each signal column to its range in training, and scales it to a mean of 0 and a variance of 1."""

    def __init__(self, scaler: FeatureScaler) -> None:
        super().__init__()
        self.scaler = scaler

    def call(self, signals: Any) -> Any:
        clipped = ops.minimum(ops.maximum(signals, self.scaler.low), self.scaler.high)
        return ops.multiply(ops.subtract(clipped, self.scaler.mean), 1 / self.scaler.deviation)

    def compute_output_shape(self, shape: Any) -> Any:
        return shape


class Column(keras.layers.Layer):  # type: ignore[misc]
    """Takes one column of [rows, columns], as [rows, 1]."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def call(self, rows: Any) -> Any:
        return rows[:, self.index : self.index + 1]

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], 1
