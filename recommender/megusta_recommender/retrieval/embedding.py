"""Generates the candidates whose learned embeddings are nearest to a person's, through FAISS."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.index import Hits, PhotoIndex
from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.embeddings import user_embedding
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Bits, Kernel, Matrix
from megusta_recommender.core.linalg import table_rows
from megusta_recommender.core.query import Query
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.retrieval.base import CandidateSource, RetrievalBatch, visits_of
from megusta_recommender.signals.base import LONGEST_HISTORY

MOST_SCANNED = 300_000  # numbers in an exact index, which is few, as every list searches it
MOST_HIDDEN = 200  # of a person's own restaurants, that a search makes room for
DEPTH_STEP = 25


@dataclass(frozen=True)
class NearestEmbeddings(CandidateSource):
    """It knows nothing of the map, so it leaves a query with a position to the sources that do."""

    share = 2 / 5

    history: Floats  # see `Embeddings`
    rows: NDArray[np.int32]  # the restaurants in the index, which are those that were learned
    index: PhotoIndex

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return interactions.learn_embeddings is not None

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        embeddings = interactions.embeddings
        rows = np.flatnonzero(embeddings.restaurants.any(axis=1)).astype(np.int32)
        return cls(embeddings.history, rows, PhotoIndex.build(embeddings.restaurants[rows], MOST_SCANNED))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        np.save(folder / "history.npy", self.history)
        np.save(folder / "rows.npy", self.rows)
        self.index.save(folder / "index.faiss")

    @classmethod
    def load(cls, folder: Path) -> Self:
        history, rows = (np.asarray(np.load(folder / f"{name}.npy", "r")) for name in ("history", "rows"))
        return cls(history, rows, PhotoIndex.load(folder / "index.faiss"))

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32]:
        users = _users(batch, self.history)
        asking = users.any(axis=1) & (not batch.only_marked)
        if query.position is not None:
            asking &= ~query.position.any(axis=1)
        # People are searched for in groups of one depth and filter, so that no answer depends on another.
        hidden = np.minimum((np.diff(batch.marked_offsets) // DEPTH_STEP + 1) * DEPTH_STEP, MOST_HIDDEN)
        found = np.full((len(query), count + MOST_HIDDEN), -1, np.int32)
        filters = np.minimum(np.arange(len(query)), len(batch.allowed) - 1)
        for room, which in set(zip(hidden[asking].tolist(), filters[asking].tolist(), strict=True)):
            people = np.flatnonzero(asking & (hidden == room) & (filters == which))
            nearest, _ = self._search(users[people], count + room, batch.allowed[which])
            found[people, : len(nearest[0])] = self.rows[np.array(nearest)]
        return found

    def _search(self, users: Floats, count: int, bits: Bits) -> Hits:
        if not len(bits):
            return self.index.search(users, count)
        learned = self._learned
        allowed = learned & RowSet(bits[: len(learned.bits)], learned.size)
        if self.index.is_narrow(count, allowed.count()):
            return self.index.search_among(users, count, self.rows.searchsorted(allowed.rows()))
        return self.index.search(users, count, allowed.holds(self.rows))

    @cached_property
    def _learned(self) -> RowSet:
        return RowSet.of(self.rows, len(self.history) - 1)


@Kernel
def _users(batch: RetrievalBatch, history: Matrix) -> Matrix:
    users = np.empty((len(batch.offsets) - 1, history.shape[1]), np.float32)
    for person in range(len(users)):
        rows = table_rows(visits_of(batch, person)[-LONGEST_HISTORY:], len(history))
        for column, value in enumerate(user_embedding(history, rows, np.ones(len(rows), np.float32))):
            users[person, column] = value
    return users
