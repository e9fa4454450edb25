"""Counts each restaurant's distinct visitors since a version was trained, as the store's events arrive.

Sums are kept as whole numbers, so they are the same in every worker, in whatever steps the events came.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.data.accounts import account_weight
from megusta_recommender.data.dataset import is_dislike, is_visit
from megusta_recommender.registry.version import Version
from megusta_recommender.store.queries import COUNTED, DELETION

WINDOW = 100_000  # the latest events, of any kind, which alone are counted
HALF_LIFE = 7.0  # days
UNIT = 2.0**40  # one proven visitor at the end of the current half-life
_EMPTY = 0, 0, 0.0, 0.0  # a slot


@dataclass(frozen=True)
class RecentVisitors:
    """Holds each restaurant's visitors, each weighed by their account and by the age of their last visit."""

    restaurant: NDArray[np.int32]  # the rows that have any, in ascending order
    visitors: Floats  # of each of those, as of `day`
    total: float
    day: float  # of the latest visit that counts

    @cached_property
    def by_restaurant(self) -> Floats:
        """The visitors by row, up to the last that has any. A large catalogue makes this costly."""
        dense = np.zeros(self.restaurant[-1] + 1, np.float32)
        dense[self.restaurant] = self.visitors
        return dense


class VisitorCounter:
    """Holds the visits among the latest events in a ring, where an event's number gives its slot."""

    def __init__(self, version: Version) -> None:
        self.change, self.last_event = version.change, 0  # it has taken in all up to these
        self.visitors: RecentVisitors | None = None
        self._version, self._erased = version, set[int]()
        # A pair is a user's hash with the restaurant's row mixed in. An empty slot has no weight.
        self._pair, self._restaurant = np.zeros(WINDOW, np.int64), np.zeros(WINDOW, np.int32)
        self._day, self._weight = np.zeros(WINDOW), np.zeros(WINDOW, np.float32)
        self._rows, self._sums, self._reference = np.zeros(0, np.int32), np.zeros(0, np.int64), 0.0

    def __copy__(self) -> "VisitorCounter":
        copy = VisitorCounter(self._version)
        vars(copy).update(
            {name: each.copy() if hasattr(each, "copy") else each for name, each in vars(self).items()}
        )
        return copy

    def take_in(
        self, rows: Sequence[Any], change: int, last_event: int, row_of: Callable[[str], int]
    ) -> None:
        """Takes in the rows of `queries.RECENT`. Deletions go first, as any event there came after them."""
        for role, *_, restaurant_id, key, _ in rows:
            if role == DELETION and key:
                self.forget(key, row_of(restaurant_id) if restaurant_id else None)
        last_event = max(last_event, self.last_event)
        lapsed = np.arange(max(self.last_event, last_event - WINDOW), last_event) % WINDOW
        slots = dict.fromkeys(lapsed[self._weight[lapsed] > 0].tolist(), _EMPTY)
        for role, number, kind, rating, day, _, arrived, _, first_change, restaurant_id, key, user_id in rows:
            if (
                role != DELETION
                and number <= last_event
                and is_visit(kind)
                and first_change > self._version.change
            ):
                slot, row, weight = (
                    (number - 1) % WINDOW,
                    row_of(restaurant_id),
                    self._weight_of(key, user_id),
                )
                if weight and role == COUNTED and row >= 0 and not self._is_dislike(rating):
                    slots[slot] = _hash(key) ^ row, row, arrived if day is None else min(day, arrived), weight
                elif self._weight[slot]:
                    slots[slot] = _EMPTY
        self._write(slots)
        self.change, self.last_event = change, last_event

    def forget(self, key: str, row: int | None) -> None:
        """Forgets a user's visits to one restaurant, or for None erases the user."""
        if row is None:
            self._erased.add(_hash(key))
        if not self.visitors:
            return
        theirs = self._pair == _hash(key) ^ (self._restaurant.astype(np.int64) if row is None else row)
        self._write(dict.fromkeys(np.flatnonzero(theirs).tolist(), _EMPTY))

    def _weight_of(self, key: str, user_id: str | None) -> float:
        version = self._version
        if user_id is None or _hash(key) in self._erased or (row := version.user_ids.row(user_id)) < 0:
            return 0.0
        return account_weight(version.reviews.offsets.item(row + 1) - version.reviews.offsets.item(row))

    def _is_dislike(self, rating: float | None) -> bool:
        return rating is not None and bool(is_dislike(self._version.scale.centred(np.array(rating))))

    def _write(self, slots: dict[int, tuple[int, int, float, float]]) -> None:
        """Fills or empties slots, and moves the sums by what that does to their pairs."""
        if not slots:
            return
        written, columns = np.fromiter(slots, np.int64), list(zip(*slots.values(), strict=True))
        pairs = {*columns[0], *self._pair[written].tolist()} - {0}
        before = np.flatnonzero(np.isin(self._pair, list(pairs)))
        old_rows, old = self._shares(before)
        ring: Any = self._pair, self._restaurant, self._day, self._weight
        for column, values in zip(ring, columns, strict=True):
            column[written] = values
        day = float(self._day.max())
        if (reference := HALF_LIFE * math.ceil(day / HALF_LIFE)) == self._reference:
            new_rows, new = self._shares(np.append(before, written))
            self._add(np.append(old_rows, new_rows), np.append(-old, new))
        else:
            self._rows, self._sums, self._reference = self._rows[:0], self._sums[:0], reference
            self._add(*self._shares(np.flatnonzero(self._weight)))
        scale = 2 ** ((reference - day) / HALF_LIFE) / UNIT
        visitors = self._sums.astype(np.float32) * np.float32(scale)
        total = int(self._sums.sum()) * scale
        self.visitors = RecentVisitors(self._rows, visitors, total, day) if len(visitors) else None

    def _shares(self, slots: Rows) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Returns the restaurant of each pair in these slots, and what its latest visit adds to the sum."""
        slots = slots[self._weight[slots] > 0]
        slots = slots[np.lexsort((self._day[slots], self._pair[slots]))]
        latest = slots[np.diff(self._pair[slots], append=0) != 0]
        decay = np.exp2((self._day[latest] - self._reference) / HALF_LIFE)
        return self._restaurant[latest], np.rint(UNIT * self._weight[latest] * decay).astype(np.int64)

    def _add(self, rows: NDArray[np.int32], shares: NDArray[np.int64]) -> None:
        """`_rows` is never changed in place, as snapshots share it."""
        at = self._rows.searchsorted(rows)
        if not len(self._rows) or (self._rows.take(at, mode="clip") != rows).any():
            new = np.unique(rows[self._rows.searchsorted(rows, "right") == at])
            places = self._rows.searchsorted(new)
            self._rows, self._sums = np.insert(self._rows, places, new), np.insert(self._sums, places, 0)
            at = self._rows.searchsorted(rows)
        np.add.at(self._sums, at, shares)
        if not self._sums[at].all():
            self._rows, self._sums = self._rows[kept := self._sums > 0], self._sums[kept]


def _hash(key: str) -> int:
    return int(key[-15:], 16)
