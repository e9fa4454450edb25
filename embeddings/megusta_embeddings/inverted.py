"""Builds a large index as an inverted file, and tunes on its own vectors how many lists a search probes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import MegustaError
from megusta_embeddings.gpu import copy_to_gpu

TUNED_RECALL = 0.99  # of each of a search's two stages
PROJECTED_WIDTH = 256  # how many numbers stand for a wider vector in the inverted file
NEAREST = 10
# A new photo is further from its nearest than an indexed one, which has others of the same dish or room.
NEIGHBOURS_OF_A_PHOTO = 100
MOST_RERANKED = 1024  # in full, for one search of the nearest
CHUNK = 8192


def normalise(vectors: NDArray[Any]) -> NDArray[np.float32]:
    """Returns a copy of the vectors, each scaled to length 1."""
    import faiss

    copy = np.array(vectors, np.float32, order="C")
    if not np.isfinite(copy).all():
        raise MegustaError("A vector holds NaN or infinity.")
    faiss.normalize_L2(copy)
    return copy


def unit_chunks(vectors: NDArray[Any], order: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    """Yields `vectors[order]`, normalised, a chunk at a time."""
    return (normalise(vectors[order[start : start + CHUNK]]) for start in range(0, len(vectors), CHUNK))


def _sample(vectors: NDArray[Any], count: int, seed: int) -> NDArray[np.float32]:
    return normalise(vectors[np.random.default_rng(seed).permutation(len(vectors))[:count]])


def empty_index(vectors: NDArray[Any]) -> Any:
    """Returns a trained inverted file with no rows yet.

    Of wide vectors it holds the principal components in a byte each, and the full vectors for reranking.
    """
    import faiss

    lists, width = math.isqrt(len(vectors)), vectors.shape[1]
    sample, wide = _sample(vectors, 50 * lists, seed=0), width > PROJECTED_WIDTH
    kind = f"IVF{lists},{'SQ8' if wide else 'SQfp16'}"
    inverted = faiss.index_factory(min(width, PROJECTED_WIDTH), kind, faiss.METRIC_INNER_PRODUCT)
    inverted.by_residual = False
    inverted.cp.min_points_per_centroid = 1
    index = inverted
    if wide:
        # Not centred, as FAISS's own PCA is, so that products keep their meaning.
        axes = np.linalg.eigh(sample.T @ sample)[1][:, -PROJECTED_WIDTH:]
        projection = faiss.LinearTransform(width, PROJECTED_WIDTH, False)
        faiss.copy_array_to_vector(axes.T.ravel(), projection.A)
        projection.is_trained = True
        full = faiss.IndexScalarQuantizer(width, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        for size in len(vectors) * full.code_size, 0:  # room at once, as growing would need it twice over
            full.codes.resize(size)
        index = faiss.IndexRefine(faiss.IndexPreTransform(projection, inverted), full)
    if assigner := copy_to_gpu(faiss.IndexFlatIP(inverted.d)):
        inverted.clustering_index = assigner  # k-means is most of the work
    index.train(sample)
    inverted.clustering_index = None
    return index


def inverted_file(index: Any) -> Any:
    """Returns the inverted file within an index, or None for an exact index."""
    import faiss

    if isinstance(index, faiss.IndexRefine):
        return faiss.downcast_index(faiss.downcast_index(index.base_index).index)
    return index if isinstance(index, faiss.IndexIVF) else None


def project(index: Any, queries: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns the queries in the space of the index's inverted file."""
    import faiss

    if not isinstance(index, faiss.IndexRefine):
        return queries
    return np.asarray(faiss.downcast_index(index.base_index).chain.at(0).apply(queries))


def tune(index: Any, vectors: NDArray[Any]) -> None:
    """Sets the fewest lists, and rows to compare in full, that hold the true nearest of a sample."""
    import faiss

    inverted, queries = inverted_file(index), _sample(vectors, 300, seed=1)
    count = NEIGHBOURS_OF_A_PHOTO if isinstance(index, faiss.IndexRefine) else NEAREST
    nearest = faiss.ResultHeap(len(queries), count + 1, keep_max=True)
    for number, chunk in enumerate(unit_chunks(vectors, np.arange(len(vectors)))):
        cosines, rows = faiss.knn(queries, chunk, count + 1, faiss.METRIC_INNER_PRODUCT)
        nearest.add_result(cosines, rows + number * CHUNK)
    nearest.finalize()
    neighbours, queries = nearest.I[:, 1:], project(index, queries)  # the first is the query itself
    lists = inverted.quantizer.assign(project(index, normalise(vectors[neighbours.ravel()])), 1)
    probe_order = inverted.quantizer.assign(queries, inverted.nlist)
    reached_at = np.take_along_axis(probe_order.argsort(axis=1), lists.reshape(neighbours.shape), axis=1)
    inverted.nprobe = _depth_for_recall(reached_at)
    if isinstance(index, faiss.IndexRefine):
        neighbours, reached_at = neighbours[:, :NEAREST], reached_at[:, :NEAREST]
        is_match = inverted.search(queries, MOST_RERANKED)[1][:, None] == neighbours[..., None]
        ranks = np.where(is_match.any(axis=2), is_match.argmax(axis=2), MOST_RERANKED)
        index.k_factor = math.ceil(_depth_for_recall(ranks[reached_at < inverted.nprobe]) / NEAREST)


def _depth_for_recall(positions: NDArray[Any]) -> int:
    return int(np.quantile(positions, TUNED_RECALL, method="higher")) + 1
