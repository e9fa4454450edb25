"""Nearest vectors by cosine, in FAISS, which is imported on first use."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.gpu import GpuSearch, on_gpu

# Scanning this many numbers takes a few milliseconds: 9,765 photo vectors, or 312,500 that are 64 wide.
EXACT_UP_TO = 20_000_000
TUNED_RECALL = 0.98
CHUNK = 8192


class PhotoIndex:
    """Immutable, so threads may share one.

    A small index is scanned whole. A large one is an inverted file of half-precision vectors, which
    probes as many of its lists as it took, when it was built, to find the true ten nearest.
    """

    def __init__(self, index: Any) -> None:
        self._index, self._gpu = index, GpuSearch(index)

    def __len__(self) -> int:
        return int(self._index.ntotal)

    @classmethod
    def build(
        cls, vectors: NDArray[Any], exact_up_to: int = EXACT_UP_TO, order: NDArray[Any] | None = None
    ) -> "PhotoIndex":
        """Of `vectors`, or of `vectors[order]` without making that copy."""
        import faiss

        exact = vectors.size <= exact_up_to
        index = faiss.IndexFlatIP(vectors.shape[1]) if exact else _empty_inverted_file(vectors)
        for chunk in _unit_chunks(vectors, np.arange(len(vectors)) if order is None else order):
            index.add(chunk)
        if not exact:
            index.nprobe = _probes_needed(index, vectors)
        return cls(index)

    def save(self, path: Path) -> None:
        import faiss

        faiss.write_index(self._index, str(path))

    @classmethod
    def load(cls, path: Path) -> "PhotoIndex":
        """Memory-mapped, so that workers share one copy."""
        import faiss

        try:
            return cls(faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY))
        except RuntimeError as error:
            raise MegustaError(f"The index {path} is missing or damaged.") from error

    def search(
        self, vectors: NDArray[Any], count: int, allowed: NDArray[np.bool_] | None = None
    ) -> tuple[list[NDArray[np.int64]], list[NDArray[np.float32]]]:
        """For each of `vectors`, the nearest rows and their cosines, best first.

        If `count` rows are `allowed`, `count` come back.
        """
        import faiss

        queries = _unit(vectors)
        if allowed is not None and len(allowed) != len(self):
            raise ValueError(f"`allowed` has {len(allowed)} rows, and the index {len(self)}")
        eligible = len(self) if allowed is None else int(np.count_nonzero(allowed))
        count = min(count, eligible)
        if count < 1:
            return list(np.empty((len(queries), 0), np.int64)), list(np.empty((len(queries), 0), np.float32))
        large = isinstance(self._index, faiss.IndexIVF)
        if large and (found := self._gpu.search(queries, count, self._probes(count, eligible), allowed)):
            return found
        selector = (
            None if allowed is None else faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))
        )

        # OpenMP keeps this setting for each thread, so it is made here, and put back for whoever trains.
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        try:
            if large:
                cosines, rows = self._probe(queries, count, selector, eligible)
            else:
                cosines, rows = self._index.search(
                    queries, count, params=faiss.SearchParameters(sel=selector)
                )
        finally:
            faiss.omp_set_num_threads(threads)
        return list(rows), list(cosines)

    def _probes(self, count: int, eligible: int) -> int:
        """More lists for a long answer or a narrow filter."""
        lists: int = self._index.nlist
        share = max(self._index.nprobe / lists * len(self), 10 * count) / eligible
        return min(lists, math.ceil(share * lists))

    def _probe(self, queries: NDArray[np.float32], count: int, selector: Any, eligible: int) -> Any:
        """Probes all the lists if the answer is short."""
        import faiss

        for probes in (self._probes(count, eligible), self._index.nlist):
            settings = faiss.SearchParametersIVF(sel=selector, nprobe=probes)
            cosines, rows = self._index.search(queries, count, params=settings)
            if (rows >= 0).all():
                break
        return cosines, rows


def _unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    import faiss

    copy = np.array(vectors, np.float32, order="C")
    if not np.isfinite(copy).all():
        raise MegustaError("A vector holds NaN or infinity.")
    faiss.normalize_L2(copy)
    return copy


def _unit_chunks(vectors: NDArray[Any], order: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    return (_unit(vectors[order[start : start + CHUNK]]) for start in range(0, len(vectors), CHUNK))


def _sample(vectors: NDArray[Any], count: int, seed: int) -> NDArray[np.float32]:
    return _unit(vectors[np.random.default_rng(seed).permutation(len(vectors))[:count]])


def _empty_inverted_file(vectors: NDArray[Any]) -> Any:
    import faiss

    lists = math.isqrt(len(vectors))
    index = faiss.index_factory(vectors.shape[1], f"IVF{lists},SQfp16", faiss.METRIC_INNER_PRODUCT)
    index.by_residual = False
    index.cp.min_points_per_centroid = 1
    if assigner := on_gpu(faiss.IndexFlatIP(vectors.shape[1])):
        index.clustering_index = assigner  # k-means is most of the work
    index.train(_sample(vectors, 50 * lists, seed=0))
    index.clustering_index = None
    return index


def _probes_needed(index: Any, vectors: NDArray[Any]) -> int:
    """The fewest lists that hold `TUNED_RECALL` of the true ten nearest, for a sample of the vectors."""
    import faiss

    queries = _sample(vectors, 300, seed=1)
    nearest = faiss.ResultHeap(len(queries), 11, keep_max=True)
    for number, chunk in enumerate(_unit_chunks(vectors, np.arange(len(vectors)))):
        cosines, rows = faiss.knn(queries, chunk, 11, faiss.METRIC_INNER_PRODUCT)
        nearest.add_result(cosines, rows + number * CHUNK)
    nearest.finalize()
    neighbours = nearest.I[:, 1:]  # the first is the query itself
    homes = index.quantizer.assign(_unit(vectors[neighbours.ravel()]), 1).reshape(neighbours.shape)
    probe_order = index.quantizer.assign(queries, index.nlist)
    reached_at = np.take_along_axis(probe_order.argsort(axis=1), homes, axis=1)
    return int(np.quantile(reached_at, TUNED_RECALL, method="higher")) + 1
