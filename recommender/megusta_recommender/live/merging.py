"""Merges the store's events with those of DATA or of a version, for training and for serving alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.data.dataset import KINDS, VISIT, Events, RatingScale, Restaurant, Reviews, is_visit
from megusta_recommender.data.local_time import utc_offsets, utc_offsets_of_local
from megusta_recommender.data.precedence import UNDATED, is_superseded, supersedes
from megusta_recommender.store.event_writer import RESEND_DAYS
from megusta_recommender.store.queries import CANCELLED, COUNTED, COUNTING_REVIEW, RESTAURANT_ID

ROUNDING = 1e-8  # days, or about a millisecond


@dataclass(frozen=True)
class NumberedEvents(Events):
    """Holds events with a number each, which orders those of one moment."""

    number: NDArray[np.int64]

    def extended(self, more: Events) -> Self:
        """Returns these events followed by `more`, and copies nothing if there are none."""
        if not len(more):
            return self
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(more).values(), strict=True)))


@dataclass(frozen=True)
class LiveEvents(NumberedEvents):
    """Holds rows of the store. One that was sent without a date has the day of its arrival."""

    role: NDArray[np.int8]  # see `queries.ROLES`
    until: NDArray[np.float64]  # see `LiveReview`
    is_undated: Mask
    first_change: NDArray[np.int64]

    @classmethod
    def of(
        cls, rows: Sequence[Any], user: NDArray[np.int32], restaurant: NDArray[np.int32], scale: RatingScale
    ) -> Self:
        """Converts rows of `queries`, and leaves out those whose restaurant is -1.

        The offsets are as they were sent, until `localised` completes them.
        """
        table: Any = np.array([row[:RESTAURANT_ID] for row in rows], float).reshape(-1, RESTAURANT_ID)
        known = restaurant >= 0
        role, number, kind, rating, day, offset, arrived, until, first_change = table[known].T
        return cls(
            user[known],
            restaurant[known],
            # A rating that was given on another version's scale tells only of a visit.
            np.where((scale.low <= rating) & (rating <= scale.high), rating, np.nan).astype(np.float32),
            np.where(np.isnan(day), arrived, day),
            kind.astype(np.int8),
            (offset / 3600).astype(np.float32),
            number.astype(np.int64),
            role.astype(np.int8),
            until.copy(),
            np.isnan(day),
            np.fmax(first_change, 0).astype(np.int64),
        )

    def aligned(
        self, held: Events, restaurant_in: Callable[[int], Restaurant], change: float = math.inf
    ) -> Self:
        """Gives each event the time of a held one that is the same, but was dated in another way.

        A time without a zone is UTC here, and may have been local in DATA. An event without a date came soon
        after it happened, and can be held only if it came by `change`.
        """
        may_be_held = (self.role != COUNTING_REVIEW) & (self.first_change <= change)
        is_unsure = np.where(self.is_undated, may_be_held, self._has_time & np.isnan(self.utc_offset))
        if not len(rows := np.flatnonzero(is_unsure)):
            return self
        live = self[rows]
        keys = np.unique(_kind_keys(live))
        if not len(held := held[is_among(_kind_keys(held), keys) & ~np.isnan(held.day)]):
            return self
        # Complex numbers sort by both parts at once, and those of different keys are far apart.
        points, wanted = (keys.searchsorted(_kind_keys(each)) + 1j * each.day for each in (held, live))
        points.sort()
        as_sent = _nearest_day(points, wanted, np.where(live.is_undated, RESEND_DAYS, ROUNDING))
        offsets = utc_offsets_of_local(*live._times_and_restaurants(restaurant_in)).astype(float)
        as_local = _nearest_day(points, wanted - 1j * offsets / 24 * ~live.is_undated, ROUNDING)
        found, day = np.where(np.isnan(as_sent), as_local, as_sent), self.day.copy()
        day[rows] = np.where(np.isnan(found), live.day, found)
        until = np.where(self.until == self.day, day, np.maximum(self.until, day))
        return replace(self, day=day, until=until)

    def localised(self, restaurant_in: Callable[[int], Restaurant]) -> Self:
        """Gives the restaurant's offset to each time that came in UTC. A date alone has none."""
        if not (rows := self._has_time & ~(np.abs(self.utc_offset) > 0)).any():
            return self
        offsets = self.utc_offset.copy()
        offsets[rows] = utc_offsets(*self[rows]._times_and_restaurants(restaurant_in))
        return replace(self, utc_offset=offsets)

    @property
    def _has_time(self) -> Mask:
        return np.asarray(self.is_undated | (self.until == self.day) | (self.day % 1 > 0))

    def _times_and_restaurants(
        self, restaurant_in: Callable[[int], Restaurant]
    ) -> tuple[NDArray[np.float64], Rows, list[Restaurant]]:
        distinct, rows = np.unique(self.restaurant, return_inverse=True)
        return self.day, rows, list(map(restaurant_in, distinct.tolist()))


