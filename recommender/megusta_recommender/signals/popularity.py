"""How much a place is visited and liked, against the others of its region."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import Places, Signal, Visits, by_candidate


@dataclass(frozen=True)
class Popularity(Signal):
    reason = "how popular it is"
    columns = ("unreviewed", "visits", "likes", "few_reviews", "audience", "history", "no_history")

    table: Floats

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        counts = evidence.counts
        activity = np.log(evidence.histories.lengths[evidence.histories.owner])
        usual = activity.sum() / max(len(activity), 1)
        table = [
            counts == 0,
            np.log(evidence.against_region(counts) + 0.05),
            np.log(evidence.against_region(evidence.per_place(evidence.liked)) + 0.05),
            1 / np.sqrt(counts + 1),
            evidence.per_place(activity - usual) / (counts + 5),  # regulars' place, or one-time visitors'
        ]
        return cls(np.stack(table, axis=1, dtype=np.float32))

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        length = visits.totals[:, :1]
        return [by_candidate(self.table, candidates), np.log1p(length), length == 0]
