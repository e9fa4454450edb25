"""A person's latest events as they look from the moment of a query. Nothing later can be among them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Rows, take_runs
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.core.kernels import Codes, Days, Kernel, Kinds, Longs, Matrix, Vector, helper
from megusta_recommender.data.dataset import CLICK, DISMISS, SAVE, is_dislike, is_visit

LATEST_VISITS, LATEST_INTERESTS = 1000, 100  # of each person, that are read
DAY_BEGINS = 4 / 24  # a meal after midnight belongs to the evening before
CLICK_WEIGHT, SAVE_WEIGHT = 0.25, 0.6  # of a visit, in what they say of a person's taste
CHANGE_OF_MIND = 3  # returns after a dislike, which make it a like

# The columns of `RecentEvents.table`: the local hour, the weekday from Monday's 0, the days before the query,
# and three that are as in the log. Hour and weekday are NaN where unknown.
HOUR, WEEKDAY, AGE, KIND, VISIT_NUMBER, IS_RATED = range(6)
UTC_HOUR = 2  # the third column of `RecentEvents.clock`, after hour and weekday


class RecentEvents(NamedTuple):
    """Holds B people's latest visits, clicks and saves, and each dismissal that stands, the newest first.

    Person `i` has entries `offsets[i]` to `offsets[i + 1]`.
    """

    offsets: Longs
    restaurant: Codes  # [entries]
    table: Matrix  # [entries, 6]
    clock: Matrix  # [B, 3]: the time of the query

    @classmethod
    def of(
        cls,
        log: EventLog,
        starts: Rows,
        ends: Rows,
        day: NDArray[np.float64],
        utc_offset: NDArray[np.float32],
    ) -> Self:
        """Reads each person's entries of the log, from `starts` up to `ends`, as of their `day`."""
        columns = log.restaurant, log.rating, log.day, log.kind, log.utc_offset, log.visit_number
        return cls(*_latest(starts.astype(np.int64), ends.astype(np.int64), day, utc_offset, *columns))

    @classmethod
    def none(cls, people: int) -> Self:
        clock = np.empty((people, 3), np.float32)
        clock.fill(np.nan)
        return cls(np.zeros(people + 1, np.int64), _NO_RESTAURANTS, _NO_ENTRIES, clock)

    def take(self, rows: Rows) -> Self:
        offsets, entries = take_runs(self.offsets, rows)
        return type(self)(offsets, self.restaurant[entries], self.table[entries], self.clock[rows])


_NO_RESTAURANTS, _NO_ENTRIES = np.zeros(0, np.int32), np.zeros((0, IS_RATED + 1), np.float32)


@helper
def local_clock(day: Any, utc_offset: Any) -> tuple[Any, Any]:
    """Returns the hour and the weekday, of numbers or of arrays. Without an offset the hour is NaN."""
    shift = utc_offset / 24 - DAY_BEGINS
    local_day = day + np.fmax(shift, 0) + np.fmin(shift, 0)
    return (day % 1 * 24 + utc_offset) % 24, (np.floor(local_day) + 3) % 7


@Kernel
def _latest(
    starts: Longs,
    ends: Longs,
    today: Days,
    query_offset: Vector,
    restaurant: Codes,
    rating: Vector,
    day: Days,
    kind: Kinds,
    utc_offset: Vector,
    visit_number: Codes,
) -> tuple[Longs, Codes, Matrix, Matrix]:
    room = restaurants = 0
    for person in range(len(starts)):
        room += min(ends[person] - starts[person], LATEST_VISITS + LATEST_INTERESTS)
        for entry in range(starts[person], ends[person]):
            room, restaurants = room + (kind[entry] == DISMISS), max(restaurants, restaurant[entry] + 1)
    offsets, clock = np.zeros(len(starts) + 1, np.int64), np.empty((len(starts), 3), np.float32)
    rows, table = np.empty(room, np.int32), np.empty((room, IS_RATED + 1), np.float32)
    settled_by, found = np.zeros(restaurants, np.int32), 0
    for person in range(len(starts)):
        clock[person, HOUR], clock[person, WEEKDAY] = local_clock(today[person], query_offset[person])
        clock[person, UTC_HOUR] = today[person] % 1 * 24
        visits, interests, age = 0, 0, 0.0
        for entry in range(ends[person] - 1, starts[person] - 1, -1):
            row, is_past = restaurant[entry], not day[entry] > today[person]
            if kind[entry] == DISMISS:
                is_read = settled_by[row] != person + 1
            elif is_visit(kind[entry]):
                visits += is_past
                is_read = is_past and visits <= LATEST_VISITS
            else:
                interests += is_past
                is_read = is_past and interests <= LATEST_INTERESTS
            if is_visit(kind[entry]) or kind[entry] >= SAVE:  # a click does not take a dismissal back
                settled_by[row] = person + 1
            if is_read:
                age = np.fmax(age, today[person] - day[entry])  # an undated one is as old as the one after it
                table[found, HOUR], table[found, WEEKDAY] = local_clock(day[entry], utc_offset[entry])
                rows[found], table[found, AGE], table[found, KIND] = row, age, kind[entry]
                table[found, VISIT_NUMBER], table[found, IS_RATED] = (
                    visit_number[entry],
                    not np.isnan(rating[entry]),
                )
                found += 1
        offsets[person + 1] = found
    return offsets, rows[:found], table[:found], clock


