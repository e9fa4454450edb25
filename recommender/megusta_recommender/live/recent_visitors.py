"""Counts each restaurant's distinct visitors since a version was trained, as the store's events arrive.

Sums are kept as whole numbers, so they are the same in every worker, in whatever steps the events came.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.data.accounts import account_weight
from megusta_recommender.data.dataset import is_dislike, is_visit
from megusta_recommender.registry.version import Version
from megusta_recommender.store.queries import COUNTED, DELETION, RESTAURANT_ID

WINDOW = 100_000  # the latest events, of any kind, which alone are counted
HALF_LIFE = 7.0  # days
UNIT = 2.0**40  # one proven visitor at the end of the current half-life

# A pair is a user's hash with the restaurant's row mixed in.
_SLOT = np.dtype([("pair", np.int64), ("row", np.int32), ("weight", np.float64), ("day", np.float64)])
PairState = tuple[float, int]  # its latest day, and its number of slots
Slot = tuple[int, int, float, float]
_EMPTY = 0, 0, 0.0, 0.0


@dataclass(frozen=True)
class RecentVisitors:
    """Holds each restaurant's visitors, each weighed by their account and by the age of their last visit."""

    restaurant: NDArray[np.int32]  # the rows that have any, in ascending order
    visitors: Floats  # of each of those, as of `day`
    day: float  # of the latest visit that counts


