"""Imports Keras without its start-up noise, and describes the devices that it runs on."""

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
    "device_name",
    "device_scope",
    "devices",
    "keras",
    "mixed_precision",
    "on_gpu",
    "round_to_devices",
    "seed_everything",
]


def devices() -> list[str]:
    """Returns the GPUs that Keras sees, or else its CPU devices, of which there is normally one."""
    return list(keras.distribution.list_devices())


def on_gpu() -> bool:
    return devices()[0].startswith("gpu")


def device_name() -> str:
    """Names the devices in words, for logs and a version's facts."""
    return " and ".join(devices()).upper() if on_gpu() else "the CPU"


def device_scope() -> AbstractContextManager[Any]:
    """A model that is built and compiled in this scope splits each batch among `devices()`."""
    several = len(devices()) > 1 and keras.backend.backend() == "tensorflow"
    return _mirrored_strategy().scope() if several else nullcontext()


def round_to_devices(count: int) -> int:
    """Rounds a count down to a multiple of the devices, as Keras fails on a batch that splits unevenly."""
    return count - count % len(devices())


@cache
def _mirrored_strategy() -> Any:
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices())


@contextmanager
def mixed_precision(model: Any, enabled: bool) -> Iterator[None]:
    """Makes `model` compute in float16 within the block, with its weights still in float32.

    On a CPU that is slower than float32.
    """
    policies = {layer: layer.dtype_policy for layer in model._flatten_layers()} if enabled else {}
    for layer in policies:
        layer.dtype_policy = "mixed_float16"
    try:
        yield
    finally:
        for layer, policy in policies.items():
            layer.dtype_policy = policy


def seed_everything(seed: int) -> None:
    """Seeds Python, NumPy and Keras, and makes TensorFlow's operations deterministic."""
    keras.utils.set_random_seed(seed)
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.config.experimental.enable_op_determinism()
