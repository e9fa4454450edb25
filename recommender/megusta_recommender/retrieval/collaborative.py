"""Generates candidates by item-item collaborative filtering: EASE links and spectral factors.

Only a user's main regions are scored, whatever the catalogue's size.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, starts_of
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.collaborative import (
    EASE_RIDGE,
    LINKS,
    SMOOTHING,
    SPECTRAL_RANK,
    item_links,
    spectral_factors,
)
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Codes, Kernel, Longs, Matrix, Positions, Vector
from megusta_recommender.core.linalg import add_row, arg_top_k, dot_products
from megusta_recommender.core.nearness import is_located, kilometres, usual_nearness
from megusta_recommender.core.query import Query
from megusta_recommender.retrieval.base import (
    CandidateSource,
    RetrievalBatch,
    eligible_for,
    recent_likes,
    visits_of,
)
from megusta_recommender.signals.base import LONGEST_HISTORY

PRIOR_STRENGTH = 2.0  # reviews' worth of plain popularity
LINK_WEIGHT = 0.5
HOME_REGIONS = 3
_NOWHERE = np.zeros((0, 3))


@dataclass(frozen=True)
class Collaborative(CandidateSource):
    """Estimates how many of a person's visits each restaurant of a region would get:

    (Σ factors of their visits there · its factors + a prior) × its share of the region's likes
    + `LINK_WEIGHT` × Σ EASE weights from their visits, all times its nearness to the query's position.
    """

    members: NDArray[np.int32]  # restaurant rows, region after region
    starts: NDArray[np.int64]  # [regions + 1], into `members`
    factors: Floats  # [restaurants, rank], in the order of `members`, which a region's scan reads in one run
    like_share: Floats  # [restaurants], in that order too: each one's share of its region's recent likes
    position: NDArray[np.int32]  # [restaurants]: where each is in `members`
    linked: NDArray[np.int32]  # see `item_links`
    link_weights: Floats  # [rows, links]

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        likes, regions = interactions.derive(recent_likes), interactions.regions
        members, (linked, weights) = (
            np.concatenate(regions),
            interactions.derive(item_links, LINKS, EASE_RIDGE),
        )
        return cls(
            members.astype(np.int32),
            starts_of(list(map(len, regions))),
            interactions.derive(spectral_factors, SPECTRAL_RANK, SMOOTHING)[members],
            np.concatenate([likes[each] / likes[each].sum() for each in regions], dtype=np.float32),
            members.argsort().astype(np.int32),
            linked,
            weights[..., 0].copy(),
        )

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32]:
        regions = self.members, self.starts, self.factors, self.like_share, self.position
        positions = catalogue.position, _NOWHERE if query.position is None else query.position
        return _propose(batch, count, *regions, self.linked, self.link_weights, *positions)


@Kernel
def _propose(
    batch: RetrievalBatch,
    count: int,
    members: Codes,
    starts: Longs,
    factors: Matrix,
    like_share: Vector,
    position: Codes,
    linked: CodeMatrix,
    link_weights: Matrix,
    restaurants: Positions,
    people: Positions,
) -> CodeMatrix:
    found = np.full((len(batch.offsets) - 1, count), -1, np.int32)
    for person, own in enumerate(found):
        links, visits = np.zeros(len(linked), np.float32), np.full(len(starts) - 1, -np.inf, np.float32)
        tastes, total = np.zeros((len(visits), factors.shape[1]), np.float32), 0
        for row in visits_of(batch, person)[-LONGEST_HISTORY:]:
            if row < len(position):
                region = 0
                while starts[region + 1] <= position[row]:
                    region += 1
                visits[region], total = max(visits[region], 0) + 1, total + 1
                add_row(tastes[region], 1, factors, position[row])
                for link in range(linked.shape[1]):
                    links[linked[row, link]] += link_weights[row, link]
        homes, size = arg_top_k(visits, HOME_REGIONS), 0
        for home in homes:
            size += starts[home + 1] - starts[home]
        scanned, estimate, end = np.empty(size, np.int32), np.empty(size, np.float32), 0
        eligible = eligible_for(batch, person)
        for home in homes:
            start, prior = end, np.float32(PRIOR_STRENGTH * visits[home] / total)
            for member in range(starts[home], starts[home + 1]):
                scanned[end], end = member, end + eligible[members[member]]
            for at, lift in enumerate(
                dot_products(tastes[home : home + 1], factors, scanned[start:end])[0], start
            ):
                member = scanned[at]
                estimate[at] = (lift + prior) * like_share[member] + np.float32(LINK_WEIGHT) * links[
                    members[member]
                ]
        for at in range(end if is_located(people, person) else 0):
            estimate[at] *= usual_nearness(kilometres(restaurants, members[scanned[at]], people, person))
        for rank, at in enumerate(arg_top_k(estimate[:end], count)):
            own[rank] = members[scanned[at]]
    return found
