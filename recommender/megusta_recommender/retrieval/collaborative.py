"""Generates candidates by item-item collaborative filtering: EASE links and spectral factors.

Only a user's main regions are scored. Where one has too many eligible restaurants to scan, it is those that
the user's visits link to, so the work is bounded at any size.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, starts_of
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import (
    Bits,
    CodeMatrix,
    Codes,
    FloatScratch,
    Kernel,
    Longs,
    Matrix,
    Positions,
    Vector,
    helper,
)
from megusta_recommender.core.linalg import add_row, arg_top_k, dot_products
from megusta_recommender.core.links import EASE_RIDGE, LINKS, item_links
from megusta_recommender.core.nearness import is_located, squared_chords, usual_nearness
from megusta_recommender.core.query import Query
from megusta_recommender.core.regions import EXACT_UP_TO
from megusta_recommender.core.row_sets import count_below, count_rows, first_rows, has_row, set_row
from megusta_recommender.core.scratch import FLOATS
from megusta_recommender.core.spectral import SMOOTHING, SPECTRAL_RANK, spectral_factors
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
MOST_LINKED = 2000  # restaurants that are scored in a large region
_NOWHERE = np.zeros((0, 3))


@dataclass(frozen=True)
class Collaborative(CandidateSource):
    """Estimates how many of a person's visits each restaurant of a region would get:

    (Σ factors of their visits there · its factors + a prior) × its share of the region's likes
    + `LINK_WEIGHT` × Σ EASE weights from their visits, all times its nearness to the query's position.
    """

    members: NDArray[np.int32]  # restaurant rows, region after region and in order within each
    starts: NDArray[np.int64]  # [regions + 1], into `members`
    factors: Floats  # [restaurants, rank], in the order of `members`, which a region's scan reads in one run
    like_share: Floats  # [restaurants], in that order too: each one's share of its region's recent likes
    position: NDArray[np.int32]  # [restaurants]: where each is in `members`
    linked: NDArray[np.int32]  # see `item_links`
    link_weights: Floats  # [rows, links]

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        likes, regions = interactions.derive(recent_likes), interactions.regions
        if np.isnan(interactions.age).all():  # the likes of all time would crowd out what suits a person
            likes = np.sqrt(likes)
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
        links = self.linked, self.link_weights
        return FLOATS.call(
            _propose, len(self.linked), batch, count, EXACT_UP_TO, *regions, *links, *positions
        )


@helper
def _to_scan(
    first: int,
    last: int,
    most: int,
    members: Codes,
    position: Codes,
    linked: CodeMatrix,
    link_weights: Matrix,
    visited: Codes,
    eligible: Bits,
    out: Codes,
) -> int:
    """Writes to `out` the eligible positions of one region that are worth scoring. Returns how many."""
    found = 0
    if last - first > most and count_rows(eligible) < last - first:  # the shorter of the two is gone through
        rows = first_rows(eligible, members[first], most + 1)
        while len(rows) and found <= most:
            for row in rows:
                if found <= most and row < len(position) and first <= position[row] < last:
                    out[found], found = position[row], found + 1
            rows = first_rows(eligible, rows[-1] + 1, most + 1)
    else:
        for member in range(first, last):
            out[found], found = member, found + has_row(eligible, members[member])
            if found > most:
                break
    if found <= most:
        return found
    found = 0
    for row in visited[::-1]:
        if row < len(position) and first <= position[row] < last:
            for link, other in enumerate(linked[row]):
                if (
                    link_weights[row, link] > 0
                    and has_row(eligible, other)
                    and found < min(most, MOST_LINKED)
                ):
                    out[found], found = position[other], found + 1
                    set_row(eligible, other, False)
    return found


@helper
def _clear(links: Vector, linked: CodeMatrix, visited: Codes) -> None:
    """Undoes the sums over these visits' links: all at once in a small catalogue, and else one by one."""
    if len(linked) < 16 * len(visited) * linked.shape[1]:
        links[:] = 0
        return
    for row in visited:
        if row < len(linked) - 1:
            for link in range(linked.shape[1]):
                links[linked[row, link]] = 0


@Kernel
def _propose(
    zeros: FloatScratch,
    batch: RetrievalBatch,
    count: int,
    most_scanned: int,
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
    found, links = np.full((len(batch.offsets) - 1, count), -1, np.int32), zeros[: len(linked)]
    for person, own in enumerate(found):
        visits, total = np.full(len(starts) - 1, -np.inf, np.float32), 0
        visited = visits_of(batch, person)[-LONGEST_HISTORY:]
        for row in visited:
            if row < len(position):
                region = count_below(starts, position[row] + 1) - 1
                visits[region], total = max(visits[region], 0) + 1, total + 1
                for link in range(linked.shape[1]):
                    links[linked[row, link]] += link_weights[row, link]
        homes, size = arg_top_k(visits, HOME_REGIONS), 0
        for home in homes:
            size += min(starts[home + 1] - starts[home], most_scanned + 1)
        scanned, estimate, end = np.empty(size, np.int32), np.empty(size, np.float32), 0
        eligible = eligible_for(batch, person)
        for home in homes:
            start, prior = end, np.float32(PRIOR_STRENGTH * visits[home] / total)
            end += _to_scan(
                starts[home],
                starts[home + 1],
                most_scanned,
                members,
                position,
                linked,
                link_weights,
                visited,
                eligible,
                scanned[start:],
            )
            taste = np.zeros((1, factors.shape[1]), np.float32)
            for row in visited:
                if row < len(position) and starts[home] <= position[row] < starts[home + 1]:
                    add_row(taste[0], 1, factors, position[row])
            for at, lift in enumerate(dot_products(taste, factors, scanned[start:end])[0], start):
                member = np.uint32(scanned[at])
                scanned[at] = row = members[member]  # from here on it holds rows
                estimate[at] = (lift + prior) * like_share[member] + np.float32(LINK_WEIGHT) * links[
                    np.uint32(row)
                ]
        _clear(links, linked, visited)
        if is_located(people, person):
            rows = scanned[:end]
            squares = squared_chords(restaurants, rows, people, person)
            for at, factor in enumerate(usual_nearness(squares, restaurants, rows, people, person)):
                estimate[at] *= factor
        for rank, at in enumerate(arg_top_k(estimate[:end], count)):
            own[rank] = scanned[at]
    return found
