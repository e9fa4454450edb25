"""Dataclasses of arrays on disk: one memory-mapped file an array, so that workers share the pages."""

from dataclasses import fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]


class Arrays:
    """Base of a dataclass whose every field is an array."""

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for field in fields(self):  # type: ignore[arg-type]
            np.save(folder / f"{field.name}.npy", np.asarray(getattr(self, field.name), order="C"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        # A plain view of the map: indexing an np.memmap costs several times as much.
        return cls(**{file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in folder.glob("*.npy")})


def groups(labels: NDArray[Any]) -> list[Rows]:
    """The positions of each label, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def unit(vectors: NDArray[Any]) -> Floats:
    """Each row at length 1; a row of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), np.float32)
