"""Defines a test set of held-out reviews, and the form in which every system predicts them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.query import Histories
from megusta_recommender.data.dataset import Dataset, Reviews, is_dislike, pair_keys
from megusta_recommender.schemas.requests import MOST_ITEMS
from megusta_training.dataset.folds import Fold, Timeline
from megusta_training.dataset.replay import Replay
from megusta_training.dataset.splits import hold_out

DEPTH = 20  # how much of a list is read
VALIDATION_USERS = 3_000
MOST_REPLAYED = 10_000  # visits
STRONG_DISLIKE = -0.4  # a centred rating below this is two stars of five, or fewer

Role = Literal["model", "version", "against", "ablation", "baseline"]
OTHER_SYSTEMS = ("version", "against")


@dataclass(frozen=True)
class Predictions:
    """Holds one system's lists and like scores for a test set. What it cannot predict is None."""

    name: str
    role: Role
    about: str
    lists: Rows | None = None  # [users, DEPTH] restaurants, best first, padded with -1
    new_lists: Rows | None = None  # [new_restaurant_users, new_restaurants], in the same way
    score: Floats | None = None  # the chance of a like, for each held-out review
    predicted_like: Mask | None = None
    covered: Mask | None = None  # by user row: those that it has a list for, if not all
    # For each replayed visit, where its restaurant stood in the top ten from 0, or -1.
    ranks_among_all: Rows | None = None
    ranks_among_new: Rows | None = None  # among those that its user had not been to


@dataclass(frozen=True)
class TestSet:
    """Holds the held-out reviews, and the training data that every system may know."""

    train: Dataset  # with only the reviews that a model may learn from
    catalogue: Catalogue
    reviews: Reviews  # the held-out ones
    hidden: Mask  # restaurants whose reviews were withheld to make them new: they are kept out of the lists
    seed: int
    timeline: Timeline | None = None  # where people return, the held-out events are replayed too
    fitted: Interactions | None = None  # of `train`, where a training already has them and what they derive

    @classmethod
    def of_fold(cls, dataset: Dataset, catalogue: Catalogue, fold: Fold, seed: int) -> Self:
        """Builds the test set of a fold's test reviews, with the data as it was before them."""
        return cls(
            fold.training_data(dataset),
            catalogue,
            dataset.reviews[fold.test],
            fold.hidden,
            seed,
            fold.timeline,
        )

    def sample(self, most: int) -> Self:
        """Keeps at most `most` users who have a history, and as many who have none."""
        users = np.random.default_rng(self.seed).permutation(self.users)
        returning = self.interactions.histories.lengths[users] > 0
        kept = np.append(users[returning][:most], users[~returning][:most])
        return replace(self, reviews=self.reviews[np.isin(self.reviews.user, kept)])

    def validation_set(self, hidden_share: float = 0) -> Self:
        """Cuts another set from the training reviews alone, on which to choose a baseline's settings."""
        fold = hold_out(self.train.reviews, self.interactions.region[:-1], 0.1, hidden_share, self.seed)
        return self.of_fold(self.train, self.catalogue, fold, self.seed).sample(VALIDATION_USERS)

    @cached_property
    def interactions(self) -> Interactions:
        if self.fitted:
            return self.fitted
        histories = Histories.of(self.train.reviews, self.train.scale, len(self.train.user_ids))
        return Interactions(histories, self.catalogue, self.seed)

    @cached_property
    def replay(self) -> Replay | None:
        """A sample of the held-out visits that a list could hold, if people return."""
        if not self.timeline:
            return None
        visits = Replay.of(self.timeline, self.train.scale, np.random.default_rng(self.seed))
        unlisted = np.where(
            visits.is_return, self.closed[visits.restaurants], self.unlisted[visits.restaurants]
        )
        return visits[~unlisted][:MOST_REPLAYED]

    @cached_property
    def users(self) -> Rows:
        return np.unique(self.reviews.user)

    @cached_property
    def restaurant_ids(self) -> list[str]:
        return [restaurant.restaurant_id for restaurant in self.train.restaurants]

    @cached_property
    def closed(self) -> Mask:
        return np.array([restaurant.closed for restaurant in self.train.restaurants], bool)

    @cached_property
    def unlisted(self) -> Mask:
        """The restaurants that no system may list, and whose held-out reviews count in no list's metrics."""
        return self.hidden | self.closed

    @cached_property
    def new_restaurants(self) -> Rows:
        """The restaurants without a training review, which are ranked among themselves: one list at most."""
        unreviewed = self.hidden if self.hidden.any() else self.interactions.counts[:-1] == 0
        restaurants = np.flatnonzero(unreviewed & ~self.closed)
        return np.sort(np.random.default_rng(self.seed).permutation(restaurants)[:MOST_ITEMS])

    @cached_property
    def new_restaurant_users(self) -> Rows:
        """The users with a history who liked a new restaurant."""
        return np.unique(self.reviews.user[self.relevant_new])

    @cached_property
    def liked_new_restaurants(self) -> int:
        return len(np.unique(self.reviews.restaurant[self.relevant_new]))

    @property
    def only_new(self) -> bool:
        """Whether every held-out review is of a restaurant that has no training review."""
        return not self.interactions.counts[self.reviews.restaurant].any()

    # Each of the rest has an entry for every held-out review.

    @cached_property
    def history_length(self) -> Rows:
        """The number of training reviews by its author."""
        return self.interactions.histories.lengths[self.reviews.user]

    @cached_property
    def rated(self) -> Mask:
        return ~np.isnan(self.reviews.rating)

    @cached_property
    def relevant(self) -> Mask:
        """Whether it is a like, or a visit without a rating."""
        return ~is_dislike(self.train.scale.centred(self.reviews.rating))

    @cached_property
    def disliked(self) -> Mask:
        """Whether it is a strong dislike."""
        return self.train.scale.centred(self.reviews.rating) < STRONG_DISLIKE

    @cached_property
    def listable(self) -> Mask:
        """Whether its restaurant may be listed."""
        return ~self.unlisted[self.reviews.restaurant]

    @cached_property
    def relevant_new(self) -> Mask:
        """Whether it is a like of a new restaurant, by a user with a history."""
        is_new = np.isin(self.reviews.restaurant, self.new_restaurants)
        return self.relevant & (self.history_length > 0) & is_new

    def filter_lists(self, lists: Rows) -> Rows:
        """Keeps each list's first `DEPTH` restaurants that are neither unlisted nor reviewed by its user."""
        visited = np.isin(pair_keys(self.users[:, None], lists), self.train.reviews.pair_keys())
        lists = np.where(visited | self.unlisted[lists], -1, lists)
        return np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable"), 1)[:, :DEPTH]
