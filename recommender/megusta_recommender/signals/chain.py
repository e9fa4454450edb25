"""The chain signal: the user's visits to other branches, their verdicts there, and everyone else's."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Codes, Kernel, Matrix, helper
from megusta_recommender.core.linalg import copy_rows, table_rows, weighted_sums
from megusta_recommender.signals.base import LIKED, RESIDUAL, VISITED, Batch, Signal, SignalSettings, unpack

COLUMNS = ("branches", "chain_rating", "own_visits", "own_likes", "own_residual", "chain_habit")
BRANCHES, _, OWN_VISITS, OWN_LIKES, OWN_RESIDUAL, CHAIN_HABIT = range(len(COLUMNS))


class ChainSettings(SignalSettings, frozen=True):
    prior_strength: Annotated[float, Meta(gt=0)] = 20.0  # reviews' worth of "average" in a chain's rating


@dataclass(frozen=True)
class Chain(Signal):
    """Restaurants of one name are a chain. `chain_habit` is how large the chains that the user visits are."""

    columns, default_settings = COLUMNS, ChainSettings()

    table: Floats  # [rows, 2]: the log of one more than its other branches, and their rating above the mean

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        named = interactions.catalogue.chain[interactions.catalogue.chain >= 0]
        return len(np.unique(named)) < len(named)

    @classmethod
    def fit(cls, interactions: Interactions, settings: ChainSettings) -> Self:
        codes, counts = np.append(interactions.catalogue.chain, -1), interactions.counts
        _, chain = np.unique(codes, return_inverse=True)

        def of_other_branches(values: NDArray[Any]) -> NDArray[Any]:
            return np.asarray((np.bincount(chain, values)[chain] - values) * (codes >= 0))

        above = interactions.expected_rating - interactions.expected_rating[-1]
        branches = np.log1p(of_other_branches(np.ones(len(codes))))
        rating = of_other_branches(above * counts) / (of_other_branches(counts) + settings.prior_strength)
        return cls(np.stack([branches, rating], axis=1, dtype=np.float32))

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.table, catalogue.chain)


@helper
def _same_chain(chain: Codes, visited: Codes, candidates: Codes) -> Matrix:
    """Returns [L, K]: 1 where a visit and a candidate are of one chain."""
    theirs, found = np.empty(len(candidates), np.int32), np.zeros((len(visited), len(candidates)), np.float32)
    for slot in range(len(candidates)):
        theirs[slot] = chain[candidates[slot]]
    for visit in range(len(visited)):
        code = chain[visited[visit]]
        if code >= 0:
            for slot in range(len(candidates)):
                found[visit, slot] = theirs[slot] == code
    return found


@Kernel
def _score(batch: Batch, out: Block, table: Matrix, chain: Codes) -> None:
    for person in range(len(out)):
        visited, weights, totals, candidates = unpack(batch, person)
        copy_rows(table, table_rows(candidates, len(table)), out[person], BRANCHES)
        sums, habit = weighted_sums(weights, _same_chain(chain, visited, candidates)), 0.0
        for row in table_rows(visited, len(table)):
            habit += table[row, BRANCHES] / (totals[VISITED] + 3)
        for slot in range(len(candidates)):
            visits = sums[VISITED, slot]
            out[person, slot, OWN_VISITS] = np.log1p(visits) if visits else 0
            out[person, slot, OWN_LIKES] = np.log1p(sums[LIKED, slot]) if visits else 0
            out[person, slot, OWN_RESIDUAL] = sums[RESIDUAL, slot] / (visits + 1)
            out[person, slot, CHAIN_HABIT] = habit
