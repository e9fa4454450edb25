"""Times photo search over a million vectors, blended from real photos', beside FAISS' exact search."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import homes
from benchmarks.generated import blends
from benchmarks.table import GOAL, Row
from megusta_embeddings.cache import embed_photos
from megusta_embeddings.files import photo_files
from megusta_embeddings.index import PhotoIndex
from megusta_recommender.core.arrays import unit
from megusta_recommender.registry.home import Home

VECTORS = 1_000_000
QUERIES, TIMED_EXACTLY = 200, 10
NEAREST = 10
SHARES = (1, 0.1, 0.01)  # of the photos, that a filter lets through


def run(data: Path) -> list[Row]:
    if not (folder := homes.most_photographed(data)):
        return []
    home = Home(homes.trained(folder))
    real = embed_photos(photo_files(folder / "photos"), home.current().encoder, home.vector_cache).vectors
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # it gives its memory back
        return fresh.submit(measure, np.random.default_rng(0).permutation(real)).result()


def measure(real: NDArray[Any], count: int = VECTORS) -> list[Row]:
    """Measures speed and recall under each filter. The queries are real photos that are in no blend."""
    import faiss

    queries = unit(real[:QUERIES].astype(np.float32))
    vectors = np.concatenate(list(blends(real[QUERIES:], count)))
    index, exact = PhotoIndex.build(vectors), faiss.IndexFlatIP(vectors.shape[1])
    exact.codes.resize(count * exact.code_size)  # at once, as growing would double its 8 GB
    exact.codes.resize(0)
    for part in np.array_split(vectors, 100):
        exact.add(unit(part.astype(np.float32)))
    del vectors
    rows, whole = [], 0.0
    for share in SHARES:
        allowed = None if share == 1 else np.random.default_rng(1).random(count) < share
        ours, theirs, recall = compare(index, exact, queries, allowed)
        whole = whole or theirs
        work = f"{count:,} photos" + (f", {share:.0%} allowed" if share < 1 else "")
        rows.append(Row(work, ours, "FAISS exact search of all", whole, "searches/s", at_least=20))
        if share < 1:
            rows.append(Row(work, ours, "exact search with that filter", theirs, "searches/s"))
        rows.append(Row(work, recall, GOAL, 0.95, "recall@10", at_least=1))
    return rows


def compare(index: PhotoIndex, exact: Any, queries: NDArray[Any], allowed: Any) -> tuple[float, float, float]:
    """Returns our rate and the exact one, each on one core, and our recall."""
    import faiss

    def rate(search: Callable[[NDArray[Any]], object], some: NDArray[Any]) -> float:
        times = []
        for query in some:
            start = time.perf_counter()
            search(query[None])
            times.append(time.perf_counter() - start)
        return 1 / statistics.mean(times)

    selector = None if allowed is None else faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))
    settings = faiss.SearchParameters(sel=selector)
    true = exact.search(queries, NEAREST, params=settings)[1]
    found = index.search(queries, NEAREST, allowed)[0]
    recall = np.mean(
        [np.isin(relevant, retrieved).mean() for relevant, retrieved in zip(true, found, strict=True)]
    )
    theirs = rate(lambda query: exact.search(query, NEAREST, params=settings), queries[:TIMED_EXACTLY])
    return rate(lambda query: index.search(query, NEAREST, allowed), queries), theirs, float(recall)
