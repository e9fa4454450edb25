"""How often and how lately a person has been to a restaurant, and how much they keep to their habits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions, latest_active_day
from megusta_recommender.core.kernels import Block, Kernel, Matrix
from megusta_recommender.core.linalg import copy_rows, table_rows
from megusta_recommender.core.recent_events import (
    AGE,
    KIND,
    VISIT_NUMBER,
    decay,
    log_share,
    sums_by_candidate,
    visits_in,
)
from megusta_recommender.data.dataset import BOOKING, ORDER, REVIEW
from megusta_recommender.signals.base import RATING, Batch, Signal, SignalSettings, unpack

HALF_LIVES = (1.5, 7.0, 30.0, 120.0, 1000.0)  # days
COUNTED_KINDS = (ORDER, BOOKING, REVIEW)
COLUMNS = (
    *(f"share_{days:g}" for days in HALF_LIVES),
    *("share_of_last_5", "visits", "orders", "bookings", "reviews"),
    *("visited", "once", "days_since", "days_since_first", "visits_since", "today", "overdue", "own_rating"),
    *("days_away", "activity", "novelty", "return_rate", "recent_visits"),
)
LAST_FEW, VISITS, BY_KIND, VISITED = map(COLUMNS.index, ("share_of_last_5", "visits", "orders", "visited"))
ONCE, DAYS_SINCE, DAYS_SINCE_FIRST, VISITS_SINCE, TODAY, OVERDUE, OWN_RATING = range(VISITED + 1, VISITED + 8)
DAYS_AWAY, ACTIVITY, NOVELTY, RETURN_RATE = map(
    COLUMNS.index, ("days_away", "activity", "novelty", "return_rate")
)


@dataclass(frozen=True)
class Habit(Signal):
    """A number in a column's name is its half-life in days. The counts by kind let a ranker weigh each kind.

    `overdue` compares the time since the last visit with the usual time between two, and `novelty` is the
    share of first visits among the person's latest. The last two columns are about everyone's visits.
    """

    columns, topic, reads_events = COLUMNS, "habit", True

    table: Floats  # [rows, 2]

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return interactions.has_returns

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        visits = interactions.visits
        came_back = np.bincount(visits.restaurant, visits.visit_number == 2, interactions.rows)
        usual = came_back.sum() / max(interactions.counts.sum(), 1)
        age = np.fmax(latest_active_day(visits.day) - visits.day, 0)
        recent = np.bincount(
            visits.restaurant, interactions.visit_weights * np.exp2(-age / 14), interactions.rows
        )
        table = (
            (came_back + 3 * usual) / (interactions.counts + 3),
            np.log(interactions.against_region(recent.astype(float)) + 0.05),
        )
        return cls(np.stack(table, axis=1, dtype=np.float32))

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.table)


@Kernel
def _score(batch: Batch, out: Block, table: Matrix) -> None:
    for person in range(len(out)):
        reviewed, review_weights, _, candidates = unpack(batch, person)
        rows, visits = visits_in(batch.events, person)
        weights, first_visits, latest = np.ones((len(rows), VISITED), np.float32), 0.5, 1.0
        for visit in range(len(rows)):
            for column, half_life in enumerate(HALF_LIVES):
                weights[visit, column] = decay(visits, visit, half_life)
            weights[visit, LAST_FEW], lately = 2 ** (-visit / 5), 2 ** (-visit / 20)
            for column, kind in enumerate(COUNTED_KINDS):
                weights[visit, BY_KIND + column] = visits[visit, KIND] == kind
            first_visits, latest = first_visits + lately * (visits[visit, VISIT_NUMBER] == 1), latest + lately
        sums, totals = sums_by_candidate(rows, weights, candidates)
        copy_rows(table, table_rows(candidates, len(table)), out[person], RETURN_RATE)
        away, activity = np.log(visits[0, AGE] + 0.01) if len(rows) else 0, np.log1p(len(rows))
        for slot, row in enumerate(candidates):
            own, count = out[person, slot], sums[slot, VISITS]
            for column in range(DAYS_AWAY):
                own[column] = 0
            for column in range(VISITS):
                own[column] = log_share(sums[slot, column], totals[column])
            own[DAYS_AWAY], own[ACTIVITY], own[NOVELTY] = away, activity, np.log(first_visits / latest)
            if count:
                for column in range(VISITS, VISITED):
                    own[column] = np.log1p(sums[slot, column])
                last, first = 0, len(rows) - 1
                while rows[last] != row:
                    last += 1
                while rows[first] != row:
                    first -= 1
                since, span = visits[last, AGE], visits[first, AGE] - visits[last, AGE]
                own[VISITED], own[ONCE], own[TODAY] = 1, count == 1, np.exp2(-4 * since)
                own[DAYS_SINCE], own[DAYS_SINCE_FIRST] = np.log(since + 0.1), np.log(since + span + 0.1)
                own[VISITS_SINCE], own[OVERDUE] = np.log1p(last), np.log((since + 0.1) * count / (span + 7))
                for entry in range(len(reviewed)):
                    if reviewed[entry] == row and not np.isnan(review_weights[entry, RATING]):
                        own[OWN_RATING] = review_weights[entry, RATING]
