"""Keras, imported quietly, and the device that it runs on."""

import logging
import os

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN's kernels round differently from run to run, and are slower on layers as narrow as ours.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras

# It warns of retracing, where each trace is of a new model.
logging.getLogger("tensorflow").setLevel(logging.ERROR)

__all__ = ["device", "keras", "seed_everything"]


def device() -> str:
    """Where Keras will train: it takes the first GPU that it sees."""
    name: str = keras.distribution.list_devices()[0]
    return name.upper() if not name.startswith("cpu") else "the CPU"


def seed_everything(seed: int) -> None:
    keras.utils.set_random_seed(seed)
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.config.experimental.enable_op_determinism()
