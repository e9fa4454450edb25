"""FAISS on a GPU, where `faiss-gpu` is installed and sees one. What it cannot do is left to the CPU."""

import threading
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_common.progress import log

MOST_FOUND = 2048  # FAISS's limit on a GPU, of rows and of lists for one query


def on_gpu(index: Any) -> Any | None:
    """A copy of the index on the first GPU, if there is one with room for it."""
    import faiss

    if not faiss.get_num_gpus():
        return None
    try:
        return faiss.index_cpu_to_all_gpus(index, ngpu=1)
    except RuntimeError as error:
        log.warning("FAISS stays on the CPU: %s", error)
        return None


class GpuSearch:
    """The copy is made by the first search, and so after a worker's fork."""

    def __init__(self, index: Any) -> None:
        self._index, self._turn = index, threading.Lock()  # a GPU's index serves one thread at a time

    @cached_property
    def _copy(self) -> Any | None:
        return on_gpu(self._index)

    def search(
        self, queries: NDArray[np.float32], count: int, probes: int, allowed: NDArray[np.bool_] | None
    ) -> tuple[list[NDArray[np.int64]], list[NDArray[np.float32]]] | None:
        """None unless every query gets `count` rows. A GPU may ignore a filter, so it is applied after."""
        with self._turn:
            if max(count, probes) > MOST_FOUND or self._copy is None:
                return None
            self._copy.nprobe = probes
            cosines, rows = self._copy.search(queries, count if allowed is None else MOST_FOUND)
        kept = (rows >= 0) if allowed is None else (rows >= 0) & allowed[rows]
        if kept.sum(axis=1).min(initial=count) < count:
            return None
        first = np.argsort(~kept, axis=1, kind="stable")[:, :count]
        return list(np.take_along_axis(rows, first, 1)), list(np.take_along_axis(cosines, first, 1))
