"""How near a restaurant is to where a user eats: on the block, in the neighbourhood, on that side of town."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import FAR_KM, Catalogue, nearness, squared_km, within_reach
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Kernel, Matrix, Positions
from megusta_recommender.core.linalg import copy_rows, log_lift, table_rows, weighted_sums
from megusta_recommender.core.regions import EXACT_UP_TO
from megusta_recommender.signals.base import VISIT_WEIGHTS, Batch, Signal, SignalSettings, unpack

REACHES_KM = (0.2, 0.8, 3.2)
COLUMNS = (
    *(f"{kind}_{km}" for km in REACHES_KM for kind in ("near", "near_liked", "near_recent")),
    *(f"density_{km}" for km in REACHES_KM),
    *("nearest", "unlocated"),
)
NEAR = tuple(COLUMNS.index(f"near_{km}") for km in REACHES_KM)
DENSITY, NEAREST, UNLOCATED = map(COLUMNS.index, (f"density_{REACHES_KM[0]}", "nearest", "unlocated"))


@dataclass(frozen=True)
class Distance(Signal):
    """Nearness to each visit counts in inverse proportion to the density of visits around it.

    A visit downtown, where everybody goes, says less of a user than one in a quiet street.
    """

    columns, topic, reads_content = COLUMNS, "nearness", True

    density: Floats  # [rows, reaches]: the log of the share of its region's visits within each reach

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return bool(interactions.catalogue.position.any())

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        density, position = (
            np.zeros((interactions.rows, len(REACHES_KM)), np.float32),
            interactions.catalogue.position,
        )
        for members in interactions.regions:
            rows, counts = members.astype(np.int32), interactions.counts[members] + 1
            share = (counts / counts.sum()).astype(np.float32)
            visited = rows
            if len(rows) > EXACT_UP_TO:  # an even sample of the visits stands for them all
                share = np.full(EXACT_UP_TO, 1 / EXACT_UP_TO, np.float32)
                visited = rows[
                    counts.cumsum().searchsorted((np.arange(EXACT_UP_TO) + 0.5) * share * counts.sum())
                ]
            for part in np.array_split(rows, len(rows) // 64 + 1):
                within = [within_reach(position, part, visited, share, km) for km in REACHES_KM]
                density[part] = np.log(np.stack(within, axis=1) + 0.002)
        density[-1] = np.median(density[:-1], axis=0)
        return cls(density)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.density, catalogue.position)


@Kernel
def _score(batch: Batch, out: Block, density: Matrix, position: Positions) -> None:
    for person in range(len(out)):
        visited, weights, totals, candidates = unpack(batch, person)
        squares = squared_km(position, visited, candidates)
        near, scaled = np.empty(squares.shape, np.float32), np.zeros((len(visited), 4), np.float32)
        for reach, km in enumerate(REACHES_KM):
            for visit, row in enumerate(table_rows(visited, len(density))):
                sparsity = np.exp(-density[row, reach])
                for kind in VISIT_WEIGHTS:
                    scaled[visit, kind] = weights[visit, kind] * sparsity
                for slot in range(len(candidates)):
                    near[visit, slot] = nearness(squares[visit, slot], km)
            sums, first = weighted_sums(scaled, near), NEAR[reach]
            for slot in range(len(candidates)):
                for kind in range(len(VISIT_WEIGHTS)):
                    out[person, slot, first + kind] = log_lift(sums[kind, slot], totals[kind], 4)
        copy_rows(density, table_rows(candidates, len(density)), out[person], DENSITY)
        nearest = np.full(len(candidates), FAR_KM**2, np.float32)
        for visit in range(len(visited)):
            for slot in range(len(candidates)):
                nearest[slot] = min(nearest[slot], squares[visit, slot])
        for slot, row in enumerate(candidates):
            out[person, slot, NEAREST] = np.log(nearest[slot] + np.float32(0.01))
            out[person, slot, UNLOCATED] = position[row, 0] == position[row, 1] == position[row, 2] == 0