@helper
def entries_of(events: RecentEvents, person: int) -> tuple[Codes, Matrix]:
    start, end = events.offsets[person], events.offsets[person + 1]
    return events.restaurant[start:end], events.table[start:end]


@helper
def visits_in(events: RecentEvents, person: int) -> tuple[Codes, Matrix]:
    """Returns the restaurants and the table of one person's visits alone, the newest first."""
    rows, table = entries_of(events, person)
    visited, visits, found = np.empty(len(rows), np.int32), np.empty(table.shape, np.float32), 0
    for entry in range(len(rows)):
        visited[found] = rows[entry]
        for column in range(table.shape[1]):
            visits[found, column] = table[entry, column]
        found += table[entry, VISIT_NUMBER] > 0
    return visited[:found], visits[:found]


@helper
def returns_since_rating(rows: Codes, table: Matrix, row: int) -> int:
    """Counts the dated returns to a restaurant since the person last rated it, or all if they never did."""
    returns = 0
    for entry in range(len(rows)):
        if rows[entry] == row:
            if table[entry, IS_RATED]:
                break
            returns += table[entry, VISIT_NUMBER] > 1 and not np.isnan(table[entry, WEEKDAY])
    return returns


@Kernel
def after_changes_of_mind(
    events: RecentEvents, offsets: Longs, restaurant: Codes, centred_rating: Vector
) -> Vector:
    """Returns histories' ratings, with the lowest like for each dislike whose author has kept going back."""
    ratings = centred_rating.copy()
    for person in range(len(offsets) - 1):
        rows, table = entries_of(events, person)
        for entry in range(offsets[person], offsets[person + 1]):
            if (
                is_dislike(ratings[entry])
                and returns_since_rating(rows, table, restaurant[entry]) >= CHANGE_OF_MIND
            ):
                ratings[entry] = 0
    return ratings


@Kernel
def interests_beside(
    events: RecentEvents, offsets: Longs, visited: Codes
) -> tuple[Longs, Codes, Longs, Vector]:
    """Extends histories by the restaurants that were only clicked on or saved, each as part of a visit.

    Returns the new offsets and restaurants, each one's entry in the old histories or -1, and its weight.
    """
    starts, room = np.zeros(len(offsets), np.int64), len(visited) + len(events.restaurant)
    restaurants, entries, weights = np.empty(room, np.int32), np.full(room, -1), np.ones(room, np.float32)
    found = 0
    for person in range(len(offsets) - 1):
        for entry in range(offsets[person], offsets[person + 1]):
            restaurants[found], entries[found], found = visited[entry], entry, found + 1
        rows, table = entries_of(events, person)
        for event in range(len(rows) - 1, -1, -1):
            if table[event, KIND] == CLICK or table[event, KIND] == SAVE:
                at, weight = starts[person], CLICK_WEIGHT if table[event, KIND] == CLICK else SAVE_WEIGHT
                while at < found and restaurants[at] != rows[event]:
                    at += 1
                for other in range(len(rows)):
                    weight *= rows[other] != rows[event] or table[other, KIND] != DISMISS
                if at == found and weight:
                    restaurants[at], weights[at], found = rows[event], 0, found + 1
                if at < found:
                    weights[at] += (1 - weights[at]) * weight
        starts[person + 1] = found
    return starts, restaurants[:found], entries[:found], weights[:found]


@helper
def sums_by_candidate(rows: Codes, weights: Matrix, candidates: Codes) -> tuple[Matrix, Vector]:
    """Sums weights of [entries, W] over each candidate's entries into [K, W], and over all into [W]."""
    sums, totals = (
        np.zeros((len(candidates), weights.shape[1]), np.float32),
        np.zeros(weights.shape[1], np.float32),
    )
    for entry in range(len(rows)):
        for column in range(weights.shape[1]):
            totals[column] += weights[entry, column]
        for slot in range(len(candidates)):
            if candidates[slot] == rows[entry]:
                for column in range(weights.shape[1]):
                    sums[slot, column] += weights[entry, column]
    return sums, totals


@helper
def log_share(own: float, total: float) -> float:
    """Returns the log of a restaurant's share of some weighted visits, which is less where they are few."""
    return float(np.log(np.float32(own / (total + 0.5) + 0.005)))


@helper
def decay(visits: Matrix, visit: int, half_life: float) -> float:
    """Returns a visit's weight. It halves from the latest, so that a person keeps their habits while away."""
    return float(np.exp2(np.float32((visits[0, AGE] - visits[visit, AGE]) / half_life)))


@helper
def hours_alike(hour: float, other: float, width: float) -> float:
    """Returns 1 for the same hour on the clock, a half at `width` hours apart, and 0 if either is unknown."""
    apart = 12 - abs(12 - abs(hour - other))
    return 0.0 if np.isnan(apart) else float(np.exp2(np.float32(-((apart / width) ** 2))))
