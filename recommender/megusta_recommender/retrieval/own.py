"""Generates a person's own restaurants as candidates: those that they have been to, clicked on or saved."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, FloatScratch, Kernel
from megusta_recommender.core.linalg import arg_top_k
from megusta_recommender.core.query import Query
from megusta_recommender.core.recent_events import RecentEvents, decay, entries_of
from megusta_recommender.core.row_sets import has_row, set_row
from megusta_recommender.core.scratch import FLOATS
from megusta_recommender.retrieval.base import CandidateSource, RetrievalBatch, eligible_for

HALF_LIFE = 45  # days


@dataclass(frozen=True)
class OwnRestaurants(CandidateSource):
    """Proposes them by how often and how lately. A list of new restaurants has only the clicked and saved."""

    share = 1 / 2

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        return cls()

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32] | None:
        return (
            None
            if query.events is None
            else FLOATS.call(_propose, batch.restaurants, batch, count, query.events)
        )


@Kernel
def _propose(weights: FloatScratch, batch: RetrievalBatch, count: int, events: RecentEvents) -> CodeMatrix:
    found = np.full((len(events.clock), count), -1, np.int32)
    for person, own in enumerate(found):
        (rows, table), eligible = entries_of(events, person), eligible_for(batch, person)
        for entry, row in enumerate(rows):
            weights[row] += decay(table, entry, HALF_LIFE)
        merit = np.empty(len(rows), np.float32)
        for entry, row in enumerate(rows):
            merit[entry], weights[row] = weights[row] if has_row(eligible, row) else -np.inf, 0
            set_row(eligible, row, False)
        for rank, entry in enumerate(arg_top_k(merit, count)):
            own[rank] = rows[entry]
    return found
