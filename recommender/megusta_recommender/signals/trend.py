"""What dates add: restaurants on the rise, newly opened or gone quiet, and how long a user has been away."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions, latest_active_day
from megusta_recommender.core.kernels import Block, Cube, Days, Kernel, Matrix
from megusta_recommender.core.linalg import copy_rows, table_rows
from megusta_recommender.signals.base import Batch, Signal, SignalSettings, unpack

HALF_LIVES = (7, 30, 90, 365)  # days
EXPERIENCE = (1, 3, 8, 20)  # the reviews from which a user is at the next level
COLUMNS = (
    *(f"visits_{days}" for days in HALF_LIVES),
    *("likes_60", "rating_90", "like_rate_365", "youth", "silence", "dated"),
    *("peers_45", "peers_180", "peers_like_rate", "absence"),
)
VISITS, PEERS, ABSENCE = map(COLUMNS.index, (f"visits_{HALF_LIVES[0]}", "peers_45", "absence"))


class TrendSettings(SignalSettings, frozen=True):
    next_level: Annotated[float, Meta(gt=0, le=1)] = 0.25  # how much people one level away count as peers


@dataclass(frozen=True)
class Trend(Signal):
    """A number in a column's name is its half-life in days. Peers have about as many reviews as the user."""

    columns, default_settings, topic, reads_dates = COLUMNS, TrendSettings(), "recency", True

    table: Floats  # [rows, the columns before the peers']
    peers: Floats  # [experience, rows, 3]
    today: NDArray[np.float64]  # [1]

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return not np.isnan(interactions.histories.day).all()

    @classmethod
    def fit(cls, interactions: Interactions, settings: TrendSettings) -> Self:
        histories, liked, freshness = interactions.histories, interactions.liked, interactions.freshness
        opened, silent = np.full((2, interactions.rows), np.nan)
        np.fmax.at(opened, histories.restaurant, interactions.age)
        np.fmin.at(silent, histories.restaurant, interactions.age)
        # An undated review may be of any age, so its restaurant is not known to be young.
        undated = interactions.per_restaurant(np.isnan(interactions.age)) > 0
        age = np.where(undated, np.inf, np.nan_to_num(opened))
        dated_regions = np.unique(interactions.region[:-1][~np.isnan(opened[:-1])])

        def rate(half_life: float, weights: NDArray[Any] | float = 1.0) -> NDArray[np.float64]:
            # A young restaurant has had less time to collect its reviews.
            time_open = 1 - np.exp2(-(age + 21) / half_life)
            recent = interactions.per_restaurant(freshness(half_life) * weights) / time_open
            return np.log(interactions.against_region(recent) + 0.05)

        earlier = np.arange(len(histories.restaurant)) - histories.offsets[histories.owner]
        experience = np.searchsorted(EXPERIENCE, earlier, side="right")
        peers = []
        for level in range(len(EXPERIENCE) + 1):
            weights = settings.next_level ** np.abs(experience - level)
            peers.append(
                [
                    rate(45, weights),
                    rate(180, weights),
                    interactions.expected(liked, weights * freshness(365)),
                ]
            )
        table: list[NDArray[Any]] = [
            *(rate(days) for days in HALF_LIVES),
            rate(60, liked),
            interactions.expected(histories.centred_rating, freshness(90)),
            interactions.expected(liked, freshness(365)),
            np.exp(-age / 180),
            np.log1p(np.nan_to_num(silent) / 30),
            np.isin(interactions.region, [*dated_regions, -1]),
        ]
        return cls(
            np.stack(table, axis=1, dtype=np.float32),
            np.array(peers, np.float32).transpose(0, 2, 1).copy(),
            np.array([latest_active_day(histories.day)]),
        )

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.table, self.peers, self.today)


@Kernel
def _score(batch: Batch, out: Block, table: Matrix, peers: Cube, today: Days) -> None:
    for person in range(len(out)):
        visited, _, _, candidates = unpack(batch, person)
        candidates, level = table_rows(candidates, len(table)), 0
        for reviews in EXPERIENCE:
            level += len(visited) >= reviews
        copy_rows(table, candidates, out[person], VISITS)
        copy_rows(peers[level], candidates, out[person], PEERS)
        away = today[0] - batch.last_day[person]
        absence = np.log1p(away / 30) if away > 0 else 0.0
        for slot in range(len(candidates)):
            out[person, slot, ABSENCE] = absence
