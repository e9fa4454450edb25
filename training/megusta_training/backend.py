"""Keras, imported quietly, and the devices that it runs on."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN's kernels round differently from run to run, are slower on layers as narrow as ours, and with AVX2
# take 300 times as long to convolve a batch of one.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras

# It warns of retracing, where each trace is of a new model.
logging.getLogger("tensorflow").setLevel(logging.ERROR)

__all__ = [
    "device",
    "devices",
    "every_device",
    "keras",
    "mixed_precision",
    "on_gpu",
    "seed_everything",
    "shareable",
]


def devices() -> list[str]:
    """The GPUs that Keras sees, or else its CPU devices: one, unless it was told to see more."""
    return list(keras.distribution.list_devices())


def on_gpu() -> bool:
    return devices()[0].startswith("gpu")


def device() -> str:
    """In words."""
    return " and ".join(devices()).upper() if on_gpu() else "the CPU"


def every_device() -> AbstractContextManager[Any]:
    """A model that is built and compiled within this shares each batch out among `devices()`."""
    several = len(devices()) > 1 and keras.backend.backend() == "tensorflow"
    return _mirrored().scope() if several else nullcontext()


def shareable(count: int) -> int:
    """Rounded down so that each device gets as many: Keras fails on a batch that is shared unevenly."""
    return count - count % len(devices())


@cache
def _mirrored() -> Any:
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices())


@contextmanager
def mixed_precision(model: Any, wanted: bool) -> Iterator[None]:
    """Within this, `model` computes in float16, and its weights stay float32. On a CPU that is slower."""
    before = {layer: layer.dtype_policy for layer in model._flatten_layers()} if wanted else {}
    for layer in before:
        layer.dtype_policy = "mixed_float16"
    try:
        yield
    finally:
        for layer, policy in before.items():
            layer.dtype_policy = policy


def seed_everything(seed: int) -> None:
    keras.utils.set_random_seed(seed)
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.config.experimental.enable_op_determinism()
