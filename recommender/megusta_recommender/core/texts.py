"""Lists of strings that cost a worker no memory of its own and no time to open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Mask, starts_of
from megusta_recommender.data.ids import normalised_id


@dataclass(frozen=True)
class Texts(Arrays):
    utf8: NDArray[np.uint8]
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Self:
        return cls(np.frombuffer(b"".join(texts), np.uint8), starts_of([len(text) for text in texts]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> str:
        return str(self.raw(row), "utf-8")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def take(self, kept: Mask) -> Self:
        return self.of([bytes(self.raw(row)) for row in np.flatnonzero(kept).tolist()])

    def raw(self, row: int) -> memoryview:
        utf8, starts = self._views
        return utf8[starts[row] : starts[row + 1]]

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview]:
        # One element at a time, a memoryview is several times quicker than an array.
        return self.utf8.data, self.starts.data


@dataclass(frozen=True)
class Ids(Texts):
    """Distinct texts with a hash table from each to its row. This is where ids become row numbers."""

    bucket_starts: NDArray[np.int64]
    bucket_rows: NDArray[np.int32]

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Self:
        plain, buckets = Texts.of(texts), len(texts) + 1
        bucket = np.array([crc32(text) % buckets for text in texts], np.int64)
        sizes = np.bincount(bucket, minlength=buckets)
        return cls(plain.utf8, plain.starts, starts_of(sizes), bucket.argsort(kind="stable").astype(np.int32))

    def row(self, text: str) -> int:
        """-1 for an id that is not here."""
        wanted = normalised_id(text).encode()
        starts, rows = self._buckets
        bucket = crc32(wanted) % (len(starts) - 1)
        for row in rows[starts[bucket] : starts[bucket + 1]]:
            if self.raw(row) == wanted:
                return row
        return -1

    @cached_property
    def _buckets(self) -> tuple[memoryview, memoryview]:
        return self.bucket_starts.data, self.bucket_rows.data
