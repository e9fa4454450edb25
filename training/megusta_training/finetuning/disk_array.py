"""Keeps pictures and activations on disk, so that memory does not grow with the number of photos."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from megusta_common.progress import log, track
from megusta_embeddings.cache import THREADS
from megusta_embeddings.decoding import PhotoError, decode_square, read_photo
from megusta_recommender.core.arrays import Mask
from megusta_training.encoders import MARGIN

Picture = NDArray[np.uint8]  # [side, side, 3]


class DiskArray:
    """Appends rows of one shape to a temporary file with no name, so not even a kill leaves any behind."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, folder: Path | None) -> None:
        self._row = np.dtype((dtype, tuple(shape)))
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._file.tell() // self._row.itemsize

    def extend(self, rows: NDArray[Any]) -> None:
        self._file.write(rows.astype(self._row.base).tobytes())
        self._file.flush()

    def __getitem__(self, rows: Iterable[int]) -> NDArray[Any]:
        size, file = self._row.itemsize, self._file.fileno()
        return np.frombuffer(b"".join(os.pread(file, size, int(row) * size) for row in rows), self._row)


def read_pictures(
    paths: Sequence[Path | bytes], side: int, folder: Path | None, margin: float = MARGIN
) -> tuple[DiskArray, Mask]:
    """Decodes photos as an encoder sees them, [side, side, 3], and also returns which were readable."""

    def picture(path: Path | bytes) -> Picture | None:
        try:
            return decode_square(read_photo(path) if isinstance(path, Path) else path, side, margin)
        except PhotoError as error:
            log.warning("Skipped %s: %s", path if isinstance(path, Path) else "a photo", error)
            return None

    pictures, readable = DiskArray((side, side, 3), np.uint8, folder), np.zeros(len(paths), bool)
    with ThreadPoolExecutor(THREADS) as pool:
        for start in track(range(0, len(paths), 64), "Reading photos"):
            for row, each in enumerate(pool.map(picture, paths[start : start + 64]), start):
                if each is not None:
                    pictures.extend(each)
                    readable[row] = True
    return pictures, readable
