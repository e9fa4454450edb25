"""Generates candidates around a point: where the person is, or where they last were."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.grid import Grid, around
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Bits, CodeMatrix, Codes, Kernel, Positions, Vector, helper
from megusta_recommender.core.linalg import arg_top_k
from megusta_recommender.core.nearness import is_located, squared_chords, usual_nearness
from megusta_recommender.core.query import Query
from megusta_recommender.core.recent_events import RecentEvents, visits_in
from megusta_recommender.core.row_sets import count_rows, first_rows
from megusta_recommender.retrieval.base import CandidateSource, RetrievalBatch, eligible_for, recent_likes

REACH_KM = 15  # beyond the nearest eligible restaurant
FEW = 4000  # eligible restaurants, which are quicker to measure than to look for in the grid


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
        return _propose(batch, count, self.likes, catalogue.grid, catalogue.position, query.position)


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
        return _propose(batch, count, self.likes, catalogue.grid, catalogue.position, last)


@Kernel
def _last_positions(events: RecentEvents, restaurants: Positions) -> Positions:
    found = np.zeros((len(events.clock), 3))
    for person in range(len(found)):
        for row in visits_in(events, person)[0][:1]:
            for axis in range(3):
                found[person, axis] = restaurants[row, axis]
    return found


@helper
def _in_reach(
    eligible: Bits, grid: Grid, restaurants: Positions, people: Positions, person: int
) -> tuple[Codes, Vector]:
    """Returns in order the eligible restaurants up to `REACH_KM` beyond the nearest, and their chords."""
    searched = np.inf if count_rows(eligible) <= FEW else REACH_KM + 5.0
    while True:
        near = (
            eligible if searched == np.inf else around(grid, eligible, people, person, searched, np.zeros(0))
        )
        rows = first_rows(near, 0, count_rows(near))
        squares, nearest = squared_chords(restaurants, rows, people, person), np.float32(np.inf)
        for square in squares:
            if square < nearest:
                nearest = square
        reach = np.sqrt(nearest) + REACH_KM
        if reach <= searched:
            break
        searched = reach if len(rows) else 4 * searched
    length = 0
    for at in range(len(rows)):
        row, square = rows[at], squares[at]
        rows[np.uint32(length)], squares[np.uint32(length)] = row, square
        length += square <= reach**2
    return rows[:length], squares[:length]


@Kernel
def _propose(
    batch: RetrievalBatch, count: int, likes: Vector, grid: Grid, restaurants: Positions, people: Positions
) -> CodeMatrix:
    found = np.full((len(people), count), -1, np.int32)
    for person, own in enumerate(found):
        if is_located(people, person):
            rows, squares = _in_reach(eligible_for(batch, person), grid, restaurants, people, person)
            merit = usual_nearness(squares, restaurants, rows, people, person)
            for at, row in enumerate(rows):
                merit[at] *= likes[np.uint32(min(row, len(likes) - 1))]
            for rank, at in enumerate(arg_top_k(merit, count)):
                own[rank] = rows[at]
    return found
