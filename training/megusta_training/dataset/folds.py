"""Defines a fold: which reviews and events are fitted on, and which are then predicted."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from megusta_recommender.core.arrays import Mask
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.data.dataset import Dataset, Reviews


class Timeline(NamedTuple):
    """Marks the entries of everyone's log that come before a fold's window of time, and those within it."""

    log: EventLog
    train: Mask
    test: Mask


@dataclass(frozen=True)
class Fold:
    """Marks the reviews that signals are fitted on, and those that they then predict.

    Where people return, a user and restaurant have events on both sides of a cut, so the fold has a timeline.
    `train` then marks the pairs with no later event, and `test` those that begin in the window.
    """

    train: Mask  # by review
    test: Mask  # by review
    hidden: Mask  # by restaurant: none of its reviews is in `train`
    timeline: Timeline | None = None

    def for_users(self, dataset: Dataset, users: Mask) -> Self:
        """Returns the fold that tests on these users alone."""
        if timeline := self.timeline:
            timeline = timeline._replace(test=timeline.test & users.repeat(np.diff(timeline.log.offsets)))
        return replace(self, test=self.test & users[dataset.reviews.user], timeline=timeline)

    def training_data(self, dataset: Dataset) -> Dataset:
        """Returns the data set as it was before the fold's test reviews."""
        if not self.timeline:
            return with_reviews(dataset, self.train)
        log = self.timeline.log.only(self.timeline.train)
        events, (_, counting) = log.events(), log.reviews_between(log.offsets[:-1], log.offsets[1:])
        return replace(dataset, events=events, reviews=Reviews(**vars(events[counting])))


def with_reviews(dataset: Dataset, kept: Mask) -> Dataset:
    """Keeps some reviews. All that a user did at a restaurant goes with their review of it."""
    events, reviews = dataset.events, dataset.reviews[kept]
    if events is dataset.reviews:
        return replace(dataset, events=reviews, reviews=reviews)
    dropped = np.isin(events.pair_keys(), dataset.reviews.pair_keys()[~kept])
    return replace(dataset, events=events[~dropped], reviews=reviews)
