"""Building a large index, and measuring on its own vectors how far a search must look."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import MegustaError
from megusta_embeddings.gpu import on_gpu

TUNED_RECALL = 0.99  # of each of a search's two stages
NARROW = 256  # how many numbers stand for a wider vector in the inverted file
NEAREST = 10
MOST_COMPARED = 1024  # in full, for one search of the nearest
CHUNK = 8192


def at_length_one(vectors: NDArray[Any]) -> NDArray[np.float32]:
    import faiss

    copy = np.array(vectors, np.float32, order="C")
    if not np.isfinite(copy).all():
        raise MegustaError("A vector holds NaN or infinity.")
    faiss.normalize_L2(copy)
    return copy


def unit_chunks(vectors: NDArray[Any], order: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    return (at_length_one(vectors[order[start : start + CHUNK]]) for start in range(0, len(vectors), CHUNK))


def _sample(vectors: NDArray[Any], count: int, seed: int) -> NDArray[np.float32]:
    return at_length_one(vectors[np.random.default_rng(seed).permutation(len(vectors))[:count]])


def empty_index(vectors: NDArray[Any]) -> Any:
    """An inverted file. Of wide vectors it holds the main components in a byte each, beside the whole."""
    import faiss

    lists, width = math.isqrt(len(vectors)), vectors.shape[1]
    sample, wide = _sample(vectors, 50 * lists, seed=0), width > NARROW
    kind = f"IVF{lists},{'SQ8' if wide else 'SQfp16'}"
    inverted = faiss.index_factory(min(width, NARROW), kind, faiss.METRIC_INNER_PRODUCT)
    inverted.by_residual = False
    inverted.cp.min_points_per_centroid = 1
    index = inverted
    if wide:
        # Not centred, as FAISS's own PCA is, so that products keep their meaning.
        axes = np.linalg.eigh(sample.T @ sample)[1][:, -NARROW:]
        narrowing = faiss.LinearTransform(width, NARROW, False)
        faiss.copy_array_to_vector(axes.T.ravel(), narrowing.A)
        narrowing.is_trained = True
        whole = faiss.IndexScalarQuantizer(width, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        for size in len(vectors) * whole.code_size, 0:  # room at once, as growing would need it twice over
            whole.codes.resize(size)
        index = faiss.IndexRefine(faiss.IndexPreTransform(narrowing, inverted), whole)
    if assigner := on_gpu(faiss.IndexFlatIP(inverted.d)):
        inverted.clustering_index = assigner  # k-means is most of the work
    index.train(sample)
    inverted.clustering_index = None
    return index


def inverted_file(index: Any) -> Any:
    """None in an exact index."""
    import faiss

    if isinstance(index, faiss.IndexRefine):
        return faiss.downcast_index(faiss.downcast_index(index.base_index).index)
    return index if isinstance(index, faiss.IndexIVF) else None


def narrowed(index: Any, queries: NDArray[np.float32]) -> NDArray[np.float32]:
    """As the index's inverted file takes them."""
    import faiss

    if not isinstance(index, faiss.IndexRefine):
        return queries
    return np.asarray(faiss.downcast_index(index.base_index).chain.at(0).apply(queries))


def tune(index: Any, vectors: NDArray[Any]) -> None:
    """Sets the fewest lists, and rows to compare in full, that hold the true nearest of a sample."""
    import faiss

    inverted, queries = inverted_file(index), _sample(vectors, 300, seed=1)
    nearest = faiss.ResultHeap(len(queries), NEAREST + 1, keep_max=True)
    for number, chunk in enumerate(unit_chunks(vectors, np.arange(len(vectors)))):
        cosines, rows = faiss.knn(queries, chunk, NEAREST + 1, faiss.METRIC_INNER_PRODUCT)
        nearest.add_result(cosines, rows + number * CHUNK)
    nearest.finalize()
    neighbours, queries = nearest.I[:, 1:], narrowed(index, queries)  # the first is the query itself
    homes = inverted.quantizer.assign(narrowed(index, at_length_one(vectors[neighbours.ravel()])), 1)
    probe_order = inverted.quantizer.assign(queries, inverted.nlist)
    reached_at = np.take_along_axis(probe_order.argsort(axis=1), homes.reshape(neighbours.shape), axis=1)
    inverted.nprobe = _enough(reached_at)
    if isinstance(index, faiss.IndexRefine):
        found = inverted.search(queries, MOST_COMPARED)[1][:, None] == neighbours[..., None]
        ranks = np.where(found.any(axis=2), found.argmax(axis=2), MOST_COMPARED)
        index.k_factor = math.ceil(_enough(ranks[reached_at < inverted.nprobe]) / NEAREST)


def _enough(positions: NDArray[Any]) -> int:
    return int(np.quantile(positions, TUNED_RECALL, method="higher")) + 1
