"""The training interactions: the reviews that signals and candidate sources are fitted on.

What several of them derive from those reviews is computed here, once.
"""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Mask, Rows, groups
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.embeddings import Embeddings
from megusta_recommender.core.event_log import NO_EVENTS, EventLog
from megusta_recommender.core.query import Histories
from megusta_recommender.core.regions import split_into_regions
from megusta_recommender.data.dataset import CLICK, SAVE, is_dislike

USER_PRIOR_STRENGTH = 3.0  # in reviews
RESTAURANT_PRIOR_STRENGTH = 8.0
COVISIT_HALF_LIFE = 365  # days in which a review loses half its say on which restaurants go together
SLOWEST_FLOW = 0.2  # of the usual reviews a day
FEWEST_EVENTS, SMALLEST_SHARE = 200, 0.05  # of one kind, and beside the visits, for a ranker to learn from it
FEWEST_DAYS = 10  # with fewer distinct dates, they say when a file was exported, not when people ate

Derived = TypeVar("Derived")


def latest_active_day(days: NDArray[np.float64]) -> float:
    """Returns the day of the last review, or the day on which they dwindled to a trickle. NaN without dates.

    A few reviews sent years after an export ended must not make all the others ancient.
    """
    dated = np.sort(days[~np.isnan(days)])
    if not len(dated):
        return np.nan
    middle, late = len(dated) // 2, len(dated) * 9 // 10
    days_a_review = (dated[late] - dated[middle]) / max(late - middle, 1)
    written_since = np.arange(len(dated) - late)[::-1]
    # Dates are often whole days, so the last of a day's reviews may be followed by a day of none.
    return float(min(dated[-1], (dated[late:] + 1 + written_since * days_a_review / SLOWEST_FLOW).min()))


