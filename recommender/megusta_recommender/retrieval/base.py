"""The shape that every candidate source has, and what it is asked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import BitMatrix, Bits, CodeMatrix, Codes, Kernel, Longs, helper
from megusta_recommender.core.query import Query
from megusta_recommender.core.recent_events import KIND, RecentEvents, entries_of
from megusta_recommender.core.row_sets import RowSet, all_rows, has_row, no_rows, set_row
from megusta_recommender.data.dataset import DISMISS
from megusta_recommender.schemas.requests import Scope

TRENDING_HALF_LIFE = 90  # days

_EVERYTHING = no_rows(0)[None]


class RetrievalBatch(NamedTuple):
    """A query and its filters, as kernels read them. History `i` is `offsets[i]` to `offsets[i + 1]`."""

    offsets: Longs
    visited: Codes  # [reviews], rows of the catalogue, with those that were only clicked on or saved
    allowed: BitMatrix  # a row for each person, or one for them all, which is empty if all are
    marked_offsets: Longs
    marked: Codes  # for each person, the restaurants that are hidden from them
    only_marked: bool  # if so, it is all the others that are hidden
    restaurants: int  # in the catalogue, with those added since training

    @classmethod
    def of(cls, query: Query, allowed: RowSet | None, scope: Scope, restaurants: int) -> Self:
        return cls.of_filters(query, [allowed], scope, restaurants)

    @classmethod
    def of_filters(
        cls, query: Query, allowed: Sequence[RowSet | None], scope: Scope, restaurants: int
    ) -> Self:
        """Takes what is allowed to each person, or once to them all."""
        own, (tastes, _) = query.histories, query.tastes()
        visited, bits = tastes.restaurant.copy(), _stacked(allowed, restaurants)
        if query.events is not None:
            marked = _marked(query.events, own.offsets, own.restaurant, scope != "any", scope == "visited")
        else:
            marked = np.zeros_like(own.offsets) if scope == "any" else own.offsets, visited
        return cls(tastes.offsets, visited, bits, *marked, scope == "visited", restaurants)


def _stacked(allowed: Sequence[RowSet | None], restaurants: int) -> BitMatrix:
    for each in allowed:
        if each is not None and each.size != restaurants:
            raise ValueError(f"`allowed` has {each.size} rows, and the catalogue {restaurants}")
    if len(allowed) == 1:
        return _EVERYTHING if allowed[0] is None else allowed[0].bits[None]
    return np.array([(each or RowSet.everything(restaurants)).bits for each in allowed])


@Kernel
def _marked(
    events: RecentEvents, offsets: Longs, visited: Codes, with_visited: bool, is_kept: bool
) -> tuple[Longs, Codes]:
    """Returns what to hide: the dismissed and perhaps the visited. What is to be kept lacks the dismissed."""
    starts, marked = (
        np.zeros(len(offsets), np.int64),
        np.empty(len(visited) + len(events.restaurant), np.int32),
    )
    found = 0
    for person in range(len(offsets) - 1):
        for entry in range(offsets[person], offsets[person + with_visited]):
            marked[found], found = visited[entry], found + 1
        rows, table = entries_of(events, person)
        for entry, row in enumerate(rows):
            if table[entry, KIND] == DISMISS and not is_kept:
                marked[found], found = row, found + 1
            elif table[entry, KIND] == DISMISS:
                for at in range(found - 1, starts[person] - 1, -1):
                    if marked[at] == row:
                        marked[at], found = marked[found - 1], found - 1
        starts[person + 1] = found
    return starts, marked[:found]


class CandidateSource(Arrays, ABC):
    """A dataclass of fitted arrays that proposes restaurants for histories."""

    share: ClassVar[float] = 1.0  # of the candidates, at most

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        """Returns whether the data has what this source reads."""
        return True

    @classmethod
    @abstractmethod
    def fit(cls, interactions: Interactions) -> Self: ...

    @abstractmethod
    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32] | None:
        """Returns [B, any], the best first and -1 for none, or None if it has nothing for anyone.

        At most `count` of a row are used. Repeats and those that are not eligible are passed over, so a
        source that cuts its own ranking short reads `eligible_for` first.
        """


@helper
def visits_of(batch: RetrievalBatch, person: int) -> Codes:
    return batch.visited[batch.offsets[person] : batch.offsets[person + 1]]


@helper
def eligible_for(batch: RetrievalBatch, person: int) -> Bits:
    """Returns a new set of the restaurants that pass the filters and are not hidden from a person."""
    allowed = batch.allowed[min(person, len(batch.allowed) - 1)]
    if batch.only_marked:
        eligible = no_rows(batch.restaurants)
    else:
        eligible = allowed.copy() if len(allowed) else all_rows(batch.restaurants)
    for row in batch.marked[batch.marked_offsets[person] : batch.marked_offsets[person + 1]]:
        set_row(eligible, row, batch.only_marked and (not len(allowed) or has_row(allowed, row)))
    return eligible


@Kernel
def every_eligible(batch: RetrievalBatch, rows: Codes) -> CodeMatrix:
    """Returns [B, rows]: these restaurants for each person, with -1 for those that are not eligible."""
    found = np.empty((len(batch.offsets) - 1, len(rows)), np.int32)
    for person, own in enumerate(found):
        eligible = eligible_for(batch, person)
        for slot, row in enumerate(rows):
            own[slot] = row if has_row(eligible, row) else -1
    return found


def recent_likes(interactions: Interactions) -> NDArray[np.float64]:
    """Returns by restaurant how much it has been liked lately.

    Any visit counts a little, and none has zero.
    """
    likes = interactions.per_restaurant(
        (interactions.liked + 0.3) * interactions.freshness(TRENDING_HALF_LIFE)
    )
    likes += 0.05 * interactions.against_region(interactions.counts) * likes.mean() + 1e-6
    return likes
