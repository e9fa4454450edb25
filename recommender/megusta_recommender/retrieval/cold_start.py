"""Generates cold-start candidates: restaurants that have no review, found by their content.

Each source keeps a sixteenth of a list for them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.index import PhotoIndex
from megusta_recommender.core.catalogue import Catalogue, content_vectors
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Kernel, Matrix
from megusta_recommender.core.linalg import add_row, arg_top_k, dot_products
from megusta_recommender.core.query import Query
from megusta_recommender.core.row_sets import has_row
from megusta_recommender.retrieval.base import CandidateSource, RetrievalBatch, eligible_for, visits_of
from megusta_recommender.signals.base import LONGEST_HISTORY

SHARE = 1 / 16
NEWEST = 256  # restaurants added after training that compete
LATEST_VISITS = 32  # whose content they are matched with
LOOK_ALIKES = 4  # of each restaurant


@dataclass(frozen=True)
class RecentlyAdded(CandidateSource):
    """Proposes, of the newest restaurants added since training, those most like a person's latest visits."""

    share = SHARE

    trained: NDArray[np.int64]  # [1]: how many restaurants training knew

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        return cls(np.array([len(interactions.catalogue)]))

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32] | None:
        if (trained := self.trained.item()) == batch.restaurants:
            return None
        return _propose_added(batch, count, trained, catalogue.photo_features, catalogue.text_features)


@Kernel
def _propose_added(
    batch: RetrievalBatch, count: int, trained: int, photos: Matrix, texts: Matrix
) -> CodeMatrix:
    found = np.full((len(batch.offsets) - 1, count), -1, np.int32)
    for person, own in enumerate(found):
        eligible, newest, length = eligible_for(batch, person), np.empty(NEWEST, np.int32), 0
        for row in range(batch.restaurants - 1, trained - 1, -1):
            if length < NEWEST and has_row(eligible, row):
                newest[length], length = row, length + 1
        been = content_vectors(photos, texts, visits_of(batch, person)[-LATEST_VISITS:])
        taste = np.zeros((1, been.shape[1]), np.float32)
        for visit in range(len(been)):
            add_row(taste[0], 1, been, visit)
        fit = dot_products(
            taste, content_vectors(photos, texts, newest[:length]), np.arange(length).astype(np.int32)
        )
        for rank, position in enumerate(arg_top_k(fit[0], count)):
            own[rank] = newest[position]
    return found


@dataclass(frozen=True)
class UnreviewedLookAlikes(CandidateSource):
    """Proposes the unreviewed restaurants whose content is nearest to that of a person's latest visits."""

    share = SHARE

    nearest: NDArray[np.int32]  # [rows, LOOK_ALIKES or 0]: within each one's region, or -1

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        vectors = interactions.catalogue.content_vectors(np.arange(len(interactions.catalogue)))
        described = np.count_nonzero(vectors, axis=1) > 0
        wanted = described & (interactions.counts[:-1] == 0)
        found = np.full((interactions.rows, LOOK_ALIKES if wanted.any() else 0), -1, np.int32)
        for members in interactions.regions:
            unreviewed, asking = members[wanted[members]], members[described[members]]
            if len(unreviewed):
                nearest, _ = PhotoIndex.build(vectors[unreviewed]).search(vectors[asking], LOOK_ALIKES)
                for restaurant, rows in zip(asking, nearest, strict=True):
                    found[restaurant, : len(rows)] = unreviewed[rows]
        return cls(found)

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32] | None:
        return _propose_look_alikes(batch, count, self.nearest) if self.nearest.size else None


@Kernel
def _propose_look_alikes(batch: RetrievalBatch, count: int, nearest: CodeMatrix) -> CodeMatrix:
    """Every visit's nearest comes first, then their second nearest, and so on."""
    found = np.full((len(batch.offsets) - 1, count * nearest.shape[1]), -1, np.int32)
    for person, own in enumerate(found):
        slot = count
        for row in batch.visited[batch.offsets[person] : batch.offsets[person + 1]][-LONGEST_HISTORY:][::-1]:
            if slot and row < len(nearest) - 1:
                slot -= 1
                for rank in range(nearest.shape[1]):
                    own[rank * count + slot] = nearest[row, rank]
    return found
