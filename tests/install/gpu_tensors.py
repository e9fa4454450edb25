"""A pytest plugin. NumPy cannot read a tensor on a GPU, and with this it cannot on the CPU either."""

import sys

import torch

as_array = torch.Tensor.__array__


def only_through_keras(tensor, dtype=None, copy=None):
    if sys._getframe(1).f_globals["__name__"] != "keras.src.backend.torch.core":  # which moves it first
        raise TypeError("This would fail on a GPU. Use `to_numpy`, or Keras' own operations.")
    return as_array(tensor, dtype).copy()


torch.Tensor.__array__ = only_through_keras
