"""Changes some rows of a memory-mapped array, at the cost of the pages that they are on.

Each changed array is a private map of the same file, so kernels read it as any other, and the array that it
was made from stays as it is for the requests that still hold it.
"""

import ctypes
import math
import mmap
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Rows

_MAP_FIXED = 0x10  # on Linux and macOS alike. Python's `mmap` cannot say where a map goes.
_map_at = ctypes.CDLL(None, use_errno=True).mmap
_map_at.restype = ctypes.c_void_p
_map_at.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long


class _File:
    """Holds an array's file open, as an erasure may put another in its place."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)
        self.size = os.fstat(self.descriptor).st_size


class _Pages(mmap.mmap):
    """The memory of an array, which knows how to make it again."""

    file: _File
    offset: int  # of the first row
    written: Rows  # the rows that are not as in the file


def load(path: Path) -> NDArray[Any]:
    """Maps a file that `np.save` wrote, read-only, for `with_rows` to change."""
    saved, file = np.load(path, mmap_mode="r"), _File(path)
    pages = _Pages(file.descriptor, 0, access=mmap.ACCESS_READ)
    pages.file, pages.offset, pages.written = file, saved.offset, np.zeros(0, np.int64)
    return np.ndarray(saved.shape, saved.dtype, pages, saved.offset)


def differing(array: NDArray[Any], rows: Rows, values: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks the rows that are past the array's end, or do not hold their values."""
    differs = rows >= len(array)
    differs[~differs] = (array[rows[~differs]] != values[~differs]).any(axis=tuple(range(1, array.ndim)))
    return differs


def with_rows(array: NDArray[Any], rows: Rows, values: NDArray[Any]) -> NDArray[Any]:
    """Returns an array in which `rows`, old ones or the next new ones, hold `values`.

    An array that is not from `load` or from here is copied whole.
    """
    if not (differs := differing(array, rows, values)).any():
        return array
    rows, values, old = rows[differs], values[differs], array.base
    shape = (max(len(array), int(rows.max()) + 1), *array.shape[1:])
    if isinstance(old, _Pages):
        pages = _private_pages(old.file, old.offset + math.prod(shape) * array.itemsize)
        pages.file, pages.offset, pages.written = old.file, old.offset, np.union1d(old.written, rows)
        changed: NDArray[Any] = np.ndarray(shape, array.dtype, pages, old.offset)
        changed[old.written] = array[old.written]
    else:
        changed = np.zeros(shape, array.dtype)
        changed[: len(array)] = array
    changed[rows] = values
    return changed


def _private_pages(file: _File, size: int) -> _Pages:
    """Returns `size` bytes: the file's, which are shared until they are written to, and then zeros."""
    pages = _Pages(-1, max(size, file.size), flags=mmap.MAP_PRIVATE)
    start, access = np.frombuffer(pages, np.uint8).ctypes.data, mmap.PROT_READ | mmap.PROT_WRITE
    if _map_at(start, file.size, access, mmap.MAP_PRIVATE | _MAP_FIXED, file.descriptor, 0) != start:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return pages
