"""Holds the vectors that one encoder gave for some of an index's texts."""

import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.index import PhotoIndex
from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.texts import Texts

ROWS, INDEX = "rows.npy", "index.faiss"


@dataclass(frozen=True)
class TextVectors:
    rows: NDArray[np.int32]  # of the texts, one for each vector
    index: Callable[[], PhotoIndex]  # a function, so that FAISS loads only for a search

    @classmethod
    def of(cls, texts: Texts, vectors: Mapping[str, Floats]) -> Self:
        """Takes those of `texts` that have a vector."""
        rows = [row for row, text in enumerate(texts) if text in vectors]
        index = cache(lambda: PhotoIndex.build(np.array([vectors[texts[row]] for row in rows])))
        return cls(np.array(rows, np.int32), index)

    def by_text(self, texts: Texts) -> dict[str, Floats]:
        vectors = self.index().vectors(0, len(self.rows))
        return dict(zip(map(texts.__getitem__, self.rows.tolist()), vectors, strict=True))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        np.save(folder / ROWS, self.rows)
        self.index().save(folder / INDEX)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Opens both files at once, so that they fit together even if the folder is rewritten."""
        descriptor = os.open(folder / INDEX, os.O_RDONLY)
        index = cache(lambda: PhotoIndex.load(Path(f"/dev/fd/{descriptor}")))
        weakref.finalize(index, os.close, descriptor)
        return cls(np.asarray(np.load(folder / ROWS, mmap_mode="r")), index)
