"""The shape that every candidate source has, and what it is asked."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Codes, Flags, Longs, helper

TRENDING_HALF_LIFE = 90  # days


class RetrievalBatch(NamedTuple):
    """A query and its filters, as kernels read them. History `i` is `offsets[i]` to `offsets[i + 1]`."""

    offsets: Longs
    visited: Codes  # [reviews], rows of the catalogue
    allowed: Flags  # [restaurants], or empty if all are
    hide_visited: bool
    restaurants: int  # in the catalogue, with those added since training


class CandidateSource(Arrays, ABC):
    """A dataclass of fitted arrays that proposes restaurants for histories."""

    share: ClassVar[float] = 1.0  # of the candidates, at most

    @classmethod
    @abstractmethod
    def fit(cls, interactions: Interactions) -> Self: ...

    @abstractmethod
    def propose(self, batch: RetrievalBatch, catalogue: Catalogue, count: int) -> NDArray[np.int32] | None:
        """Returns [B, any], the best first and -1 for none, or None if it has nothing for anyone.

        At most `count` of a row are used. Repeats and those that are not eligible are passed over, so a
        source that cuts its own ranking short reads `eligible_for` first.
        """


@helper
def visits_of(batch: RetrievalBatch, person: int) -> Codes:
    return batch.visited[batch.offsets[person] : batch.offsets[person + 1]]


@helper
def eligible_for(batch: RetrievalBatch, person: int) -> Flags:
    """Returns a new mask of the restaurants that pass the filters and are not hidden from a person."""
    eligible = batch.allowed.copy() if len(batch.allowed) else np.ones(batch.restaurants, np.bool_)
    if batch.hide_visited:
        for row in visits_of(batch, person):
            eligible[row] = False
    return eligible


def recent_likes(interactions: Interactions) -> NDArray[np.float64]:
    """Returns by restaurant how much it has been liked lately.

    Any visit counts a little, and none has zero.
    """
    likes = interactions.per_restaurant(
        (interactions.liked + 0.3) * interactions.freshness(TRENDING_HALF_LIFE)
    )
    likes += 0.05 * interactions.against_region(interactions.counts) * likes.mean() + 1e-6
    return likes