@dataclass(frozen=True)
class Interactions:
    """Arrays "by review" follow the entries of `histories`. Those by restaurant have `rows` rows."""

    histories: Histories
    catalogue: Catalogue
    seed: int
    events: EventLog | None = None  # that the histories come from, or None if those say all that they do
    # It needs Keras, so training gives it.
    learn_embeddings: Callable[["Interactions"], Embeddings] | None = None
    _derived: dict[Hashable, Any] = field(default_factory=dict)

    def derive(self, fit: Callable[..., Derived], *settings: Hashable) -> Derived:
        """Returns `fit(self, *settings)`, which is computed once however many components ask for it."""
        if (key := (fit, settings)) not in self._derived:
            self._derived[key] = fit(self, *settings)
        derived: Derived = self._derived[key]
        return derived

    def with_embeddings(self, learn: Callable[["Interactions"], Embeddings]) -> Self:
        """Returns these interactions with a way to learn embeddings, and all that is computed so far."""
        interactions = copy(self)
        vars(interactions)["learn_embeddings"] = learn
        return interactions

    @cached_property
    def embeddings(self) -> Embeddings:
        assert self.learn_embeddings
        return self.learn_embeddings(self)

    @property
    def rows(self) -> int:
        """The length of a fitted table, whose last row stands for any restaurant added after training."""
        return len(self.catalogue) + 1

    def per_restaurant(self, weights: NDArray[Any] | None = None) -> NDArray[np.float64]:
        """Sums a value by review into one by restaurant."""
        return np.bincount(self.histories.restaurant, weights, self.rows).astype(np.float64)

    @cached_property
    def counts(self) -> NDArray[np.float64]:
        return self.per_restaurant()

    @cached_property
    def liked(self) -> Mask:
        """By review. A visit without a rating counts in the restaurant's favour."""
        return ~is_dislike(self.histories.centred_rating)

    @cached_property
    def age(self) -> NDArray[np.float64]:
        """By review, in days, and NaN without a date. Each region has its own clock, as exports end apart."""
        age = self.histories.day.copy()
        for entries in groups(self.region[self.histories.restaurant]):
            age[entries] = np.maximum(latest_active_day(age[entries]) - age[entries], 0)
        return age

    @cached_property
    def visits(self) -> EventLog:
        """Every visit, with the returns, and without a review of one just made."""
        return self.events.only(self.events.visit_number > 0) if self.events else NO_EVENTS

    @cached_property
    def visit_weights(self) -> NDArray[np.float64]:
        """By visit. Each return counts for less, so that no one person decides what everyone does."""
        return 1 / self.visits.visit_number

    @cached_property
    def has_returns(self) -> bool:
        """Whether there are enough dated returns to learn from."""
        return self._are_enough(self.visits.day[self.visits.visit_number > 1])

    @cached_property
    def has_interest(self) -> bool:
        """Whether there are enough dated clicks and saves to learn from, in the time of the visits."""
        events = self.events or NO_EVENTS
        in_time = events.day <= np.fmax.reduce(self.visits.day, initial=np.nan)
        return self._are_enough(events.day[in_time & np.isin(events.kind, [CLICK, SAVE])])

    def _are_enough(self, days: NDArray[np.float64]) -> bool:
        days = days[~np.isnan(days)]
        enough = len(days) >= max(FEWEST_EVENTS, SMALLEST_SHARE * len(self.visits.day))
        return enough and len(np.unique(days.astype(np.int32))) >= FEWEST_DAYS

    def freshness(self, half_life: float) -> NDArray[np.float64]:
        """Returns 2^(-age / half_life) by review. An undated one gets its region's mean."""
        region, dated = self.region[self.histories.restaurant], ~np.isnan(self.age)
        fresh = np.exp2(-self.age / half_life)
        usual = (np.bincount(region, np.nan_to_num(fresh)) + 1) / (np.bincount(region, dated) + 1)
        return np.where(dated, fresh, usual[region])

    def matrix(self, weights: NDArray[Any]) -> Any:
        """Returns a sparse matrix, users × rows, from a weight by review."""
        from scipy.sparse import csr_array

        entries = (weights.astype(np.float32), self.histories.restaurant, self.histories.offsets)
        return csr_array(entries, shape=(len(self.histories), self.rows)).tocsc()

    @cached_property
    def regions(self) -> list[Rows]:
        return split_into_regions(
            self.matrix(np.ones(len(self.histories.restaurant)))[:, :-1], self.catalogue
        )

    @cached_property
    def region(self) -> NDArray[np.int32]:
        region = np.full(self.rows, -1, np.int32)
        for number, members in enumerate(self.regions):
            region[members] = number
        return region

    @cached_property
    def shared_visits(self) -> list[Any]:
        """A sparse matrix for each region: the users with several reviews × its restaurants.

        Old visits count for less, and so do a heavy user's, each of which says less about the others.
        """
        lengths = self.histories.lengths[self.histories.owner]
        visits = self.matrix(np.sqrt(self.freshness(COVISIT_HALF_LIFE) / (lengths + 1)) * (lengths > 1))
        visits.eliminate_zeros()
        parts = (visits[:, members] for members in self.regions)
        return [part.tocsr()[np.unique(part.indices)] for part in parts]

    def against_region(self, totals: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns each restaurant's total over the mean of its region, which does not grow with the data."""
        means = np.array([totals[members].mean() for members in self.regions] + [totals.mean()])
        return np.asarray(totals / np.maximum(means[self.region], 1e-9))

    def expected(self, values: NDArray[Any], weights: NDArray[Any] | float = 1.0) -> Floats:
        """Returns what a typical user would give each restaurant, from a value by rated review.

        It alternates between users' and restaurants' shrunken offsets (Koren, 2010), so that a restaurant is
        not marked down for drawing harsh reviewers.
        """
        owner, restaurant = self.histories.owner, self.histories.restaurant
        rated = ~np.isnan(self.histories.centred_rating)
        values, weights = np.where(rated, values, 0.0), rated * weights
        region = self.region[restaurant]
        overall = (values @ weights) / max(weights.sum(), 1e-9)
        sums = [np.bincount(region, each, len(self.regions) + 1) for each in (values * weights, weights)]
        mean = ((sums[0] + 100 * overall) / (sums[1] + 100))[self.region]
        per_user, per_restaurant = (
            np.bincount(owner, rated) + USER_PRIOR_STRENGTH,
            self.per_restaurant(weights),
        )
        expected = mean
        for _ in range(4):
            user_bias = np.bincount(owner, rated * (values - expected[restaurant])) / per_user
            offsets = self.per_restaurant(weights * (values - mean[restaurant] - user_bias[owner]))
            expected = mean + offsets / (per_restaurant + RESTAURANT_PRIOR_STRENGTH)
        return np.asarray(expected, np.float32)

    @cached_property
    def expected_rating(self) -> Floats:
        """The centred rating that a typical user would give each restaurant."""
        return self.expected(self.histories.centred_rating)
