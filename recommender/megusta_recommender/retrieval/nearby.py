"""Generates candidates around a point: where the person is, or where they last were."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Kernel, Positions, Vector
from megusta_recommender.core.linalg import arg_top_k
from megusta_recommender.core.nearness import is_located, kilometres, usual_nearness
from megusta_recommender.core.query import Query
from megusta_recommender.core.recent_events import RecentEvents, visits_in
from megusta_recommender.retrieval.base import CandidateSource, RetrievalBatch, eligible_for, recent_likes


@dataclass(frozen=True)
class Nearby(CandidateSource):
    """Proposes the restaurants with the most recent likes times nearness to the query's position."""

    share = 1 / 3

    likes: Floats  # [rows]. One that was added since training has the median.

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        likes = interactions.derive(recent_likes)[:-1]
        return cls(np.append(likes, np.median(likes)).astype(np.float32))

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32] | None:
        if query.position is None:
            return None
        return _propose(batch, count, self.likes, catalogue.position, query.position)


@dataclass(frozen=True)
class NearLastVisit(Nearby):
    """Proposes the same around the last visit, in data where the order of visits was learned."""

    share = 1 / 4

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return interactions.has_returns and bool(interactions.catalogue.position.any())

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32] | None:
        if query.events is None:
            return None
        last = _last_positions(query.events, catalogue.position)
        if query.position is not None:
            last[query.position.any(axis=1)] = 0
        return _propose(batch, count, self.likes, catalogue.position, last)


@Kernel
def _last_positions(events: RecentEvents, restaurants: Positions) -> Positions:
    found = np.zeros((len(events.clock), 3))
    for person in range(len(found)):
        for row in visits_in(events, person)[0][:1]:
            for axis in range(3):
                found[person, axis] = restaurants[row, axis]
    return found


@Kernel
def _propose(
    batch: RetrievalBatch, count: int, likes: Vector, restaurants: Positions, people: Positions
) -> CodeMatrix:
    found, merit = np.full((len(people), count), -1, np.int32), np.empty(batch.restaurants, np.float32)
    for person, own in enumerate(found):
        if is_located(people, person):
            for row, is_eligible in enumerate(eligible_for(batch, person)):
                merit[row] = -np.inf
                if is_eligible:
                    nearness = usual_nearness(kilometres(restaurants, row, people, person))
                    merit[row] = np.log(np.float32(likes[min(row, len(likes) - 1)] * nearness))
            for rank, row in enumerate(arg_top_k(merit, count)):
                own[rank] = row
    return found
