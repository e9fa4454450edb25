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
        """Returns [B, any], the best first and padded with -1, or None if it has nothing for anyone.

        At most `count` of a row are used. Repeats and those that are not eligible are passed over, so a
        source that cuts its own ranking short asks `is_eligible` first.
        """


@helper
def begin_person(batch: RetrievalBatch, person: int, excluded: Flags) -> Codes:
    """Returns a person's visits, and marks the hidden ones in `excluded` in place of the last person's."""
    for row in batch.visited[batch.offsets[max(person - 1, 0)] : batch.offsets[person]]:
        excluded[row] = False
    visited = batch.visited[batch.offsets[person] : batch.offsets[person + 1]]
    for row in visited:
        excluded[row] = batch.hide_visited
    return visited


@helper
def is_eligible(allowed: Flags, excluded: Flags, row: int) -> bool:
    return bool((not len(allowed) or allowed[row]) and not excluded[row])


def recent_likes(interactions: Interactions) -> NDArray[np.float64]:
    """Returns by restaurant how much it has been liked lately.

    Any visit counts a little, and none has zero.
    """
    likes = interactions.per_restaurant(
        (interactions.liked + 0.3) * interactions.freshness(TRENDING_HALF_LIFE)
    )
    likes += 0.05 * interactions.against_region(interactions.counts) * likes.mean() + 1e-6
    return likes
