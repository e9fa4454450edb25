"""What the model is asked.

Training, evaluation and serving each build a `Query`, and hand it to the same code.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, Rows, starts_of, take_runs
from megusta_recommender.core.event_log import NO_EVENTS, EventLog
from megusta_recommender.core.kernels import Codes, Vector
from megusta_recommender.core.recent_events import (
    KIND,
    RecentEvents,
    after_changes_of_mind,
    entries_of,
    interests_beside,
)
from megusta_recommender.data.dataset import CLICK, DISMISS, RatingScale, Reviews, today
from megusta_recommender.data.preferences import Preferences


@dataclass(frozen=True)
class Histories:
    """What some people have reviewed.

    History `i` is entries `offsets[i]` to `offsets[i + 1]`, oldest first, with no restaurant twice.
    """

    offsets: NDArray[np.int64]
    restaurant: NDArray[np.int32]
    centred_rating: Floats  # see RatingScale.centred; NaN is a visit without a rating
    day: NDArray[np.float64]  # NaN where there is no date

    @classmethod
    def of(cls, reviews: Reviews, scale: RatingScale, users: int) -> Self:
        """Returns one history for each of `users` user rows."""
        ordered = reviews[
            np.lexsort((reviews.restaurant, np.nan_to_num(reviews.day, nan=-np.inf), reviews.user))
        ]
        offsets = starts_of(np.bincount(ordered.user, minlength=users))
        return cls(offsets, ordered.restaurant, scale.centred(ordered.rating), ordered.day)

    @classmethod
    def between(cls, log: EventLog, starts: Rows, ends: Rows, scale: RatingScale) -> Self:
        """Returns one history for each stretch of the log, from `starts` up to `ends`."""
        offsets, entries = log.reviews_between(starts, ends)
        return cls(offsets, log.restaurant[entries], scale.centred(log.rating[entries]), log.day[entries])

    @classmethod
    def single(cls, restaurant: NDArray[np.int32], centred_rating: Floats, day: NDArray[np.float64]) -> Self:
        return cls(np.array([0, len(restaurant)]), restaurant, centred_rating, day)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Rows) -> Self:
        return self.with_entries(*take_runs(self.offsets, rows))

    def with_entries(self, offsets: NDArray[np.int64], entries: Rows) -> Self:
        """Returns new histories, laid out by `offsets`, that are made of these entries."""
        return type(self)(offsets, self.restaurant[entries], self.centred_rating[entries], self.day[entries])

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owner(self) -> NDArray[np.int64]:
        """The history that each entry belongs to."""
        return np.arange(len(self)).repeat(self.lengths)


@dataclass(frozen=True)
class StoredHistories(Arrays):
    """Every user's history, laid out as in `Histories` but with the ratings as they were given."""

    offsets: NDArray[np.int64]
    restaurant: NDArray[np.int32]
    rating: Floats
    day: NDArray[np.float64]


class Moment(NamedTuple):
    """The time that a query is asked at."""

    day: float  # since 1970, in UTC
    utc_offset: float = np.nan  # the hours that the local clock is ahead, if that is known


class Rises(NamedTuple):
    """The restaurants that have risen in everyone's live events, the most risen first."""

    rows: Codes
    visitors: Vector  # recent ones, of each
    expected: Vector
    prior: Vector  # visitors' worth of no change
    fading: Vector  # [B]: how much of both is left at each person's moment


