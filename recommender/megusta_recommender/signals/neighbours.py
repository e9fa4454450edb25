"""Places that share diners: EASE (Steck, 2019) and cosine neighbours, the strongest links only."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.signals.evidence import MEMORY, Evidence
from megusta_recommender.signals.signal import Places, Signal, Visits

LINKS = 192
SCALE = np.array([100] * 4 + [20] * 4, np.float32)  # brings a typical sum of each kind to about 1
RIDGE = 12.0  # in the mean place's reviews, so that the weights do not grow with the data


def ease(together: Floats, ridge: float) -> Floats:
    """Weights [visited, candidate] from counts of shared diners."""
    from scipy.linalg import inv

    inverse: Floats = inv(
        together + np.eye(len(together), dtype=np.float32) * np.float32(ridge), assume_a="pos"
    )
    weights = inverse / -inverse.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


@dataclass(frozen=True)
class Neighbours(Signal):
    reason = "people who go where you go also go there"
    columns = (
        *("ease", "ease_liked", "ease_recent", "ease_surprise"),
        *("cosine", "cosine_liked", "cosine_recent", "cosine_surprise"),
    )

    linked: NDArray[np.int32]  # [rows, links], -1 for none
    weights: Floats  # [rows, links, 2]: EASE and cosine

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        links = min(LINKS, max(map(len, evidence.regions)))
        linked = np.full((evidence.rows, links), -1, np.int32)
        weights = np.zeros((evidence.rows, links, 2), np.float32)
        visits = evidence.matrix(np.sqrt(evidence.freshness(MEMORY)))
        for members in evidence.regions:
            local = visits[:, members]
            together = (local.T @ local).toarray()
            diners = together.diagonal().copy()
            strengths = ease(together, RIDGE * diners.mean() + 10)
            np.fill_diagonal(together, 0)
            spread = np.sqrt(diners + 5)
            kept = np.argpartition(-np.abs(strengths), min(links, len(members)) - 1)[:, :links]
            filled = slice(kept.shape[1])
            linked[members, filled] = members[kept]
            weights[members, filled, 0] = np.take_along_axis(strengths, kept, 1)
            weights[members, filled, 1] = (
                np.take_along_axis(together, kept, 1) / spread[:, None] / spread[kept]
            )
        return cls(linked, weights)

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        (batch, length), count = visits.rows.shape, candidates.rows.shape[1]
        rows = len(self.linked)
        # Each candidate gets a slot, one that is asked for twice too. Slot 0 takes the links to other places.
        lists = np.arange(1, batch * rows + 1, rows)[:, None]
        slots = np.zeros(batch * rows, np.intp)
        slots[lists + candidates.learned] = np.arange(1, count + 1)
        target = slots.take(lists[:, :, None] + self.linked.take(visits.learned, axis=0))
        target += np.arange(0, batch * length * (count + 1), count + 1).reshape(batch, length, 1)
        pairs = np.zeros((batch, length, count + 1, 2), np.float32)
        # As one 8-byte value, a link's two weights move in one quick assignment.
        pairs.reshape(-1).view(np.int64)[target] = self.weights.take(visits.learned, axis=0).view(np.int64)[
            ..., 0
        ]
        weights = visits.weights / np.sqrt(visits.totals[:, :1] + 1)
        sums = pairs.reshape(batch, length, -1).transpose(0, 2, 1) @ weights.transpose(0, 2, 1)
        own = slots.take(lists + candidates.learned) + np.arange(0, batch * (count + 1), count + 1)[:, None]
        sums = sums.reshape(-1, 8).take(own, axis=0) * SCALE
        return [np.copysign(np.log1p(np.abs(sums)), sums).transpose(0, 2, 1)]
