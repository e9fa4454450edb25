"""How near a place is to where a user eats: on the block, in the neighbourhood, on that side of town."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import EARTH_RADIUS_KM, Catalogue
from megusta_recommender.model.kernels import Block, Codes, Kernel, Matrix, Positions, Vector, helper
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import SURPRISE, Batch, Signal, look_up, one
from megusta_recommender.signals.sums import learned, lift, weighted

REACHES_KM = (0.2, 0.8, 3.2)
FAR_KM = 50  # beyond which it makes no difference


@helper
def squared_km(position: Positions, here: Codes, there: Codes) -> Matrix:
    """[here, there]. An unknown position is far from everything."""
    ends, squares = np.empty((3, len(there))), np.empty((len(here), len(there)), np.float32)
    for slot, row in enumerate(there):
        ends[0, slot], ends[1, slot], ends[2, slot] = position[row, 0], position[row, 1], position[row, 2]
    for start, row in enumerate(here):
        x, y, z = position[row, 0], position[row, 1], position[row, 2]
        for slot in range(len(there)):
            along = x * ends[0, slot] + y * ends[1, slot] + z * ends[2, slot]
            squares[start, slot] = abs(2 * (EARTH_RADIUS_KM**2 - along))
    return squares


@helper
def nearness(square: float, reach: float) -> np.float32:
    near = np.float32(reach**2) / (np.float32(square) + np.float32(reach**2))
    return near * near


@Kernel
def within_reach(position: Positions, here: Codes, there: Codes, shares: Vector, reach: float) -> Vector:
    """For each place `here`, the sum of the `shares` of those `there`, each by its nearness."""
    squares, sums = squared_km(position, here, there), np.empty(len(here), np.float32)
    for start in range(len(here)):
        total = np.float32(0)
        for slot in range(len(there)):
            total += nearness(squares[start, slot], reach) * shares[slot]
        sums[start] = total
    return sums


@dataclass(frozen=True)
class Distance(Signal):
    columns = (
        *(f"{kind}_{km}" for km in REACHES_KM for kind in ("near", "near_liked", "near_recent")),
        *(f"bustle_{km}" for km in REACHES_KM),
        *("nearest", "unlocated"),
    )

    # The log of the share of its region's visits within each reach. A visit downtown, where everybody goes,
    # says less of a user than one in a quiet street.
    bustle: Floats  # [rows, reaches]

    @classmethod
    def applies(cls, evidence: Evidence) -> bool:
        return bool(evidence.catalogue.position.any())

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        bustle = np.zeros((evidence.rows, len(REACHES_KM)), np.float32)
        for members in evidence.regions:
            rows, counts = members.astype(np.int32), evidence.counts[members] + 1
            share = (counts / counts.sum()).astype(np.float32)
            for part in np.array_split(rows, len(rows) // 64 + 1):
                within = [
                    within_reach(evidence.catalogue.position, part, rows, share, km) for km in REACHES_KM
                ]
                bustle[part] = np.log(np.stack(within, axis=1) + 0.002)
        bustle[-1] = np.median(bustle[:-1], axis=0)
        return cls(bustle)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.bustle, catalogue.position)


@Kernel
def scored(batch: Batch, out: Block, bustle: Matrix, position: Positions) -> None:
    for person in range(len(out)):
        visited, weights, totals, offered = one(batch, person)
        squares = squared_km(position, visited, offered)
        near, telling = np.empty(squares.shape, np.float32), np.zeros((len(visited), 4), np.float32)
        for reach, km in enumerate(REACHES_KM):
            for visit, row in enumerate(learned(visited, len(bustle))):
                quiet = np.exp(-bustle[row, reach])
                for kind in range(SURPRISE):
                    telling[visit, kind] = weights[visit, kind] * quiet
                for slot in range(len(offered)):
                    near[visit, slot] = nearness(squares[visit, slot], km)
            sums = weighted(telling, near)
            for slot in range(len(offered)):
                for kind in range(SURPRISE):
                    out[person, slot, SURPRISE * reach + kind] = lift(sums[kind, slot], totals[kind], 4)
        look_up(bustle, learned(offered, len(bustle)), out[person], 9)
        nearest = np.full(len(offered), FAR_KM**2, np.float32)
        for visit in range(len(visited)):
            for slot in range(len(offered)):
                nearest[slot] = min(nearest[slot], squares[visit, slot])
        for slot, row in enumerate(offered):
            out[person, slot, 12] = np.log(nearest[slot] + np.float32(0.01))
            out[person, slot, 13] = position[row, 2] == 0