@dataclass(frozen=True)
class Query:
    """All that is known of B people's requests, apart from the candidates.

    An array has a row for each person. Whatever else a request may say is one more field, and then reaches
    every stage. It also belongs in `contents`, unless the request has it as it is.
    """

    histories: Histories
    users: Rows  # [B]: rows of the version's users, or -1. Only a ranker's id embeddings read them.
    photo: Floats | None = None  # [B, width]: the features of a photo that the candidates are seen in
    events: RecentEvents | None = None  # with the time of the query
    position: NDArray[np.float64] | None = None  # [B, 3], as in the catalogue
    rises: Rises | None = None

    @classmethod
    def of_users(cls, everyone: Histories, users: Rows, photo: Floats | None = None) -> Self:
        """Asks for these users, with their histories. One who has none is a stranger."""
        return cls(everyone.take(users), np.where(everyone.lengths[users] > 0, users, -1), photo)

    @classmethod
    def of_profiles(
        cls,
        profiles: Sequence["UserProfile"],
        photo: Floats | None = None,
        moments: Sequence[Moment] | None = None,
    ) -> Self:
        """Asks for these people, each at their moment. Without moments it is now, at an hour unknown."""
        users, histories = np.array([profile.row for profile in profiles]), profiles[0].history
        if len(profiles) > 1:
            each = [profile.history for profile in profiles]
            columns = zip(*((one.restaurant, one.centred_rating, one.day) for one in each), strict=True)
            histories = Histories(
                starts_of([len(one.restaurant) for one in each]), *map(np.concatenate, columns)
            )
        logs = [profile.events or NO_EVENTS for profile in profiles]
        if moments is None and all(log is NO_EVENTS for log in logs):
            return cls(histories, users, photo)
        log = logs[0] if len(logs) == 1 else EventLog.concatenate(logs)
        day, utc_offset = np.array(moments or [Moment(today())] * len(logs)).T.copy()
        events = RecentEvents.of(log, log.offsets[:-1], log.offsets[1:], day, utc_offset.astype(np.float32))
        return cls(histories, users, photo).with_events(events)

    def with_events(self, events: RecentEvents) -> Self:
        """Adds the events, and takes back each dislike whose author has kept returning since."""
        own = self.histories
        ratings = after_changes_of_mind(events, own.offsets, own.restaurant, own.centred_rating)
        histories = Histories(own.offsets, own.restaurant, ratings, own.day)
        return type(self)(histories, self.users, self.photo, events, self.position, self.rises)

    def tastes(self) -> tuple[Histories, Floats | None]:
        """Returns the histories with what was only clicked on or saved, and if any was, their weights."""
        own, events = self.histories, self.events
        if events is None or not (events.table[:, KIND] >= CLICK).any():
            return own, None
        offsets, restaurant, entries, weights = interests_beside(events, own.offsets, own.restaurant)
        rating, day = np.append(own.centred_rating, np.float32("nan")), np.append(own.day, np.nan)
        return Histories(offsets, restaurant, rating[entries], day[entries]), weights

    def dismissed(self) -> Rows:
        """Returns the restaurants that any of these people has dismissed."""
        events = self.events
        return np.zeros(0, int) if events is None else events.restaurant[events.table[:, KIND] == DISMISS]

    def contents(self, person: int, with_clock: bool) -> list[object]:
        """Returns plain values that are equal for two people only if the model is asked the same of them.

        The position and the photo are left out, as a request has those as they are.
        """
        own, events, rises = self.histories, self.events, self.rises
        span = slice(own.offsets.item(person), own.offsets.item(person + 1))
        arrays: list[NDArray[Any]] = [own.restaurant[span], own.centred_rating[span], own.day[span]]
        if events is not None and (len((entries := entries_of(events, person))[0]) or with_clock):
            arrays += [*entries, events.clock[person] if with_clock else events.clock[:0]]
        if rises is not None:
            arrays += [*rises[:-1], rises.fading[person : person + 1]]
        return [self.users.item(person), *map(np.ndarray.tobytes, arrays)]

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Rows) -> Self:
        own: dict[str, Any] = {
            name: each.take(rows, 0) for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        events = None if self.events is None else self.events.take(rows)
        rises = None if self.rises is None else self.rises._replace(fading=self.rises.fading[rows])
        return replace(self, histories=self.histories.take(rows), events=events, rises=rises, **own)

    def chunks(self, size: int) -> Iterator[tuple[Rows, Self]]:
        """Yields runs of `size` people, each with its rows."""
        for start in range(0, len(self), size):
            yield (rows := np.arange(start, min(start + size, len(self)))), self.take(rows)


@dataclass(frozen=True)
class UserProfile:
    """One person, as a request finds them."""

    row: int  # among the version's users, or -1
    history: Histories
    ratings: Floats  # the history's, on the data's own scale
    events: EventLog | None = None  # all of theirs, or None if the history says all that they do
    preferences: Preferences | None = None

    @property
    def is_known(self) -> bool:
        return len(self.ratings) > 0 or bool((self.events and len(self.events.kind)) or self.preferences)


def as_given(rating: float) -> float | None:
    """Returns a rating without the digits that single precision has added, or None for a visit."""
    return None if np.isnan(rating) else float(f"{rating:.7g}")
