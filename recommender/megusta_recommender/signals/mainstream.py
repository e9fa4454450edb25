"""Whether a user goes where everyone goes, and whether a candidate and its diners are like them in that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Kernel, Vector
from megusta_recommender.core.linalg import table_rows
from megusta_recommender.signals.base import VISITED, Batch, Signal, SignalSettings, unpack

COLUMNS = ("user", "match", "diners")
USER, MATCH, DINERS = range(len(COLUMNS))
PRIOR_STRENGTH = 3  # in visits


@dataclass(frozen=True)
class Mainstream(Signal):
    """`user` is the mean popularity of a user's restaurants, and `match` is that times the candidate's."""

    columns = COLUMNS

    popularity: Floats  # [rows]: the log of its visits against its region's, less that of the mean visit
    diners: Floats  # [rows]: the mean `user` of its diners, from their other restaurants

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        histories, counts = interactions.histories, interactions.counts
        popularity = np.log(interactions.against_region(counts) + 0.05)
        popularity -= popularity @ counts / max(counts.sum(), 1)
        own = popularity[histories.restaurant]
        totals = np.bincount(histories.owner, own, len(histories))[histories.owner] - own
        others = totals / (histories.lengths[histories.owner] - 1 + PRIOR_STRENGTH)
        diners = interactions.per_restaurant(others) / (counts + PRIOR_STRENGTH)
        return cls(popularity.astype(np.float32), diners.astype(np.float32))

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.popularity, self.diners)


@Kernel
def _score(batch: Batch, out: Block, popularity: Vector, diners: Vector) -> None:
    for person in range(len(out)):
        visited, weights, totals, candidates = unpack(batch, person)
        user = 0.0
        for visit, row in enumerate(table_rows(visited, len(popularity))):
            user += weights[visit, VISITED] * popularity[row] / (totals[VISITED] + PRIOR_STRENGTH)
        for slot, row in enumerate(table_rows(candidates, len(popularity))):
            out[person, slot, USER], out[person, slot, MATCH] = user, user * popularity[row]
            out[person, slot, DINERS] = diners[row]
