"""The fitted candidate sources together: a query and its filters go in, and distinct candidates come out."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Kernel
from megusta_recommender.core.query import Query
from megusta_recommender.core.row_sets import RowSet, has_row, set_row
from megusta_recommender.retrieval import SOURCES
from megusta_recommender.retrieval.base import CandidateSource, RetrievalBatch, eligible_for
from megusta_recommender.schemas.requests import Scope


@dataclass(frozen=True)
class Retriever:
    sources: dict[str, CandidateSource]

    @classmethod
    def fit(cls, interactions: Interactions, names: Iterable[str]) -> Self:
        return cls({name: SOURCES[name].fit(interactions) for name in names})

    def save(self, folder: Path) -> None:
        for name, source in self.sources.items():
            source.save(folder / name)

    @classmethod
    def load(cls, folder: Path, names: Iterable[str]) -> Self:
        return cls({name: SOURCES[name].load(folder / name) for name in names})

    def retrieve(
        self, query: Query, catalogue: Catalogue, count: int, allowed: RowSet | None, scope: Scope
    ) -> NDArray[np.int32]:
        """Returns for each person `count` distinct restaurants, or all that are eligible, padded with -1."""
        return self.retrieve_batch(
            RetrievalBatch.of(query, allowed, scope, len(catalogue)), query, catalogue, count
        )

    def retrieve_batch(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32]:
        """Does the same for a caller that has the query's batch already."""
        found, width = np.empty((len(batch.offsets) - 1, 0), np.int32), min(count, batch.restaurants)
        for source in self.sources.values():
            quota = min(int(count * source.share) + 1, width)
            if (proposed := source.propose(batch, query, catalogue, quota)) is not None:
                found, full = merge_candidates(batch, found, proposed, quota, width)
                if full:
                    break
        return found


@Kernel
def merge_candidates(
    batch: RetrievalBatch, found: CodeMatrix, proposed: CodeMatrix, quota: int, width: int
) -> tuple[CodeMatrix, bool]:
    """Adds to each row up to `quota` eligible proposals that it lacks.

    Also says whether all are `width` long.
    """
    merged = np.full((len(found), width), -1, np.int32)
    shortest, longest = width, 0
    for person, own in enumerate(merged):
        eligible, filled = eligible_for(batch, person), 0
        for row in found[person]:
            if row >= 0:
                own[filled], filled = row, filled + 1
                set_row(eligible, row, False)
        end = min(filled + quota, width)
        for row in proposed[person]:
            if filled < end and row >= 0 and has_row(eligible, row):
                own[filled], filled = row, filled + 1
                set_row(eligible, row, False)
        shortest, longest = min(shortest, filled), max(longest, filled)
    return merged[:, :longest].copy(), shortest == width
