"""The reviews that signals are fitted on, with what several of them derive from those."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats, Rows, groups
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.histories import Histories
from megusta_recommender.signals.clock import today
from megusta_recommender.signals.regions import split_into_regions

USER_SHRINKAGE = 3.0  # in reviews
PLACE_SHRINKAGE = 8.0
INTEREST_RANK = 48
MEMORY = 365  # days in which a review loses half its say on which places go together


@dataclass(frozen=True)
class Evidence:
    histories: Histories
    catalogue: Catalogue
    seed: int

    @property
    def rows(self) -> int:
        """How long a learned table is: its last row stands for any place added after training."""
        return len(self.catalogue) + 1

    def per_place(self, weights: NDArray[Any] | None = None) -> NDArray[np.float64]:
        return np.bincount(self.histories.place, weights, self.rows).astype(np.float64)

    @cached_property
    def counts(self) -> NDArray[np.float64]:
        return self.per_place()

    @cached_property
    def liked(self) -> NDArray[np.bool_]:
        """For each entry. A visit without a rating counts in the place's favour."""
        return ~(self.histories.grade < 0)

    @cached_property
    def age(self) -> NDArray[np.float64]:
        """For each entry, in days; NaN without a date. Each region has its own clock: exports end apart."""
        age = self.histories.day.copy()
        for entries in groups(self.region[self.histories.place]):
            age[entries] = np.maximum(today(age[entries]) - age[entries], 0)
        return age

    def freshness(self, half_life: float) -> NDArray[np.float64]:
        """For each entry, from 1 today towards 0. An undated one gets its region's mean."""
        region, dated = self.region[self.histories.place], ~np.isnan(self.age)
        fresh = np.exp2(-self.age / half_life)
        usual = (np.bincount(region, np.nan_to_num(fresh)) + 1) / (np.bincount(region, dated) + 1)
        return np.where(dated, fresh, usual[region])

    def matrix(self, weights: NDArray[Any]) -> Any:
        """Sparse, users × rows, with a weight for each entry."""
        from scipy.sparse import csr_array

        entries = (weights.astype(np.float32), self.histories.place, self.histories.offsets)
        return csr_array(entries, shape=(len(self.histories), self.rows)).tocsc()

    @cached_property
    def regions(self) -> list[Rows]:
        return split_into_regions(self.matrix(np.ones(len(self.histories.place)))[:, :-1], self.catalogue)

    @cached_property
    def region(self) -> NDArray[np.int32]:
        region = np.full(self.rows, -1, np.int32)
        for number, members in enumerate(self.regions):
            region[members] = number
        return region

    @cached_property
    def shared_visits(self) -> list[Any]:
        """For each region, sparse: users with several reviews × its places.

        Old visits count for less, and so do a heavy user's, each of which says less about the others.
        """
        lengths = self.histories.lengths[self.histories.owner]
        visits = self.matrix(np.sqrt(self.freshness(MEMORY) / (lengths + 1)) * (lengths > 1))
        visits.eliminate_zeros()
        parts = (visits[:, members] for members in self.regions)
        return [part.tocsr()[np.unique(part.indices)] for part in parts]

    @cached_property
    def interest_factors(self) -> Floats:
        """[rows, rank]: a truncated SVD of all visits, on one footing for every region."""
        from sklearn.utils.extmath import randomized_svd

        interest = (1 + self.liked) / 2
        visits = self.matrix(interest / np.sqrt(self.histories.lengths[self.histories.owner] + 1))
        damping = (1 / np.sqrt(self.per_place(interest) + 3)).astype(np.float32)
        rank = min(INTEREST_RANK, *visits.shape)
        axes = randomized_svd(visits.multiply(damping), rank, n_iter=4, random_state=self.seed)[2]
        return np.ascontiguousarray(axes.T * np.sqrt(self.rows / rank), np.float32)

    def against_region(self, totals: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each place's total over the mean of its region, which does not grow with the data."""
        means = np.array([totals[members].mean() for members in self.regions] + [totals.mean()])
        return np.asarray(totals / np.maximum(means[self.region], 1e-9))

    def expected(self, values: NDArray[Any], weights: NDArray[Any] | float = 1.0) -> Floats:
        """What a typical user would give each place, from a value for each rated entry.

        Alternates between users' and places' shrunken offsets (Koren, 2010), so that a place is not marked
        down for drawing harsh reviewers.
        """
        owner, place = self.histories.owner, self.histories.place
        rated = ~np.isnan(self.histories.grade)
        values, weights = np.where(rated, values, 0.0), rated * weights
        region = self.region[place]
        overall = (values @ weights) / max(weights.sum(), 1e-9)
        sums = [np.bincount(region, each, len(self.regions) + 1) for each in (values * weights, weights)]
        mean = ((sums[0] + 100 * overall) / (sums[1] + 100))[self.region]
        per_user, per_place = np.bincount(owner, rated) + USER_SHRINKAGE, self.per_place(weights)
        expected = mean
        for _ in range(4):
            leniency = np.bincount(owner, rated * (values - expected[place])) / per_user
            offsets = self.per_place(weights * (values - mean[place] - leniency[owner]))
            expected = mean + offsets / (per_place + PLACE_SHRINKAGE)
        return np.asarray(expected, np.float32)

    @cached_property
    def expected_grade(self) -> Floats:
        return self.expected(self.histories.grade)
