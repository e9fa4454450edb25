"""Defines a test set of held-out reviews, and the form in which every system predicts them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from megusta_recommender.data.dataset import Dataset, Reviews
from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.histories import Histories
from megusta_recommender.requests import MOST_ITEMS
from megusta_recommender.signals.evidence import Evidence
from megusta_training.splitting import Fold, folds

DEPTH = 20  # how much of a list is read
TUNING_USERS = 3_000
STRONG_DISLIKE = -0.4  # a grade below this is two stars of five, or fewer

Role = Literal["model", "version", "against", "ablation", "baseline"]
OTHER_SYSTEMS = ("version", "against")


@dataclass(frozen=True)
class Predictions:
    """Holds one system's lists and like scores for a test set. What it cannot predict is None."""

    name: str
    role: Role
    about: str
    lists: Rows | None = None  # [users, DEPTH] places, best first, padded with -1
    new_lists: Rows | None = None  # [new_place_users, new_places], in the same way
    score: Floats | None = None  # the chance of a like, for each held-out review
    predicted_like: Mask | None = None
    covered: Mask | None = None  # by user row: those that it has a list for, if not all


@dataclass(frozen=True)
class TestSet:
    """Holds the held-out reviews, and the training data that every system may know."""

    train: Dataset  # with only the reviews that a model may learn from
    catalogue: Catalogue
    reviews: Reviews  # the held-out ones
    hidden: Mask  # places whose reviews were withheld to make them new: they are kept out of the lists
    seed: int

    @classmethod
    def of_fold(cls, dataset: Dataset, catalogue: Catalogue, fold: Fold, rows: Mask, seed: int) -> Self:
        """Builds the test set of the reviews that `rows` marks, with the fold's training reviews."""
        train = replace(dataset, reviews=dataset.reviews[fold.known])
        return cls(train, catalogue, dataset.reviews[rows], fold.hidden, seed)

    def sample(self, most: int) -> Self:
        """Keeps at most `most` users who have a history, and as many who have none."""
        users = np.random.default_rng(self.seed).permutation(self.users)
        returning = self.evidence.histories.lengths[users] > 0
        kept = np.append(users[returning][:most], users[~returning][:most])
        return replace(self, reviews=self.reviews[np.isin(self.reviews.user, kept)])

    def validation_set(self, hiding: float = 0) -> Self:
        """Cuts another set from the training reviews alone, on which to choose a baseline's settings."""
        reviews, market = self.train.reviews, self.evidence.region[:-1]
        (fold,) = folds(reviews, np.ones(len(reviews), bool), market, 1, 0.1, hiding, self.seed)
        return self.of_fold(self.train, self.catalogue, fold, fold.asked, self.seed).sample(TUNING_USERS)

    @cached_property
    def evidence(self) -> Evidence:
        histories = Histories.of(self.train.reviews, self.train.scale, len(self.train.user_ids))
        return Evidence(histories, self.catalogue, self.seed)

    @cached_property
    def users(self) -> Rows:
        return np.unique(self.reviews.user)

    @cached_property
    def place_ids(self) -> list[str]:
        return [place.restaurant_id for place in self.train.restaurants]

    @cached_property
    def closed(self) -> Mask:
        return np.array([place.closed for place in self.train.restaurants], bool)

    @cached_property
    def unlisted(self) -> Mask:
        """The places that no system may list, and whose held-out reviews count in no list's metrics."""
        return self.hidden | self.closed

    @cached_property
    def new_places(self) -> Rows:
        """The places without a training review, which are also ranked among themselves: one list at most."""
        unreviewed = self.hidden if self.hidden.any() else self.evidence.counts[:-1] == 0
        places = np.flatnonzero(unreviewed & ~self.closed)
        return np.sort(np.random.default_rng(self.seed).permutation(places)[:MOST_ITEMS])

    @cached_property
    def new_place_users(self) -> Rows:
        """The users with a history who liked a new place."""
        return np.unique(self.reviews.user[self.relevant_new])

    @property
    def only_new(self) -> bool:
        """Whether every held-out review is of a place that has no training review."""
        return not self.evidence.counts[self.reviews.place].any()

    # Each of the rest has an entry for every held-out review.

    @cached_property
    def history_length(self) -> Rows:
        """The number of training reviews by its author."""
        return self.evidence.histories.lengths[self.reviews.user]

    @cached_property
    def rated(self) -> Mask:
        return ~np.isnan(self.reviews.rating)

    @cached_property
    def relevant(self) -> Mask:
        """Whether it is a like, or a visit without a rating."""
        return ~(self.train.scale.grade(self.reviews.rating) < 0)

    @cached_property
    def disliked(self) -> Mask:
        """Whether it is a strong dislike."""
        return self.train.scale.grade(self.reviews.rating) < STRONG_DISLIKE

    @cached_property
    def listable(self) -> Mask:
        """Whether its place may be listed."""
        return ~self.unlisted[self.reviews.place]

    @cached_property
    def relevant_new(self) -> Mask:
        """Whether it is a like of a new place, by a user with a history."""
        return self.relevant & (self.history_length > 0) & np.isin(self.reviews.place, self.new_places)

    def filter_lists(self, lists: Rows) -> Rows:
        """Keeps the first `DEPTH` places of each list that are neither unlisted nor reviewed by its user."""
        train, places = self.train.reviews, np.int64(len(self.hidden))
        visited = np.isin(self.users[:, None] * places + lists, train.user * places + train.place)
        lists = np.where(visited | self.unlisted[lists], -1, lists)
        return np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable"), 1)[:, :DEPTH]
