"""Where a person goes at this hour and on this day of the week, and where everyone does."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Kernel, Matrix, Vector, helper
from megusta_recommender.core.linalg import table_rows
from megusta_recommender.core.recent_events import (
    HOUR,
    UTC_HOUR,
    WEEKDAY,
    decay,
    hours_alike,
    local_clock,
    log_share,
    sums_by_candidate,
    visits_in,
)
from megusta_recommender.signals.base import Batch, Signal, SignalSettings

SLOTS = 12  # of a day
PRIOR_STRENGTH = 4.0  # visits' worth of everyone's hours, in a restaurant's
SATURDAY = 5
SHARES = ("hour", "part_of_day", "kind_of_day", "weekday", "weekday_and_hour", "kind_of_day_and_hour")
COLUMNS = (*SHARES, *(f"{name}_lift" for name in SHARES), "everyones_hour", "everyones_weekday")
AT_HOUR, PART_OF_DAY, KIND_OF_DAY, ON_WEEKDAY, WEEKDAY_AND_HOUR, KIND_OF_DAY_AND_HOUR, ANY_TIME = range(
    len(SHARES) + 1
)
LIFTS, EVERYONES_HOUR, EVERYONES_WEEKDAY = map(
    COLUMNS.index, ("hour_lift", "everyones_hour", "everyones_weekday")
)


@dataclass(frozen=True)
class Clock(Signal):
    """The first columns are a restaurant's share of the person's visits at such times, on the local clock.

    A lift is the log of how many more of those visits it had than its share at any time would bring.
    """

    columns, topic, reads_events = COLUMNS, "routine", True

    hours: Floats  # [rows, SLOTS]: the lift of everyone's visits, at every second hour
    weekdays: Floats  # [rows, 7]
    utc_offset: Floats  # [rows]: that of its latest visit, for a query that does not know the local time

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return interactions.has_returns

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        visits, rows = interactions.visits, interactions.rows
        hour, weekday = local_clock(visits.day, visits.utc_offset)

        def counts(slot: Floats, slots: int) -> Floats:
            known = ~np.isnan(slot)
            cells = visits.restaurant[known].astype(np.int64) * slots + slot[known].astype(int) % slots
            return (
                np.bincount(cells, interactions.visit_weights[known], rows * slots)
                .reshape(rows, -1)
                .astype("f")
            )

        def lifts(counts: Floats) -> Floats:
            usual = (counts.sum(axis=0) + 1) / (counts.sum() + counts.shape[1])
            own = (counts + PRIOR_STRENGTH * usual) / (counts.sum(axis=1, keepdims=True) + PRIOR_STRENGTH)
            return np.asarray(np.log(own / usual), np.float32)

        hours = counts(np.round(hour * SLOTS / 24), SLOTS)
        hours += (np.roll(hours, 1, axis=1) + np.roll(hours, -1, axis=1) - 2 * hours) / 4
        timed = np.flatnonzero(~np.isnan(hour))
        timed = timed[visits.day[timed].argsort()]
        utc_offset = np.full(
            rows, np.median(visits.utc_offset[timed[-1000:]]) if len(timed) else np.nan, np.float32
        )
        utc_offset[visits.restaurant[timed]] = visits.utc_offset[timed]
        return cls(lifts(hours), lifts(counts(weekday, 7)), utc_offset)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.hours, self.weekdays, self.utc_offset)


@helper
def _weights_of_visits(visits: Matrix, hour: float, weekday: float) -> Matrix:
    weights = np.empty((len(visits), ANY_TIME + 1), np.float32)
    for visit, own in enumerate(weights):
        recency, then = decay(visits, visit, 60), visits[visit, WEEKDAY]
        near, roughly = hours_alike(hour, visits[visit, HOUR], 1), hours_alike(hour, visits[visit, HOUR], 3)
        same_kind = (weekday >= SATURDAY and then >= SATURDAY) or (weekday < SATURDAY and then < SATURDAY)
        own[AT_HOUR], own[PART_OF_DAY], own[ANY_TIME] = recency * near, recency * roughly, recency
        own[KIND_OF_DAY], own[ON_WEEKDAY] = recency * same_kind, recency * (weekday == then)
        own[WEEKDAY_AND_HOUR] = own[ON_WEEKDAY] * roughly
        own[KIND_OF_DAY_AND_HOUR] = decay(visits, visit, 20) * same_kind * (near + roughly) / 2
    return weights


@Kernel
def _score(batch: Batch, out: Block, hours: Matrix, weekdays: Matrix, utc_offset: Vector) -> None:
    for person in range(len(out)):
        clock, candidates = batch.events.clock[person], batch.candidates[person]
        rows, visits = visits_in(batch.events, person)
        sums, totals = sums_by_candidate(
            rows, _weights_of_visits(visits, clock[HOUR], clock[WEEKDAY]), candidates
        )
        for slot, row in enumerate(table_rows(candidates, len(hours))):
            own, usual = out[person, slot], sums[slot, ANY_TIME] / (totals[ANY_TIME] + 1e-9)
            for column in range(LIFTS):
                own[column] = log_share(sums[slot, column], totals[column])
                own[LIFTS + column] = (
                    np.log((sums[slot, column] + 0.3) / (usual * totals[column] + 0.3)) if usual else 0
                )
            hour = (clock[UTC_HOUR] + utc_offset[row]) % 24 if np.isnan(clock[HOUR]) else clock[HOUR]
            own[EVERYONES_HOUR] = own[EVERYONES_WEEKDAY] = 0
            if not np.isnan(hour):
                before, past = divmod(hour * SLOTS / 24, 1)
                own[EVERYONES_HOUR] = (1 - past) * hours[row, int(before) % SLOTS] + past * hours[
                    row, int(before + 1) % SLOTS
                ]
            if not np.isnan(clock[WEEKDAY]):
                own[EVERYONES_WEEKDAY] = weekdays[row, int(clock[WEEKDAY])]
