"""Deduplicates events: decides which of a user's events at one restaurant is the review that counts.

`supersedes` is the rule. `is_superseded` applies it to DATA's arrays, `LiveReview.followed_by` to events sent
live, and live/merging.py between the two. docs/live.md states the rule in words.
"""

from collections.abc import Iterable
from math import inf, nextafter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import VISIT, Events, is_visit

UNDATED = -1e9  # a day before every other


def supersedes(is_rated: Any, until: Any, old_is_rated: Any, old_day: Any) -> Any:
    """Tells whether an event takes the place of one that arrived before it, for numbers or for arrays.

    A rating beats a visit. Otherwise the newcomer wins, unless the old event's day is after `until`, the
    latest moment that the new one can be from.
    """
    return (is_rated > old_is_rated) | ((is_rated == old_is_rated) & (until >= old_day))


def is_superseded(events: Events) -> NDArray[np.bool_]:
    """Marks all but the row that counts for each pair. Events are sorted by pair and then by arrival."""
    rows, pairs, superseded = np.arange(len(events)), events.pair_keys(), np.zeros(len(events), bool)
    # Each round drops the loser of every two neighbours, which at least halves a pair's rows.
    while len(first := np.flatnonzero(pairs[:-1] == pairs[1:])):
        is_rated, day = ~np.isnan(events.rating[rows]), np.fmax(events.day[rows], UNDATED)
        losers = first + ~supersedes(is_rated[1:], day[1:], is_rated[:-1], day[:-1])[first]
        superseded[rows[losers]] = True
        rows, pairs = np.delete(rows, losers), np.delete(pairs, losers)
    return superseded


def end_of_day(day: float) -> float:
    """Returns the last moment of the day that begins at `day`."""
    return nextafter(day + 1, -inf)


class LiveReview(NamedTuple):
    """Holds as much of a live event as a review needs. All its times are in days since 1970."""

    restaurant_id: str
    rating: float | None
    day: float | None  # as sent
    arrived: float
    until: float  # the latest moment that it can be from: its time, the end of its date, or its arrival
    kind: int = VISIT
    utc_offset: int | None = None  # in seconds, if the date was sent with one
    text: str | None = None
    number: int = 0  # rises with the order of arrival

    def followed_by(self, new: "LiveReview") -> "LiveReview":
        """Returns the review that counts once `new` has arrived for the same user and restaurant."""
        is_rated, was_rated = new.rating is not None, self.rating is not None
        until = inf if new.day is None else new.until  # no stored date can be shown to be later
        if not supersedes(is_rated, until, was_rated, UNDATED if self.day is None else self.day):
            return self
        same_rating = new.rating == self.rating
        # Another undated visit is a later one, but the same rating again says nothing new.
        winner = self if same_rating and new.day == self.day and (is_rated or new.day is not None) else new
        # It must beat whatever this one beat, in DATA and in the versions that learned this one.
        until = self.until if was_rated == is_rated and self.until > new.until else new.until
        text = new.text or (self.text if same_rating else None)
        if until == winner.until and text == winner.text:
            return winner
        return winner._replace(until=until, text=text)


def reviews_that_count(events: Iterable[LiveReview]) -> list[LiveReview]:
    """Returns the review that counts for each restaurant, from one user's events in order of arrival."""
    reviews: dict[str, LiveReview] = {}
    for event in events:
        if is_visit(event.kind):
            old = reviews.get(event.restaurant_id)
            reviews[event.restaurant_id] = old.followed_by(event) if old else event
    return list(reviews.values())
