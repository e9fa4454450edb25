"""Places that the same people visit: EASE (Steck, 2019) and cosine neighbours, kept as the strongest links."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import Places, Signal, Visits

LINKS = 192
MEMORY = 365  # the half-life of a review, in days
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
    weights: Floats  # [rows, 2, links]: EASE and cosine

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        links = min(LINKS, max(map(len, evidence.regions)))
        linked = np.full((evidence.rows, links), -1, np.int32)
        weights = np.zeros((evidence.rows, 2, links), np.float32)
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
            weights[members, 0, filled] = np.take_along_axis(strengths, kept, 1)
            weights[members, 1, filled] = (
                np.take_along_axis(together, kept, 1) / spread[:, None] / spread[kept]
            )
        return cls(linked, weights)

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        (batch, length), count = visits.rows.shape, candidates.rows.shape[1]
        # Each link is written to its candidate's slot, or to slot 0 if it leads to no candidate.
        lists = np.arange(batch)[:, None] * len(self.linked) + 1
        slots = np.zeros(batch * len(self.linked), np.int32)
        slots[lists + candidates.learned] = np.arange(1, count + 1)
        target = slots[lists[:, :, None] + self.linked[visits.learned]].reshape(batch * length, -1)
        entry, link = np.nonzero(target)
        pairs = np.zeros((batch * length, 2, count + 1), np.float32)
        pairs[entry, :, target[entry, link]] = self.weights[visits.learned.ravel()[entry], :, link]
        sums = visits.weights @ pairs.reshape(batch, length, 2 * (count + 1))
        sums = sums.reshape(batch, 4, 2, count + 1) / np.sqrt(visits.totals[:, :1, None] + 1)
        # A candidate that is asked for twice has one slot.
        slot = slots[lists + candidates.learned][:, None]
        blocks = np.take_along_axis(sums.transpose(0, 2, 1, 3).reshape(batch, 8, -1), slot, 2)
        return [np.arcsinh(blocks * SCALE)]


SCALE = np.array([100] * 4 + [20] * 4, np.float32)[:, None]