class VisitorCounter:
    """Holds the visits among the latest events in a ring, where an event's number gives its slot.

    One more event takes a few steps, however many the ring has.
    """

    def __init__(self, version: Version) -> None:
        self.change, self.last_event = version.change, 0  # it has taken in all up to these
        self.visitors: RecentVisitors | None = None
        self._version, self._erased = version, set[int]()
        self._ring = np.zeros(WINDOW, _SLOT)
        self._pairs: dict[int, PairState] = {}
        self._day = self._reference = 0.0  # the latest of all, and the end of its half-life
        self._rows, self._sums = np.zeros(0, np.int32), np.zeros(0, np.int64)

    def __copy__(self) -> "VisitorCounter":
        twin = VisitorCounter(self._version)
        parts = {name: getattr(self, name).copy() for name in ("_erased", "_ring", "_pairs", "_sums")}
        vars(twin).update(vars(self), **parts)
        return twin

    def take_in(
        self, rows: Sequence[Any], change: int, last_event: int, row_of: Callable[[str], int]
    ) -> None:
        """Takes in the rows of `queries.RECENT`. Deletions go first, as any event there came after them."""
        self.forget([(row[-2], row[RESTAURANT_ID]) for row in rows if row[0] == DELETION], row_of)
        last_event, trained = max(last_event, self.last_event), self._version.change
        lapsed = range(max(self.last_event, last_event - WINDOW), last_event) if self._pairs else ()
        slots = {number % WINDOW: _EMPTY for number in lapsed}
        for role, number, kind, rating, day, _, arrived, _, first_change, restaurant_id, key, user_id in rows:
            if role != DELETION and number <= last_event and is_visit(kind) and first_change > trained:
                slots[(slot := (number - 1) % WINDOW)] = _EMPTY
                weight = self._weight_of(key, user_id) if role == COUNTED else 0
                if weight and (row := row_of(restaurant_id)) >= 0 and not self._is_dislike(rating):
                    slots[slot] = _hash(key) ^ row, row, weight, arrived if day is None else min(day, arrived)
        self._write(slots)
        self.change, self.last_event = change, last_event

    def forget(self, deletions: Iterable[tuple[str, str]], row_of: Callable[[str], int]) -> None:
        """Applies deletions, each a user's key and a restaurant's id, or "" for an erasure."""
        if not (by_users := [(_hash(key), restaurant_id) for key, restaurant_id in deletions if key]):
            return
        self._erased.update(erased := [user for user, restaurant_id in by_users if not restaurant_id])
        pairs = [user ^ row_of(restaurant_id) for user, restaurant_id in by_users if restaurant_id]
        ring = self._ring
        covered = np.isin(ring["pair"], pairs) | np.isin(ring["pair"] ^ ring["row"], erased)
        self._write(dict.fromkeys(np.flatnonzero(covered).tolist(), _EMPTY))

    def _weight_of(self, key: str, user_id: str | None) -> float:
        version = self._version
        if user_id is None or _hash(key) in self._erased or (row := version.user_ids.row(user_id)) < 0:
            return 0.0
        return account_weight(version.reviews.offsets.item(row + 1) - version.reviews.offsets.item(row))

    def _is_dislike(self, rating: float | None) -> bool:
        return rating is not None and bool(is_dislike(self._version.scale.centred(np.array(rating))))

    def _write(self, slots: dict[int, Slot]) -> None:
        """Fills or empties slots, and moves the sums by what that does to their pairs."""
        before = self._replace(slots)
        if not before:
            return
        reference = HALF_LIFE * math.ceil(self._day / HALF_LIFE)
        if reference != self._reference:  # every share is worked out anew
            self._rows, self._sums, self._reference = self._rows[:0], self._sums[:0], reference
            before = {pair: (row, weight, None) for pair, row, weight, _ in self._ring.tolist() if pair}
        changes: dict[int, int] = {}
        for pair, (row, weight, old) in before.items():
            gain = self._share(weight, self._pairs.get(pair)) - self._share(weight, old)
            changes[row] = changes.get(row, 0) + gain
        self._add(changes)
        scale = 2 ** ((reference - self._day) / HALF_LIFE) / UNIT
        visitors = (self._sums * scale).astype(np.float32)
        self.visitors = RecentVisitors(self._rows, visitors, self._day) if len(visitors) else None

    def _replace(self, slots: dict[int, Slot]) -> dict[int, tuple[int, float, PairState | None]]:
        """Writes the slots, and returns each pair that they touch with its row, weight and state before."""
        ring, pairs = self._ring, self._pairs
        before: dict[int, tuple[int, float, PairState | None]] = {}
        unsure, lost_latest = set(), False  # the pairs, and the whole, whose latest day may have gone
        for slot, new in slots.items():
            if (old := ring.item(slot)) == new:
                continue
            ring[slot] = new
            for (pair, row, weight, day), step in (old, -1), (new, 1):
                if not pair:
                    continue
                before.setdefault(pair, (row, weight, pairs.get(pair)))
                latest, count = pairs.pop(pair, (day, 0))
                if count + step:
                    pairs[pair] = max(latest, day), count + step
                    if step < 0 and day == latest:
                        unsure.add(pair)
            lost_latest |= old[3] == self._day
            self._day = max(self._day, new[3])
        if unsure:
            theirs = np.sort(ring[np.isin(ring["pair"], list(unsure))], order="day")
            for pair, _, _, day in theirs.tolist():
                pairs[pair] = day, pairs[pair][1]
        if lost_latest:
            self._day = float(ring["day"].max())
        return before

    def _share(self, weight: float, state: PairState | None) -> int:
        return round(UNIT * weight * math.exp2((state[0] - self._reference) / HALF_LIFE)) if state else 0

    def _add(self, changes: dict[int, int]) -> None:
        """Adds to some restaurants' sums. `_rows` is never changed in place, as snapshots share it."""
        rows = np.array(sorted(changes), np.int32)
        at = self._rows.searchsorted(rows)
        if (new := self._rows.searchsorted(rows, "right") == at).any():
            self._rows, self._sums = (
                np.insert(self._rows, at[new], rows[new]),
                np.insert(self._sums, at[new], 0),
            )
            at = self._rows.searchsorted(rows)
        self._sums[at] += np.array([changes[row] for row in rows.tolist()], np.int64)
        if not self._sums[at].all():
            self._rows, self._sums = self._rows[kept := self._sums > 0], self._sums[kept]


def _hash(key: str) -> int:
    return int(key[-15:], 16)
