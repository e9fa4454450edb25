"""The shape that every signal has, and the batches that it scores: B histories, K candidates for each."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from megusta_recommender.model.arrays import Arrays
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Block, CodeMatrix, Codes, Days, Longs, Matrix, Vector, helper

if TYPE_CHECKING:
    from megusta_recommender.signals.evidence import Evidence

# The columns of `Batch.weights`. The first five are ways to weigh a review: every visit; likes; recent
# visits; a rating less what place and user would predict; the mean of the first three. Last is its grade.
VISITED, LIKED, RECENT, SURPRISE, INTEREST, GRADE = range(6)


class Batch(NamedTuple):
    """History `i` is reviews `offsets[i]` to `offsets[i + 1]`. Places are rows of the catalogue."""

    offsets: Longs
    visited: Codes  # [reviews]
    weights: Matrix  # [reviews, 6]
    last_day: Days  # [B], NaN without dates
    candidates: CodeMatrix  # [B, K], padded with -1


class Signal(Arrays, ABC):
    """A dataclass of arrays that says how well candidates suit histories."""

    columns: ClassVar[tuple[str, ...]]

    @classmethod
    def applies(cls, evidence: "Evidence") -> bool:
        """Whether the data has what this signal reads."""
        return True

    @classmethod
    @abstractmethod
    def fit(cls, evidence: "Evidence") -> Self: ...

    @abstractmethod
    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        """Fills `out`, which is [B, K, columns]."""


@helper
def one(batch: Batch, person: int) -> tuple[Codes, Matrix, Vector, Codes]:
    """One history's places, their weights, the sum of each kind of weight, and its candidates."""
    start, end = batch.offsets[person], batch.offsets[person + 1]
    totals = np.zeros(GRADE, np.float32)
    for review in range(start, end):
        for kind in range(GRADE):
            totals[kind] += batch.weights[review, kind]
    return batch.visited[start:end], batch.weights[start:end], totals, batch.candidates[person]


@helper
def look_up(table: Matrix, rows: Codes, out: Matrix, first: int) -> None:
    """Copies these rows of a table into `out`, from its column `first` on."""
    for slot in range(len(rows)):
        for column in range(table.shape[1]):
            out[slot, first + column] = table[rows[slot], column]
