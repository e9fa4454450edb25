"""Finds the nearest vectors by cosine, in FAISS, which is imported on first use."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import MegustaError
from megusta_embeddings import inverted
from megusta_embeddings.gpu import GpuSearch
from megusta_embeddings.inverted import CHUNK

# Scanning this many numbers takes a few milliseconds: 9,765 photo vectors, or 312,500 that are 64 wide.
EXACT_UP_TO = 20_000_000
LEAST_EXTRA = 100  # rows compared in full beyond those asked for, as a query may be unlike any indexed
NARROW = 1 / 16  # of the rows. Looking so few up is quicker than going through every list for them.

Hits = tuple[list[NDArray[np.int64]], list[NDArray[np.float32]]]


@contextmanager
def _one_thread() -> Iterator[None]:
    """OpenMP keeps this setting for each thread, so it is made for a search, and put back for training."""
    import faiss

    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


class PhotoIndex:
    """A nearest-neighbour index of photo vectors. It is immutable, so threads may share one.

    A small index is scanned whole. A large one is an inverted file, which probes as many of its lists as it
    took, when it was built, to find the true ten nearest. Wide vectors' best are then compared in full.
    """

    def __init__(self, index: Any) -> None:
        self._index, self._inverted = index, inverted.inverted_file(index)
        self._gpu, self._mapping = GpuSearch(self._inverted), threading.Lock()

    def __len__(self) -> int:
        return int(self._index.ntotal)

    @classmethod
    def build(
        cls, vectors: NDArray[Any], exact_up_to: int = EXACT_UP_TO, order: NDArray[Any] | None = None
    ) -> "PhotoIndex":
        """Indexes `vectors`, or `vectors[order]` without making that copy."""
        import faiss

        exact = vectors.size <= exact_up_to
        index = faiss.IndexFlatIP(vectors.shape[1]) if exact else inverted.empty_index(vectors)
        for chunk in inverted.unit_chunks(vectors, np.arange(len(vectors)) if order is None else order):
            index.add(chunk)
        if not exact:
            inverted.tune(index, vectors)
        return cls(index)

    def take(self, kept: NDArray[np.bool_]) -> "PhotoIndex":
        """Returns an index of the rows marked, which is trained and tuned as this one is."""
        import faiss

        index = faiss.deserialize_index(faiss.serialize_index(self._index))  # a mapped one cannot be changed
        index.reset()
        for start in range(0, len(self), CHUNK):
            chunk = kept[start : start + CHUNK]
            index.add(self.vectors(start, len(chunk))[chunk])
        return PhotoIndex(index)

    def vectors(self, start: int, count: int) -> NDArray[np.float32]:
        """Returns `count` of the indexed vectors, each of length 1."""
        return np.asarray(self._full.reconstruct_n(start, count))

    def save(self, path: Path) -> None:
        import faiss

        faiss.write_index(self._index, str(path))

    @classmethod
    def load(cls, path: Path) -> "PhotoIndex":
        """Memory-maps a saved index, so that workers share one copy."""
        import faiss

        try:
            return cls(faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY))
        except RuntimeError as error:
            raise MegustaError(f"The index {path} is missing or damaged.") from error

    def search(self, vectors: NDArray[Any], count: int, allowed: NDArray[np.bool_] | None = None) -> Hits:
        """Returns, for each of `vectors`, the nearest rows and their cosines, best first.

        If `count` rows are `allowed`, `count` come back.
        """
        import faiss

        queries = inverted.normalise(vectors)
        if allowed is not None and len(allowed) != len(self):
            raise ValueError(f"`allowed` has {len(allowed)} rows, and the index {len(self)}")
        eligible = len(self) if allowed is None else int(np.count_nonzero(allowed))
        count = min(count, eligible)
        if count < 1:
            return list(np.empty((len(queries), 0), np.int64)), list(np.empty((len(queries), 0), np.float32))
        bitmap = None if allowed is None else np.packbits(allowed, bitorder="little")
        selector = None if bitmap is None else faiss.IDSelectorBitmap(bitmap)
        with _one_thread():
            if self._inverted is None:
                settings = faiss.SearchParameters(sel=selector)
                cosines, rows = self._index.search(queries, count, params=settings)
                return list(rows), list(cosines)
            if not isinstance(self._index, faiss.IndexRefine):
                return self._probe(queries, count, allowed, selector, eligible)
            wanted = min(max(int(count * self._index.k_factor), count + LEAST_EXTRA), eligible)
            projected = inverted.project(self._index, queries)
            candidates, _ = self._probe(projected, wanted, allowed, selector, eligible)
            return self._rerank(queries, candidates, count)

    def is_narrow(self, count: int, eligible: int) -> bool:
        """Returns whether `search_among` finds among so few rows what `search` does, and sooner."""
        if self._inverted is not self._index or not 0 < eligible < NARROW * len(self):
            return False
        return bool(self._probe_count(count, eligible) == self._inverted.nlist)

    def search_among(self, vectors: NDArray[Any], count: int, rows: NDArray[np.int64]) -> Hits:
        """Compares `vectors` with each of these rows of an index that `is_narrow` for them."""
        with self._mapping:
            if self._inverted.direct_map.no():
                self._inverted.make_direct_map()
        with _one_thread():
            return self._rerank(inverted.normalise(vectors), [rows] * len(vectors), count)

    @property
    def _full(self) -> Any:
        """The index that holds the vectors at their full width."""
        import faiss

        return self._index.refine_index if isinstance(self._index, faiss.IndexRefine) else self._index

    def _rerank(self, queries: NDArray[np.float32], candidates: list[NDArray[np.int64]], count: int) -> Hits:
        """Returns the best of each query's candidates, by their full vectors."""
        hits: Hits = [], []
        for query, rows in zip(queries, candidates, strict=True):
            chunks = np.array_split(rows, len(rows) // CHUNK + 1)
            vectors = map(self._full.reconstruct_batch, chunks)
            cosines = np.concatenate([np.einsum("rw,w", chunk, query) for chunk in vectors])
            best = np.argsort(-cosines, kind="stable")[:count]
            hits[0].append(rows[best])
            hits[1].append(cosines[best])
        return hits

    def _probe_count(self, count: int, eligible: int) -> int:
        """Returns how many lists to probe, which is more for a long answer or a narrow filter."""
        lists: int = self._inverted.nlist
        share = max(self._inverted.nprobe / lists * len(self), 10 * count) / eligible
        return min(lists, math.ceil(share * lists))

    def _probe(
        self, queries: NDArray[np.float32], count: int, allowed: Any, selector: Any, eligible: int
    ) -> Hits:
        """Searches the inverted file, and again in all its lists if too few rows are found."""
        import faiss

        if hits := self._gpu.search(queries, count, self._probe_count(count, eligible), allowed):
            return hits
        for probes in (self._probe_count(count, eligible), self._inverted.nlist):
            settings = faiss.SearchParametersIVF(sel=selector, nprobe=probes)
            cosines, rows = self._inverted.search(queries, count, params=settings)
            if (rows >= 0).all():
                break
        return list(rows), list(cosines)