def _kind_keys(events: Events) -> NDArray[np.int64]:
    """Numbers each pair and kind. A version without a log cannot tell reviews from visits."""
    return np.asarray(events.pair_keys() * len(KINDS) + np.maximum(events.kind, VISIT))


def _nearest_day(points: NDArray[Any], wanted: NDArray[Any], within: Any) -> NDArray[np.float64]:
    """Returns the day of the point that is nearest to each wanted one, or NaN if none is `within` reach."""
    at = points.searchsorted(wanted)
    before, after = points.take(at - 1, mode="clip"), points.take(at, mode="clip")
    nearest = np.where(abs(before - wanted) <= abs(after - wanted), before, after)
    return np.where(abs(nearest - wanted) <= within, nearest.imag, np.nan)


def columns_of(events: Events) -> tuple[Any, Any, Any, Any, Any, Any]:
    """Returns the columns that all events have."""
    return events.user, events.restaurant, events.rating, events.day, events.kind, events.utc_offset


def is_among(values: NDArray[Any], wanted: NDArray[Any]) -> Mask:
    """Does what `np.isin` does, in a fifth of its time for the few values of one request."""
    if len(wanted) > 16:
        return np.isin(values, wanted)
    found = np.zeros(len(values), bool)
    for value in set(wanted.tolist()):
        found |= values == value
    return found


def replaced_rows(held: Events, live: LiveEvents) -> Rows:
    """Finds the held events that live ones stand for, as DATA or a version may have them already.

    Each live event, counted or cancelled, takes one that is equal in pair, kind, rating and date.
    """
    live = live[(live.role == COUNTED) | (live.role == CANCELLED)]
    rows = np.flatnonzero(
        is_among(held.restaurant, live.restaurant)
        if np.isnan(live.day).any()
        else is_among(held.day, live.day)
    )
    if len(rows):
        rows = rows[is_among(held[rows].pair_keys(), live.pair_keys())]
    if not len(rows):
        return rows
    both = Events(*columns_of(live)).extended(Events(*columns_of(held))[rows])
    keys = both.pair_keys(), both.kind, np.fmax(both.rating, -np.inf), np.fmax(both.day, UNDATED)
    order = np.lexsort(keys)  # it is stable, so each run of equal events begins with its live ones
    begins = np.append(True, np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0))
    run, is_live = begins.cumsum() - 1, order < len(live)
    position = np.arange(len(order)) - np.flatnonzero(begins)[run]
    taken = ~is_live & (position < 2 * np.bincount(run, is_live)[run])
    return np.asarray(rows[order[taken] - len(live)])


def reviews_among(events: Events, dated: bool) -> Reviews:
    """Returns the reviews that these events come to. `dated` tells whether the model has dates."""
    visits = Reviews(*columns_of(events))[is_visit(events.kind)]
    visits = visits[visits.pair_keys().argsort(kind="stable")]
    return dated_if(dated, visits[~is_superseded(visits)])


class Contest(NamedTuple):
    """Tells what counts where the store has a review, with a row for each of its reviews."""

    reviews: Reviews
    won: Mask  # the store's counts
    contested: Mask  # marks the held reviews that these replace


def contest(held: Events, live: LiveEvents, dated: bool) -> Contest:
    """Lays the store's reviews over the held ones. `dated` tells whether the model has dates."""
    reviews, won, keys = Reviews(*columns_of(live)), np.ones(len(live), bool), live.pair_keys()
    if (contested := is_among(held.pair_keys(), keys)).any():
        old, order = held[contested], keys.argsort()
        rows = order[keys.searchsorted(old.pair_keys(), sorter=order)]
        new, old_day = live[rows], np.fmax(old.day, UNDATED)
        won[rows] = wins = supersedes(~np.isnan(new.rating), new.until, ~np.isnan(old.rating), old_day)
        reviews = Reviews(*(column.copy() for column in columns_of(live)))
        sent_again = new.is_undated & (new.day < old_day)  # since the held one's date
        reviews.day[rows[sent_again]] = old_day[sent_again]
        for column, old_column in zip(columns_of(reviews), columns_of(old), strict=True):
            column[rows[~wins]] = old_column[~wins]
    return Contest(dated_if(dated, reviews), won, contested)


def dated_if(dated: bool, reviews: Reviews) -> Reviews:
    """Returns the reviews, without their dates unless the model has dates."""
    if dated:
        return reviews
    return replace(
        reviews, day=np.full_like(reviews.day, np.nan), utc_offset=np.full_like(reviews.rating, np.nan)
    )
