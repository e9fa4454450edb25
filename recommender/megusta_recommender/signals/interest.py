"""A person's clicks and saves of a restaurant. The ranker learns from them what each is worth."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Kernel
from megusta_recommender.core.recent_events import AGE, KIND, entries_of, sums_by_candidate
from megusta_recommender.data.dataset import CLICK, SAVE
from megusta_recommender.signals.base import Batch, Signal, SignalSettings

HALF_LIVES = (1.0, 10.0, 100.0)  # days
COLUMNS = tuple(f"{kind}_{days:g}" for kind in ("any", "saves") for days in HALF_LIVES)
SAVES = len(HALF_LIVES)


@dataclass(frozen=True)
class Interest(Signal):
    """The first columns count both kinds, so that one which the data lacks is worth as much as the other."""

    columns, topic, reads_events = COLUMNS, "interest", True

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return interactions.has_interest

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        return cls()

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out)


@Kernel
def _score(batch: Batch, out: Block) -> None:
    for person in range(len(out)):
        rows, table = entries_of(batch.events, person)
        weights = np.zeros((len(rows), len(COLUMNS)), np.float32)
        for entry in range(len(rows)):
            if table[entry, KIND] == CLICK or table[entry, KIND] == SAVE:
                for column, half_life in enumerate(HALF_LIVES):
                    weights[entry, column] = np.exp2(-table[entry, AGE] / half_life)
                    weights[entry, SAVES + column] = weights[entry, column] * (table[entry, KIND] == SAVE)
        sums, _ = sums_by_candidate(rows, weights, batch.candidates[person])
        for slot in range(len(sums)):
            for column in range(len(COLUMNS)):
                out[person, slot, column] = np.log1p(sums[slot, column])
