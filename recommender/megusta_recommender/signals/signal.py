"""The shape that every signal has, and the batches that it scores.

Shapes: B histories, each padded to L reviews; K candidates for each.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Arrays, Floats, Rows
from megusta_recommender.model.catalogue import Catalogue

if TYPE_CHECKING:
    from megusta_recommender.signals.evidence import Evidence

# The ways to weigh a history's reviews: the middle axis of `Visits.weights`.
VISITED, LIKED, RECENT, SURPRISE = range(4)
THIRDS = np.full(3, 1 / 3, np.float32)


@dataclass(frozen=True)
class Places:
    """Some places, [B, n]."""

    catalogue: Catalogue
    rows: Rows  # in the catalogue
    learned: Rows  # in a learned table, whose last row stands for padding and places added after training


@dataclass(frozen=True)
class Visits(Places):
    """Padded histories, [B, L]. Padding has no weight."""

    grade: Floats  # zero where there is no rating
    rated: Floats
    # [B, 4, L]: every visit; likes; recent visits; a rating less what place and user would predict
    weights: Floats
    totals: Floats  # [B, 3, 1], the sums of the first three weights
    last_day: NDArray[np.float64]  # [B], NaN without dates

    @cached_property
    def interest(self) -> Floats:
        """[B, L]: one weight for a review, in which liked and recent ones count for more."""
        mean: Floats = THIRDS @ self.weights[:, :SURPRISE]
        return mean

    def lift(self, sums: Floats, doubt: float) -> Floats:
        """The log of weighted means [B, 3, K] of ratios around 1, drawn towards 1 by `doubt` reviews."""
        return np.log((np.maximum(sums, 0) + doubt) / (self.totals + doubt))


class Signal(Arrays, ABC):
    """A dataclass of arrays that says how well candidates suit histories."""

    reason: ClassVar[str]  # what it measures, in words for a diner
    columns: ClassVar[tuple[str, ...]]

    @classmethod
    def applies(cls, evidence: "Evidence") -> bool:
        """Whether the data has what this signal reads."""
        return True

    @classmethod
    @abstractmethod
    def fit(cls, evidence: "Evidence") -> Self: ...

    @abstractmethod
    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        """`columns` in order, as blocks that broadcast to [B, some columns, K]."""


def by_candidate(table: NDArray[Any], candidates: Places) -> NDArray[Any]:
    """The block of a learned table [rows, columns]."""
    return table.take(candidates.learned, axis=0).transpose(0, 2, 1)


def same(codes: NDArray[Any], of_visits: Rows, of_candidates: Rows) -> NDArray[np.bool_]:
    """[B, L, K]: whether a visit and a candidate share a code other than -1."""
    visited = codes.take(of_visits)
    visited[visited < 0] = -2
    matches: NDArray[np.bool_] = visited[:, :, None] == codes.take(of_candidates)[:, None]
    return matches
