"""Runs FAISS on a GPU, where `faiss-gpu` is installed and sees one. What it cannot do is left to the CPU."""

import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_common.progress import log

MOST_RESULTS = 2048  # FAISS's limit on a GPU, of rows and of lists for one query


def copy_to_gpu(index: Any) -> Any | None:
    """Returns a copy of the index on the first GPU, or None if there is none with room for it."""
    import faiss

    if not faiss.get_num_gpus():
        return None
    try:
        return faiss.index_cpu_to_all_gpus(index, ngpu=1)
    except RuntimeError as error:
        log.warning("FAISS stays on the CPU: %s", error)
        return None


class GpuSearch:
    """Searches a GPU's copy of an index. The first search makes the copy, which is after a worker's fork."""

    def __init__(self, index: Any) -> None:
        self._copy_once = cache(lambda: copy_to_gpu(index))
        self._lock = threading.Lock()  # a GPU's index serves one thread at a time

    def search(
        self, queries: NDArray[np.float32], count: int, probes: int, allowed: NDArray[np.bool_] | None
    ) -> tuple[list[NDArray[np.int64]], list[NDArray[np.float32]]] | None:
        """Returns None unless every query gets `count` rows. It filters afterwards, as a GPU may not."""
        with self._lock:
            if max(count, probes) > MOST_RESULTS or (index := self._copy_once()) is None:
                return None
            index.nprobe = probes
            cosines, rows = index.search(queries, count if allowed is None else MOST_RESULTS)
        kept = (rows >= 0) if allowed is None else (rows >= 0) & allowed[rows]
        if kept.sum(axis=1).min(initial=count) < count:
            return None
        first = np.argsort(~kept, axis=1, kind="stable")[:, :count]
        return list(np.take_along_axis(rows, first, 1)), list(np.take_along_axis(cosines, first, 1))
