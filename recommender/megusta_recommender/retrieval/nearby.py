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

REACH_KM = 15  # beyond the nearest eligible restaurant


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
    found, squares = np.full((len(people), count), -1, np.int32), np.empty(batch.restaurants, np.float32)
    rows, merit = np.empty(batch.restaurants, np.int32), np.empty(batch.restaurants, np.float32)
    for person, own in enumerate(found):
        if not is_located(people, person):
            continue
        # The curve is costly, so a plain pass over the catalogue first finds the few that it could favour.
        x, y, z = people[person, 0], people[person, 1], people[person, 2]
        eligible, nearest, length = eligible_for(batch, person), np.float32(np.inf), 0
        for row in range(len(squares)):
            squares[row] = (
                (restaurants[row, 0] - x) ** 2
                + (restaurants[row, 1] - y) ** 2
                + (restaurants[row, 2] - z) ** 2
            )
        for row in range(len(squares)):
            if squares[row] < nearest and eligible[row]:
                nearest = squares[row]
        farthest = (np.sqrt(nearest) + REACH_KM) ** 2
        for row in range(len(squares)):
            if squares[row] <= farthest and eligible[row]:
                nearness = usual_nearness(kilometres(restaurants, row, people, person))
                rows[length], merit[length] = row, np.log(likes[min(row, len(likes) - 1)] * nearness)
                length += 1
        for rank, at in enumerate(arg_top_k(merit[:length], count)):
            own[rank] = rows[at]
    return found
