"""How much a restaurant is visited and liked, against the others of its region."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Kernel, Matrix
from megusta_recommender.core.linalg import copy_rows, table_rows
from megusta_recommender.signals.base import VISITED, Batch, Signal, SignalSettings, unpack

COLUMNS = ("visits", "likes", "few_reviews", "audience", "history", "no_history")
VISITS, HISTORY, NO_HISTORY = map(COLUMNS.index, ("visits", "history", "no_history"))


@dataclass(frozen=True)
class Popularity(Signal):
    """Also gives the length of the person's history, by which a ranker weighs popularity against taste."""

    columns, topic, optional = COLUMNS, "popularity", False

    table: Floats  # [rows, the columns before `history`]

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        counts = interactions.counts
        activity = np.log(interactions.histories.lengths[interactions.histories.owner])
        usual = activity.sum() / max(len(activity), 1)
        table = [
            np.log(interactions.against_region(counts) + 0.05),
            np.log(interactions.against_region(interactions.per_restaurant(interactions.liked)) + 0.05),
            1 / np.sqrt(counts + 1),
            interactions.per_restaurant(activity - usual)
            / (counts + 5),  # for regulars, or one-time visitors
        ]
        return cls(np.stack(table, axis=1, dtype=np.float32))

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.table)


@Kernel
def _score(batch: Batch, out: Block, table: Matrix) -> None:
    for person in range(len(out)):
        _, _, totals, candidates = unpack(batch, person)
        copy_rows(table, table_rows(candidates, len(table)), out[person], VISITS)
        length = np.log1p(totals[VISITED])
        for slot in range(len(candidates)):
            out[person, slot, HISTORY], out[person, slot, NO_HISTORY] = length, length == 0
