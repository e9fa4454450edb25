"""People's events in the order of time, and what follows from that order: returns, and changes of mind."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, Mask, Rows, starts_of
from megusta_recommender.core.kernels import Codes, Days, Kernel, Kinds, Longs, Vector
from megusta_recommender.data.dataset import REVIEW, Events, is_visit
from megusta_recommender.data.precedence import supersedes

REVIEWED_WITHIN = 7.0  # days. A review so soon after a visit tells of that one, and is no return.


def log_order(events: Events) -> Rows:
    return np.lexsort((np.fmax(events.day, -np.inf), events.user))


@dataclass(frozen=True)
class EventLog(Arrays):
    """Person `i` has entries `offsets[i]` to `offsets[i + 1]`: the undated ones, then the oldest first."""

    offsets: NDArray[np.int64]
    restaurant: NDArray[np.int32]
    rating: Floats  # as in `Events`, and so are the next three
    day: NDArray[np.float64]
    kind: NDArray[np.int8]
    utc_offset: Floats
    visit_number: NDArray[np.int32]  # 1 for a first visit, more for a return, and 0 for what is no visit

    @classmethod
    def of(cls, events: Events, users: int) -> Self:
        """Returns one log for each of `users` user rows. Events of one moment keep their order."""
        events = events[log_order(events)]
        offsets = starts_of(np.bincount(events.user, minlength=users))
        restaurants = int(events.restaurant.max(initial=-1)) + 1
        numbers = _visit_numbers(offsets, events.restaurant, events.kind, events.day, restaurants)
        return cls(
            offsets, events.restaurant, events.rating, events.day, events.kind, events.utc_offset, numbers
        )

    @classmethod
    def concatenate(cls, logs: Sequence[Self]) -> Self:
        """Joins logs of one person each."""
        columns = (np.concatenate([getattr(log, each.name) for log in logs]) for each in fields(cls)[1:])
        return cls(starts_of([len(log.restaurant) for log in logs]), *columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def with_entries(self, offsets: NDArray[np.int64], entries: Rows | slice) -> Self:
        """Returns new logs, laid out by `offsets`, that are made of these entries."""
        return type(self)(offsets, *(getattr(self, each.name)[entries] for each in fields(self)[1:]))

    def of_person(self, person: int) -> Self:
        """Returns one person's log, without copying it."""
        start, end = self.offsets.item(person), self.offsets.item(person + 1)
        return self.with_entries(np.array([0, end - start]), slice(start, end))

    def only(self, entries: Mask) -> Self:
        """Returns the same people's logs, with only the entries that are marked."""
        return self.with_entries(starts_of(entries)[self.offsets], np.flatnonzero(entries))

    def gaps(self) -> NDArray[np.float64]:
        """Returns by entry the days since the person's entry before, and NaN for their first."""
        gaps = np.append(np.diff(self.day, prepend=np.nan), np.nan)
        gaps[self.offsets] = np.nan
        return gaps[:-1]

    def reviews_between(self, starts: Rows, ends: Rows) -> tuple[NDArray[np.int64], Rows]:
        """Returns the offsets and the entries of the reviews that count in each stretch of the log."""
        restaurants = int(self.restaurant.max(initial=-1)) + 1
        return _reviews_between(starts, ends, self.restaurant, self.rating, self.kind, restaurants)

    def events(self) -> Events:
        """Returns the entries as events, whose users are the people's numbers here."""
        user = np.arange(len(self), dtype=np.int32).repeat(np.diff(self.offsets))
        return Events(user, self.restaurant, self.rating, self.day, self.kind, self.utc_offset)


NO_EVENTS = EventLog(
    np.zeros(2, np.int64), *(np.zeros(0, each) for each in ("i4", "f4", "f8", "i1", "f4", "i4"))
)


@Kernel
def _visit_numbers(offsets: Longs, restaurant: Codes, kind: Kinds, day: Days, restaurants: int) -> Codes:
    numbers, visits, last_day = (
        np.zeros(len(kind), np.int32),
        np.zeros(restaurants, np.int32),
        np.empty(restaurants),
    )
    for person in range(len(offsets) - 1):
        for entry in range(offsets[person], offsets[person + 1]):
            row = restaurant[entry]
            is_apart = (
                kind[entry] != REVIEW or not visits[row] or day[entry] - last_day[row] >= REVIEWED_WITHIN
            )
            if is_visit(kind[entry]) and is_apart:
                visits[row] += 1
                numbers[entry], last_day[row] = visits[row], day[entry]
        for entry in range(offsets[person], offsets[person + 1]):
            visits[restaurant[entry]] = 0
    return numbers


@Kernel
def _reviews_between(
    starts: Longs, ends: Longs, restaurant: Codes, rating: Vector, kind: Kinds, restaurants: int
) -> tuple[Longs, Longs]:
    room = 0
    for stretch in range(len(starts)):
        room += min(ends[stretch] - starts[stretch], restaurants)
    offsets, entries, counting = (
        np.zeros(len(starts) + 1, np.int64),
        np.empty(room, np.int64),
        np.full(restaurants, -1),
    )
    found = 0
    for stretch in range(len(starts)):
        for entry in range(starts[stretch], ends[stretch]):
            old = counting[restaurant[entry]]
            # The log is in the order of time already, so the dates decide nothing.
            is_newer = old < 0 or supersedes(not np.isnan(rating[entry]), 0, not np.isnan(rating[old]), 0)
            if is_visit(kind[entry]) and is_newer:
                counting[restaurant[entry]] = entry
        for entry in range(starts[stretch], ends[stretch]):
            if counting[restaurant[entry]] == entry:
                entries[found], counting[restaurant[entry]], found = entry, -1, found + 1
        offsets[stretch + 1] = found
    return offsets, entries[:found]
