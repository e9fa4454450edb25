"""What every contender may know, the held-out reviews that it is asked about, and the form of its answers."""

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
PRACTICE_USERS = 3_000
STRONG_DISLIKE = -0.4  # a grade below this is two stars of five, or fewer

Role = Literal["model", "version", "against", "ablation", "baseline"]
OTHER_SYSTEMS = ("version", "against")


@dataclass(frozen=True)
class Answers:
    name: str
    role: Role
    about: str
    lists: Rows | None = None  # [exam.users, DEPTH] places, best first, padded with -1
    new_lists: Rows | None = None  # [exam.explorers, len(exam.new)], likewise
    score: Floats | None = None  # the chance of a like, for each review asked
    said_like: Mask | None = None
    covered: Mask | None = None  # by user row: those that it has a list for, if not all


@dataclass(frozen=True)
class Exam:
    dataset: Dataset  # with only the reviews that are known
    catalogue: Catalogue
    asked: Reviews
    hidden: Mask  # places whose reviews were withheld to make them new: they are kept out of the lists
    seed: int

    @classmethod
    def cut(cls, dataset: Dataset, catalogue: Catalogue, fold: Fold, asked: Mask, seed: int) -> Self:
        known = replace(dataset, reviews=dataset.reviews[fold.known])
        return cls(known, catalogue, dataset.reviews[asked], fold.hidden, seed)

    def sampled(self, most: int) -> Self:
        """With at most `most` users who have a history, and as many who have none."""
        users = np.random.default_rng(self.seed).permutation(self.users)
        returning = self.evidence.histories.lengths[users] > 0
        kept = np.append(users[returning][:most], users[~returning][:most])
        return replace(self, asked=self.asked[np.isin(self.asked.user, kept)])

    def practice(self, hiding: float = 0) -> Self:
        """An exam cut from the known reviews alone, for choosing a baseline's settings."""
        reviews, market = self.dataset.reviews, self.evidence.region[:-1]
        (fold,) = folds(reviews, np.ones(len(reviews), bool), market, 1, 0.1, hiding, self.seed)
        return self.cut(self.dataset, self.catalogue, fold, fold.asked, self.seed).sampled(PRACTICE_USERS)

    @cached_property
    def evidence(self) -> Evidence:
        known = self.dataset
        return Evidence(
            Histories.of(known.reviews, known.scale, len(known.user_ids)), self.catalogue, self.seed
        )

    @cached_property
    def users(self) -> Rows:
        return np.unique(self.asked.user)

    @cached_property
    def place_ids(self) -> list[str]:
        return [place.restaurant_id for place in self.dataset.restaurants]

    @cached_property
    def closed(self) -> Mask:
        return np.array([place.closed for place in self.dataset.restaurants], bool)

    @cached_property
    def unlisted(self) -> Mask:
        """The places that no contender may list, and whose held-out reviews count in no list's figures."""
        return self.hidden | self.closed

    @cached_property
    def new(self) -> Rows:
        """Places without a known review, which are also ranked among themselves: one list's worth at most."""
        unreviewed = self.hidden if self.hidden.any() else self.evidence.counts[:-1] == 0
        places = np.flatnonzero(unreviewed & ~self.closed)
        return np.sort(np.random.default_rng(self.seed).permutation(places)[:MOST_ITEMS])

    @cached_property
    def explorers(self) -> Rows:
        """The users with a history who liked a new place."""
        return np.unique(self.asked.user[self.wanted_new])

    @property
    def only_new(self) -> bool:
        """Whether every review asked is of a place with none known."""
        return not self.evidence.counts[self.asked.place].any()

    # Each of the rest has an entry for every review asked.

    @cached_property
    def history(self) -> Rows:
        """How many of its author's reviews are known."""
        return self.evidence.histories.lengths[self.asked.user]

    @cached_property
    def rated(self) -> Mask:
        return ~np.isnan(self.asked.rating)

    @cached_property
    def wanted(self) -> Mask:
        """A like, or a visit without a rating."""
        return ~(self.dataset.scale.grade(self.asked.rating) < 0)

    @cached_property
    def unwanted(self) -> Mask:
        """A strong dislike."""
        return self.dataset.scale.grade(self.asked.rating) < STRONG_DISLIKE

    @cached_property
    def ordinary(self) -> Mask:
        """Of a place that may be listed."""
        return ~self.unlisted[self.asked.place]

    @cached_property
    def wanted_new(self) -> Mask:
        return self.wanted & (self.history > 0) & np.isin(self.asked.place, self.new)

    def eligible(self, lists: Rows) -> Rows:
        """The first `DEPTH` places of each user's list that are neither unlisted nor reviewed by them."""
        known, places = self.dataset.reviews, np.int64(len(self.hidden))
        visited = np.isin(self.users[:, None] * places + lists, known.user * places + known.place)
        lists = np.where(visited | self.unlisted[lists], -1, lists)
        return np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable"), 1)[:, :DEPTH]
