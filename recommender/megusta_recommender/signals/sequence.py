"""What follows the restaurant where a person last was, for them and for everyone, and how far away it is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import FAR_KM, Catalogue, nearness, squared_km
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, CodeMatrix, Codes, Kernel, Matrix, Positions, helper
from megusta_recommender.core.linalg import weighted_sums
from megusta_recommender.core.recent_events import (
    AGE,
    HOUR,
    decay,
    hours_alike,
    log_share,
    sums_by_candidate,
    visits_in,
)
from megusta_recommender.data.dataset import pair_keys
from megusta_recommender.signals.base import Batch, Signal, SignalSettings

SUCCESSORS = 16  # of each restaurant
LOCATING_VISITS = 100  # the latest, whose positions are read
REACH_KM = 0.5
SHARES = (
    *("after_last", "after_last_lately", "after_last_and_gap", "after_last_and_hour", "after_last_two"),
    *("after_gap", "after_nearby", "after_nearby_and_gap"),
)
NEARNESSES = ("near_latest", "near_recent", "near_at_hour", "near_after_nearby")
COLUMNS = (
    *SHARES,
    *NEARNESSES,
    *("is_last", "is_second_last", "is_last_just_now", "stays", "from_last", "from_last_just_now"),
    *("just_now", "everyone_after_last"),
)
AFTER_LAST, AFTER_LAST_LATELY, AFTER_LAST_AND_GAP, AFTER_LAST_AND_HOUR, AFTER_LAST_TWO = range(5)
AFTER_GAP, AFTER_NEARBY, AFTER_NEARBY_AND_GAP = range(5, len(SHARES))
NEAR_LATEST, NEAR_RECENT, NEAR_AT_HOUR, NEAR_AFTER_NEARBY = range(len(NEARNESSES))
NEAR, IS_LAST = map(COLUMNS.index, (NEARNESSES[0], "is_last"))
IS_SECOND_LAST, IS_LAST_JUST_NOW, STAYS, FROM_LAST, FROM_LAST_JUST_NOW, JUST_NOW, EVERYONE = range(
    IS_LAST + 1, len(COLUMNS)
)


@dataclass(frozen=True)
class Sequence(Signal):
    """The first columns are a restaurant's share of the person's visits that came after a like situation.

    That is the same last restaurant or one nearby, or a gap since it of about the same length. `stays` is how
    often the person goes to one restaurant twice running.
    """

    columns, topic, reads_events = COLUMNS, "sequence", True

    successors: NDArray[np.int32]  # [rows, SUCCESSORS]: where most people went next, or -1
    shares: Floats  # [rows, SUCCESSORS]

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return interactions.has_returns

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        visits = interactions.visits
        steps = np.flatnonzero(visits.gaps() > 0)
        steps = steps[visits.restaurant[steps - 1] != visits.restaurant[steps]]
        pairs, pair = np.unique(
            pair_keys(visits.restaurant[steps - 1], visits.restaurant[steps]), return_inverse=True
        )
        counts, before = np.bincount(pair, interactions.visit_weights[steps]), pairs >> 32
        order = np.lexsort((-counts, before))
        rank = np.arange(len(order)) - before.searchsorted(before)
        kept, cell = order[rank < SUCCESSORS], (before[rank < SUCCESSORS], rank[rank < SUCCESSORS])
        successors = np.full((interactions.rows, SUCCESSORS), -1, np.int32)
        shares = np.zeros(successors.shape, np.float32)
        successors[cell], shares[cell] = (
            pairs[kept].astype(np.int32),
            (counts / (np.bincount(before, counts)[before] + 5))[kept],
        )
        return cls(successors, shares)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.successors, self.shares, catalogue.position)


@helper
def _weights_of_visits(
    rows: Codes, visits: Matrix, hour: float, position: Positions
) -> tuple[Matrix, Matrix]:
    """Returns [visits, SHARES] and [visits, NEARNESSES]."""
    shares, nears = (
        np.zeros((len(rows), NEAR), np.float32),
        np.zeros((len(rows), len(NEARNESSES)), np.float32),
    )
    from_last = squared_km(position, rows[:1], rows)[0]
    for visit in range(len(rows)):
        recency, at_hour, nearby = decay(visits, visit, 90), hours_alike(hour, visits[visit, HOUR], 2), 0.0
        before = visit + 1
        if before < len(rows):
            gaps = (visits[0, AGE] + 0.01) / (visits[before, AGE] - visits[visit, AGE] + 0.01)
            after_gap, same = np.exp2(-(np.log(gaps) ** 2)), recency * (rows[before] == rows[0])
            nearby = max(same, recency * float(nearness(from_last[before], REACH_KM)))
            same_two = same * (before + 1 < len(rows) and rows[before + 1] == rows[1])
            own = shares[visit]
            own[AFTER_LAST], own[AFTER_LAST_LATELY] = same, same * decay(visits, visit, 14)
            own[AFTER_LAST_AND_GAP], own[AFTER_LAST_AND_HOUR] = same * after_gap, same * at_hour
            own[AFTER_LAST_TWO], own[AFTER_GAP] = same_two, recency * after_gap
            own[AFTER_NEARBY], own[AFTER_NEARBY_AND_GAP] = nearby, nearby * after_gap
        nears[visit, NEAR_LATEST], nears[visit, NEAR_RECENT] = 2 ** (-visit / 2), 2 ** (-visit / 20)
        nears[visit, NEAR_AT_HOUR], nears[visit, NEAR_AFTER_NEARBY] = recency * at_hour, nearby
    return shares, nears


@Kernel
def _score(batch: Batch, out: Block, successors: CodeMatrix, shares: Matrix, position: Positions) -> None:
    for person in range(len(out)):
        (rows, visits), candidates = visits_in(batch.events, person), batch.candidates[person]
        for slot in range(len(candidates)):
            for column in range(len(COLUMNS)):
                out[person, slot, column] = log_share(0, 0) if column < IS_LAST or column == EVERYONE else 0
        if not len(rows):
            continue
        weights, near_weights = _weights_of_visits(rows, visits, batch.events.clock[person, HOUR], position)
        sums, totals = sums_by_candidate(rows, weights, candidates)
        squares = squared_km(position, rows[:LOCATING_VISITS], candidates)
        near, near_totals = np.empty(squares.shape, np.float32), np.zeros(len(NEARNESSES), np.float32)
        stays, just_now = 0, np.exp2(-12 * visits[0, AGE])
        for visit in range(len(squares)):
            stays += visit > 0 and rows[visit] == rows[visit - 1]
            for column in range(len(NEARNESSES)):
                near_totals[column] += near_weights[visit, column]
            for slot in range(len(candidates)):
                near[visit, slot] = nearness(squares[visit, slot], REACH_KM)
        near_sums, last = weighted_sums(near_weights, near), min(rows[0], len(successors) - 1)
        for slot, row in enumerate(candidates):
            own, is_last = out[person, slot], row == rows[0]
            for column in range(NEAR):
                own[column] = log_share(sums[slot, column], totals[column])
            for column in range(len(NEARNESSES)):
                own[NEAR + column] = log_share(near_sums[column, slot], near_totals[column])
            own[IS_LAST], own[IS_SECOND_LAST] = is_last, len(rows) > 1 and row == rows[1]
            own[IS_LAST_JUST_NOW], own[STAYS] = (
                is_last * just_now,
                is_last * np.log((stays + 0.5) / (len(squares) + 5)),
            )
            own[FROM_LAST] = 0 if is_last else np.log(min(squares[0, slot], FAR_KM**2) + 0.01)
            own[FROM_LAST_JUST_NOW], own[JUST_NOW] = own[FROM_LAST] * just_now, just_now
            for rank in range(SUCCESSORS):
                if successors[last, rank] == row:
                    own[EVERYONE] = log_share(shares[last, rank], 0)
