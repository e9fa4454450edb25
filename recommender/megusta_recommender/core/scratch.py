"""Lends kernels arrays as long as the catalogue, which would take longer to clear than to use."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")


class Scratch:
    """Keeps as many arrays of zeros as have been in use at once."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._dtype = dtype
        self._idle: list[NDArray[Any]] = []

    def call(self, kernel: Callable[..., Result], size: int, *arguments: Any) -> Result:
        """Calls a kernel with at least `size` zeros as its first argument. It must leave them zeros."""
        try:
            zeros = self._idle.pop()
        except IndexError:
            zeros = np.zeros(0, self._dtype)
        if len(zeros) < size:
            zeros = np.zeros(size + size // 8, self._dtype)
        result = kernel(zeros, *arguments)
        self._idle.append(zeros)  # not after a failure, which may have left it written to
        return result


FLOATS, SLOTS = Scratch(np.float32), Scratch(np.uint32)
