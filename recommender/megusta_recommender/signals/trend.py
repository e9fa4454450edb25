"""What dates add: places on the rise, newly opened or gone quiet, and how long a user has been away."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Block, Cube, Days, Kernel, Matrix
from megusta_recommender.signals.clock import today
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import Batch, Signal, look_up, one
from megusta_recommender.signals.sums import learned

HALF_LIVES = (7, 30, 90, 365)  # days
EXPERIENCE = (1, 3, 8, 20)  # the reviews from which a user is at the next level
NEXT_LEVEL = 0.25  # how much people one level away count as a user's peers


@dataclass(frozen=True)
class Trend(Signal):
    columns = (
        *(f"visits_{days}" for days in HALF_LIVES),
        *("likes_60", "grade_90", "like_rate_365", "youth", "silence", "dated"),
        *("peers_45", "peers_180", "peers_like_rate", "absence"),
    )

    table: Floats
    # Visits and likes among people with about as many reviews behind them.
    peers: Floats  # [experience, rows, 3]
    today: NDArray[np.float64]  # [1]

    @classmethod
    def applies(cls, evidence: Evidence) -> bool:
        return not np.isnan(evidence.histories.day).all()

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        histories = evidence.histories
        opened, silent = np.full((2, evidence.rows), np.nan)
        np.fmax.at(opened, histories.place, evidence.age)
        np.fmin.at(silent, histories.place, evidence.age)
        # An undated review may be of any age, so its place is not known to be young.
        undated = evidence.per_place(np.isnan(evidence.age)) > 0
        age = np.where(undated, np.inf, np.nan_to_num(opened))
        dated_regions = np.unique(evidence.region[:-1][~np.isnan(opened[:-1])])

        def rate(half_life: float, counted: NDArray[Any] | float = 1.0) -> NDArray[np.float64]:
            # A young place has had less time to collect its reviews.
            time_open = 1 - np.exp2(-(age + 21) / half_life)
            recent = evidence.per_place(evidence.freshness(half_life) * counted) / time_open
            return np.log(evidence.against_region(recent) + 0.05)

        earlier = np.arange(len(histories.place)) - histories.offsets[histories.owner]
        experience = np.searchsorted(EXPERIENCE, earlier, side="right")
        peers = []
        for level in range(len(EXPERIENCE) + 1):
            weights = NEXT_LEVEL ** np.abs(experience - level)
            like_rate = evidence.expected(evidence.liked, weights * evidence.freshness(365))
            peers.append([rate(45, weights), rate(180, weights), like_rate])
        table: list[NDArray[Any]] = [
            *(rate(days) for days in HALF_LIVES),
            rate(60, evidence.liked),
            evidence.expected(histories.grade, evidence.freshness(90)),
            evidence.expected(evidence.liked, evidence.freshness(365)),
            np.exp(-age / 180),
            np.log1p(np.nan_to_num(silent) / 30),
            np.isin(evidence.region, [*dated_regions, -1]),
        ]
        return cls(
            np.stack(table, axis=1, dtype=np.float32),
            np.array(peers, np.float32).transpose(0, 2, 1).copy(),
            np.array([today(histories.day)]),
        )

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.table, self.peers, self.today)


@Kernel
def scored(batch: Batch, out: Block, table: Matrix, peers: Cube, today: Days) -> None:
    for person in range(len(out)):
        visited, _, _, offered = one(batch, person)
        offered, level = learned(offered, len(table)), 0
        for reviews in EXPERIENCE:
            level += len(visited) >= reviews
        look_up(table, offered, out[person], 0)
        look_up(peers[level], offered, out[person], table.shape[1])
        away = today[0] - batch.last_day[person]
        absence = np.log1p(away / 30) if away > 0 else 0.0
        for slot in range(len(offered)):
            out[person, slot, -1] = absence
