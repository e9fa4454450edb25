"""Places that share diners: EASE (Steck, 2019) and cosine neighbours, the strongest links only."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Block, CodeMatrix, Cube, Kernel
from megusta_recommender.signals.evidence import MEMORY, Evidence
from megusta_recommender.signals.signal import VISITED, Batch, Signal, one
from megusta_recommender.signals.sums import learned, weighted

LINKS = 192
SCALES = (100, 20)  # bring a typical sum of each measure to about 1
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
    columns = (
        *("ease", "ease_liked", "ease_recent", "ease_surprise"),
        *("cosine", "cosine_liked", "cosine_recent", "cosine_surprise"),
    )

    linked: NDArray[np.int32]  # [rows, links], -1 for none
    weights: Floats  # [rows, links, 2]: EASE and cosine

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        links = min(LINKS, max(map(len, evidence.regions)))
        linked = np.full((evidence.rows, links), -1, np.int32)
        weights = np.zeros((evidence.rows, links, 2), np.float32)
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
            weights[members, filled, 0] = np.take_along_axis(strengths, kept, 1)
            weights[members, filled, 1] = (
                np.take_along_axis(together, kept, 1) / spread[:, None] / spread[kept]
            )
        return cls(linked, weights)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.linked, self.weights)


@Kernel
def scored(batch: Batch, out: Block, linked: CodeMatrix, strengths: Cube) -> None:
    # Each candidate has a slot, which it shares if it is asked for twice. Slot 0 takes all other places.
    slots, width = np.zeros(len(linked), np.uint32), out.shape[1] + 1
    for person in range(len(out)):
        visited, weights, totals, offered = one(batch, person)
        offered, pairs = learned(offered, len(linked)), np.zeros((len(visited), 2 * width), np.float32)
        for slot, row in enumerate(offered):
            slots[row] = 2 * (slot + 1)
        for visit, row in enumerate(learned(visited, len(linked))):
            for link in range(linked.shape[1]):
                at = slots[linked[row, link]]
                pairs[visit, at], pairs[visit, at + 1] = strengths[row, link, 0], strengths[row, link, 1]
        sums, damping = weighted(weights, pairs), 1 / np.sqrt(totals[VISITED] + 1)
        for slot, row in enumerate(offered):
            for measure, scale in enumerate(SCALES):
                for kind in range(4):
                    total = np.float32(sums[kind, slots[row] + measure] * scale * damping)
                    size = np.log(np.float32(1) + abs(total))
                    out[person, slot, 4 * measure + kind] = np.copysign(size, total)
        for row in offered:
            slots[row] = 0
