"""Plain counts over a version's reviews, against which reasons are checked. Each is made on first use."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Mask, Rows, groups, starts_of
from megusta_recommender.core.facets import Facets, name_code
from megusta_recommender.core.query import StoredHistories
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.data.dataset import RatingScale, is_like, today

POPULAR_SHARE = 0.2  # of a city's restaurants
MONTH = 30  # days

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Tallies:
    """Arrays are by restaurant row. A restaurant that was added since the version has no reviews in it."""

    reviews: StoredHistories
    scale: RatingScale
    facets: Facets
    _popular_by_day: dict[int, Counts] = field(default_factory=dict)
    _by_most_diners: dict[int, RowSet] = field(default_factory=dict)

    def with_fewer_diners(self, count: int) -> RowSet:
        if count not in self._by_most_diners:
            self._by_most_diners[count] = RowSet.of_mask(self.diners < count)
        return self._by_most_diners[count]

    def diners_of(self, row: int) -> int:
        return self._at(self.diners, row)

    def diners_if_popular(self, row: int) -> int:
        """How many people have been, or 0 if it is not among the most visited of its city."""
        return self._at(self._popular, row)

    def diners_if_popular_this_month(self, row: int) -> int:
        """Likewise for the last 30 days by the calendar, so that an old export has nothing popular."""
        day = math.floor(today())
        if (counts := self._popular_by_day.get(day)) is None:
            self._popular_by_day.clear()
            counts = self._popular_by_day[day] = self._leading(
                self._count(self.reviews.day >= day + 1 - MONTH)
            )
        return self._at(counts, row)

    def likes_and_ratings(self, row: int) -> tuple[int, int]:
        return self._at(self._likes, row), self._at(self._ratings, row)

    def shared_diners(self, row: int, other: int) -> int:
        """How many people have been to both, or 0 if that is not twice what chance would bring."""
        if max(row, other) >= len(self.diners):
            return 0
        users, starts = self._users_by_restaurant
        own, theirs = (users[starts[each] : starts[each + 1]] for each in (row, other))
        shared = len(np.intersect1d(own, theirs, assume_unique=True))
        return shared if shared * (len(self.reviews.offsets) - 1) >= 2 * len(own) * len(theirs) else 0

    def category_share(self, name: str) -> float:
        """The share of the restaurants that have this category."""
        return self._category_counts.get(name_code(name), 0) / len(self.facets.city)

    @cached_property
    def like_share(self) -> float:
        return float(self._likes.sum() / max(self._ratings.sum(), 1))

    @cached_property
    def diners(self) -> Counts:
        return self._count(slice(None))

    @cached_property
    def _popular(self) -> Counts:
        return self._leading(self.diners)

    @cached_property
    def _likes(self) -> Counts:
        return self._count(is_like(self.scale.centred(self.reviews.rating)))

    @cached_property
    def _ratings(self) -> Counts:
        return self._count(~np.isnan(self.reviews.rating))

    @cached_property
    def _users_by_restaurant(self) -> tuple[Rows, Rows]:
        lengths = np.diff(self.reviews.offsets)
        authors = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        return authors[self.reviews.restaurant.argsort()], starts_of(self.diners)

    @cached_property
    def _category_counts(self) -> dict[int, int]:
        codes, counts = np.unique(self.facets.categories[1], return_counts=True)
        return dict(zip(codes.tolist(), counts.tolist(), strict=True))

    def _count(self, reviews: Mask | slice) -> Counts:
        return np.bincount(self.reviews.restaurant[reviews], minlength=len(self.facets.city))

    def _leading(self, counts: Counts) -> Counts:
        """The counts that are among the highest of their city, and 0 for the others."""
        leading = np.zeros_like(counts)
        for rows in groups(self.facets.city):
            leading[rows] = counts[rows] * (counts[rows] > np.quantile(counts[rows], 1 - POPULAR_SHARE))
        return leading

    @staticmethod
    def _at(counts: Counts, row: int) -> int:
        return counts.item(row) if row < len(counts) else 0
