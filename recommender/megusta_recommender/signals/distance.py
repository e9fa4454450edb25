"""How near a place is to where a user eats: on the block, in the neighbourhood, on that side of town."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import EARTH_RADIUS_KM
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import Places, Signal, Visits, by_candidate

REACHES_KM = (0.2, 0.8, 3.2)
FAR_KM = 50  # beyond which it makes no difference


def squared_km(here: NDArray[np.float64], there: NDArray[np.float64]) -> Floats:
    """[..., n, m] from positions [..., n, 3] and [..., m, 3]. An unknown position is far from everything."""
    squares: Floats = (2 * EARTH_RADIUS_KM**2 - (2 * here) @ there.swapaxes(-1, -2)).astype(np.float32)
    return np.abs(squares, out=squares)


def nearness(squares: Floats, reach: float) -> Floats:
    near = np.float32(reach**2) / (squares + np.float32(reach**2))
    return np.multiply(near, near, out=near)


@dataclass(frozen=True)
class Distance(Signal):
    reason = "it is near places you go to"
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
            position, counts = evidence.catalogue.position[members], evidence.counts[members] + 1
            share = (counts / counts.sum()).astype(np.float32)
            for part in np.array_split(np.arange(len(members)), len(members) // 64 + 1):
                squares = squared_km(position[part], position)
                within = np.stack([nearness(squares, km) @ share for km in REACHES_KM], axis=1)
                bustle[members[part]] = np.log(within + 0.002)
        bustle[-1] = np.median(bustle[:-1], axis=0)
        return cls(bustle)

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        position = candidates.catalogue.position.take(candidates.rows, axis=0)
        squares = squared_km(visits.catalogue.position.take(visits.rows, axis=0), position)
        telling = np.exp(-by_candidate(self.bustle, visits))
        blocks = [
            visits.lift((visits.weights[:, :3] * telling[:, reach, None]) @ nearness(squares, km), 4)
            for reach, km in enumerate(REACHES_KM)
        ]
        squares += (1 - visits.weights[:, 0, :, None]) * FAR_KM**2
        nearest = np.log(np.minimum(squares.min(axis=1, keepdims=True), FAR_KM**2) + 0.01)
        return [*blocks, by_candidate(self.bustle, candidates), nearest, (position[:, None, :, 2] == 0)]
