"""How much a place is visited and liked, against the others of its region."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Block, Kernel, Matrix
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import VISITED, Batch, Signal, look_up, one
from megusta_recommender.signals.sums import learned


@dataclass(frozen=True)
class Popularity(Signal):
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

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.table)


@Kernel
def scored(batch: Batch, out: Block, table: Matrix) -> None:
    for person in range(len(out)):
        _, _, totals, offered = one(batch, person)
        look_up(table, learned(offered, len(table)), out[person], 0)
        length = np.log1p(totals[VISITED])
        for slot in range(len(offered)):
            out[person, slot, 5], out[person, slot, 6] = length, length == 0
