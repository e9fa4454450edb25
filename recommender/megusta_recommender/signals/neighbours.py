"""Item-to-item collaborative filtering: the links from a user's restaurants to a candidate, summed."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, CodeMatrix, Cube, Kernel, SlotScratch
from megusta_recommender.core.linalg import table_rows, weighted_sums
from megusta_recommender.core.links import EASE_RIDGE, LINKS, item_links
from megusta_recommender.core.scratch import SLOTS
from megusta_recommender.signals.base import RESIDUAL, VISITED, Batch, Signal, SignalSettings, unpack

COLUMNS = tuple(
    measure + kind for measure in ("ease", "cosine") for kind in ("", "_liked", "_recent", "_residual")
)
FIRST_COLUMNS = COLUMNS.index("ease"), COLUMNS.index("cosine")
SCALES = (100, 20)  # bring a typical sum of each measure to about 1


class NeighboursSettings(SignalSettings, frozen=True):
    links: Annotated[int, Meta(ge=1, le=5000)] = LINKS
    ridge: Annotated[float, Meta(ge=0)] = EASE_RIDGE


@dataclass(frozen=True)
class Neighbours(Signal):
    """Each column is sign(s) × log(1 + |s|), where s = scale × Σ weight × link / √(visits + 1)."""

    columns, default_settings, optional = COLUMNS, NeighboursSettings(), False

    linked: NDArray[np.int32]  # see `item_links`
    weights: Floats

    @classmethod
    def fit(cls, interactions: Interactions, settings: NeighboursSettings) -> Self:
        return cls(*interactions.derive(item_links, settings.links, settings.ridge))

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        SLOTS.call(_score, len(self.linked), batch, out, self.linked, self.weights)


@Kernel
def _score(zeros: SlotScratch, batch: Batch, out: Block, linked: CodeMatrix, strengths: Cube) -> None:
    # Each candidate has a slot, which it shares if it is asked for twice. Slot 0 takes all other restaurants.
    slots, width = zeros[: len(linked)], out.shape[1] + 1
    for person in range(len(out)):
        visited, weights, totals, candidates = unpack(batch, person)
        candidates, pairs = (
            table_rows(candidates, len(linked)),
            np.zeros((len(visited), 2 * width), np.float32),
        )
        for slot, row in enumerate(candidates):
            slots[row] = 2 * (slot + 1)
        for visit, row in enumerate(table_rows(visited, len(linked))):
            for link in range(linked.shape[1]):
                at = slots[linked[row, link]]
                pairs[visit, at], pairs[visit, at + 1] = strengths[row, link, 0], strengths[row, link, 1]
        sums, damping = weighted_sums(weights, pairs), 1 / np.sqrt(totals[VISITED] + 1)
        for slot, row in enumerate(candidates):
            for measure, scale in enumerate(SCALES):
                for kind in range(RESIDUAL + 1):
                    total = np.float32(sums[kind, slots[row] + measure] * scale * damping)
                    size = np.log(np.float32(1) + abs(total))
                    out[person, slot, FIRST_COLUMNS[measure] + kind] = np.copysign(size, total)
        for row in candidates:
            slots[row] = 0
