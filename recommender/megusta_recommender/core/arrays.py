"""Dataclasses of arrays on disk, and a few operations on arrays that many stages need."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]


class Arrays:
    """The base of a dataclass whose every field is an array.

    Each is saved as a file of its own and memory-mapped when loaded, so that workers share its pages.
    """

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for field in fields(self):  # type: ignore[arg-type]
            np.save(folder / f"{field.name}.npy", np.asarray(getattr(self, field.name), order="C"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        # A plain view of the map: indexing an np.memmap costs several times as much.
        return cls(**{file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in folder.glob("*.npy")})


def groups(labels: NDArray[Any]) -> list[Rows]:
    """Returns the positions of each label, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def unit(vectors: NDArray[Any]) -> Floats:
    """Scales each row to length 1. A row of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), np.float32)


def starts_of(lengths: Sequence[int] | NDArray[np.int64] | Mask) -> NDArray[np.int64]:
    """Returns where each of some runs begins when they are laid end to end, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=starts[1:])
    return starts


def take_runs(offsets: NDArray[np.int64], rows: Rows) -> tuple[NDArray[np.int64], Rows]:
    """Returns the offsets and the entries of some of the runs that `offsets` lays out."""
    starts = offsets[rows]
    taken = starts_of(lengths := offsets[rows + 1] - starts)
    return taken, np.repeat(starts - taken[:-1], lengths) + np.arange(taken[-1])


def padded(rows: Sequence[Sequence[int] | Rows]) -> NDArray[np.int32]:
    """Stacks lists of rows as one array, [lists, the longest], padded with -1."""
    stacked = np.full((len(rows), max(map(len, rows))), -1, np.int32)
    for number, own in enumerate(rows):
        stacked[number, : len(own)] = own
    return stacked
