"""The shape that every signal has, and the batch that it scores: B histories, with K candidates for each."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, Self

import msgspec
import numpy as np

from megusta_recommender.core.arrays import Arrays, Floats, Rows
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import USER_PRIOR_STRENGTH, Interactions
from megusta_recommender.core.kernels import (
    Block,
    CodeMatrix,
    Codes,
    Days,
    Kernel,
    Longs,
    Matrix,
    Vector,
    helper,
)
from megusta_recommender.core.query import Query
from megusta_recommender.core.recent_events import RecentEvents
from megusta_recommender.data.dataset import is_dislike

LONGEST_HISTORY = 500  # the latest so many reviews are read
RECENT_HALF_LIFE = 180.0  # days

# The columns of `Batch.weights`. The first five are ways to weigh a review: every visit; likes; recent
# visits; a rating less what restaurant and user would predict; the mean of the first three. The last is
# the centred rating.
VISITED, LIKED, RECENT, RESIDUAL, INTEREST, RATING = range(6)
VISIT_WEIGHTS = (VISITED, LIKED, RECENT)

Topic = Literal[
    "popularity",
    "recency",
    "rating",
    "cuisine",
    "nearness",
    "habit",
    "routine",
    "sequence",
    "interest",
    "position",
    "rise",
]


class Batch(NamedTuple):
    """A query and its candidates, as kernels read them. History `i` is `offsets[i]` to `offsets[i + 1]`."""

    offsets: Longs
    visited: Codes  # [reviews], rows of the catalogue
    weights: Matrix  # [reviews, 6]
    last_day: Days  # [B], NaN without dates
    candidates: CodeMatrix  # [B, K], padded with -1
    events: RecentEvents

    @classmethod
    def of(cls, query: Query, candidates: Rows, expected_rating: Floats) -> Self:
        own, shares = query.tastes()
        columns = (
            own.offsets,
            own.restaurant,
            own.centred_rating,
            own.day,
            _WHOLE if shares is None else shares,
        )
        events = query.events or RecentEvents.none(len(query))
        return cls(
            *_weigh_reviews(*columns, expected_rating), np.array(candidates, np.int32, order="C"), events
        )


_WHOLE = np.zeros(0, np.float32)


class SignalSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of a signal's settings, which a training takes under `signals.NAME`."""


class Signal(Arrays, ABC):
    """A dataclass of fitted arrays that says how well candidates suit histories."""

    columns: ClassVar[tuple[str, ...]]
    default_settings: ClassVar[SignalSettings] = SignalSettings()
    topic: ClassVar[Topic | None] = None  # the kind of reason that its favourable effect bears out
    optional: ClassVar[bool] = True  # whether a training may leave it out
    reads_content: ClassVar[bool] = False  # whether it tells apart restaurants that have no review
    reads_dates: ClassVar[bool] = False
    reads_events: ClassVar[bool] = False  # if so, a ranker learns from queries as they stood at each visit

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        """Returns whether the data has what this signal reads."""
        return True

    @classmethod
    @abstractmethod
    def fit(cls, interactions: Interactions, settings: Any) -> Self:
        """`settings` is of the type of `default_settings`."""

    @abstractmethod
    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        """Fills `out`, which is [B, K, columns]."""


@helper
def unpack(batch: Batch, person: int) -> tuple[Codes, Matrix, Vector, Codes]:
    """Returns one history's restaurants, their weights, each kind of weight's sum, and its candidates."""
    start, end = batch.offsets[person], batch.offsets[person + 1]
    totals = np.zeros(RATING, np.float32)
    for review in range(start, end):
        for kind in range(RATING):
            totals[kind] += batch.weights[review, kind]
    return batch.visited[start:end], batch.weights[start:end], totals, batch.candidates[person]


@Kernel
def _weigh_reviews(
    offsets: Longs,
    restaurant: Codes,
    centred_rating: Vector,
    day: Days,
    shares: Vector,
    expected_rating: Vector,
) -> tuple[Longs, Codes, Matrix, Days]:
    """Returns the fields of a `Batch` that come from the histories. `shares` is empty if all count whole."""
    starts, last_day = np.zeros(len(offsets), np.int64), np.empty(len(offsets) - 1)
    for person in range(len(last_day)):
        starts[person + 1] = starts[person] + min(offsets[person + 1] - offsets[person], LONGEST_HISTORY)
    visited, weights = np.empty(starts[-1], np.int32), np.zeros((starts[-1], RATING + 1), np.float32)
    for person in range(len(last_day)):
        read, skipped = range(starts[person], starts[person + 1]), offsets[person + 1] - starts[person + 1]
        latest, total, rated = np.nan, 0.0, 0
        for at in read:
            visited[at], weights[at, RATING] = restaurant[skipped + at], centred_rating[skipped + at]
            latest = np.fmax(latest, day[skipped + at])
            if not np.isnan(weights[at, RATING]):
                above = weights[at, RATING] - expected_rating[min(visited[at], len(expected_rating) - 1)]
                weights[at, RESIDUAL], total, rated = above, total + above, rated + 1
        for at in read:
            age, liked = latest - day[skipped + at], not is_dislike(weights[at, RATING])
            recent = np.exp2(-age / RECENT_HALF_LIFE) if age > 0 else 1.0
            weights[at, VISITED], weights[at, LIKED], weights[at, RECENT] = 1, liked, recent
            weights[at, INTEREST] = (1 + liked + recent) / 3
            for column in range(RATING if len(shares) else 0):
                weights[at, column] *= shares[skipped + at]
            if not np.isnan(weights[at, RATING]):
                weights[at, RESIDUAL] -= total / (rated + USER_PRIOR_STRENGTH)
        last_day[person] = latest
    return starts, visited, weights, last_day
