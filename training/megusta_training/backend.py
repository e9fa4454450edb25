"""Imports Keras on TensorFlow, or else on PyTorch, and describes the devices that it runs on."""

import ctypes
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

from megusta_common.errors import FULL_INSTALL, MegustaError


def _choose_backend() -> str:
    installed = [name for name in ("tensorflow", "torch") if find_spec(name)]
    if not installed:
        raise MegustaError(f"This needs TensorFlow or PyTorch, and neither is installed. {FULL_INSTALL}")
    if (chosen := os.environ.get("KERAS_BACKEND") or installed[0]) not in installed:
        raise MegustaError(f"KERAS_BACKEND is {chosen}, but here it can only be {' or '.join(installed)}.")
    return chosen


BACKEND = os.environ["KERAS_BACKEND"] = _choose_backend()
# TensorFlow would take all of a GPU's memory at once, and leave FAISS none.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN's kernels round differently from run to run, are slower on layers as narrow as ours, and with AVX2
# take 300 times as long to convolve a batch of one.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

if platform.libc_ver()[0] == "glibc":
    # Each step frees megabytes. Given back to the system, they cost a third of the time in page faults.
    M_TOP_PAD, M_MMAP_THRESHOLD = -2, -3
    ctypes.CDLL(None).mallopt(M_TOP_PAD, 2**26)
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)

import keras  # noqa: E402 (it reads those variables)

# It warns of retracing, where each trace is of a new model.
logging.getLogger("tensorflow").setLevel(logging.ERROR)

__all__ = [
    "BACKEND",
    "device_name",
    "device_scope",
    "devices",
    "keras",
    "mixed_precision",
    "on_gpu",
    "round_to_devices",
    "seed_everything",
    "steps_per_execution",
    "to_numpy",
]


def to_numpy(tensor: Any) -> NDArray[Any]:
    """Copies a tensor to an array. NumPy itself cannot read one that PyTorch keeps on a GPU or tracks."""
    array: NDArray[Any] = keras.ops.convert_to_numpy(tensor)
    return array


def devices() -> list[str]:
    """Returns the GPUs that Keras uses, or else its CPU devices, of which there is normally one."""
    if BACKEND == "torch":  # on which Keras uses one device
        return ["gpu:0" if keras.ops.zeros(()).is_cuda else "cpu:0"]
    return list(keras.distribution.list_devices())


def on_gpu() -> bool:
    return devices()[0].startswith("gpu")


def device_name() -> str:
    """Names the devices in words, for logs and a version's facts."""
    return " and ".join(devices()).upper() if on_gpu() else "the CPU"


def device_scope() -> AbstractContextManager[Any]:
    """A model that is built and compiled in this scope splits each batch among `devices()`."""
    return _mirrored_strategy().scope() if len(devices()) > 1 else nullcontext()


def steps_per_execution(wanted: int) -> int:
    """Returns how many steps `fit` may take in one call. It fails on several in PyTorch, or when mirrored."""
    return wanted if BACKEND == "tensorflow" and len(devices()) == 1 else 1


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
    """Seeds Python, NumPy and Keras, and makes the backend's operations deterministic."""
    keras.utils.set_random_seed(seed)
    if BACKEND == "tensorflow":
        import tensorflow as tf

        tf.config.experimental.enable_op_determinism()
    elif on_gpu():  # on a CPU, PyTorch's are already
        import torch

        torch.use_deterministic_algorithms(True, warn_only=True)
