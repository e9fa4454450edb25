"""Drawing candidates: a cheap blend picks the few places that the network then ranks.

Only the places of a user's regions are scored, whatever the catalogue's size.
"""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.index import PhotoIndex
from megusta_recommender.model.arrays import Arrays, Floats, Mask
from megusta_recommender.model.choosing import largest
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.kernels import (
    CodeMatrix,
    Codes,
    Cube,
    Flags,
    Kernel,
    Longs,
    Matrix,
    Vector,
    helper,
)
from megusta_recommender.model.panel import LONGEST_HISTORY, Panel
from megusta_recommender.model.sketches import sketch, sketched
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.neighbours import Neighbours
from megusta_recommender.signals.sums import add_row, products
from megusta_recommender.signals.taste import Taste

DOUBT = 2.0  # reviews' worth of plain popularity in the blend
LINK_WEIGHT = 0.5
HOME_REGIONS = 3
LOOK_ALIKES = 4
NEWEST = 256  # places added after training that compete for the slots of the unreviewed
UNREVIEWED_SHARE = 1 / 16
LATEST = 32  # visits whose content they are matched with
ANYTHING = np.zeros(0, bool)


@dataclass(frozen=True)
class Shortlist(Arrays):
    members: NDArray[np.int32]  # place rows, region after region
    starts: NDArray[np.int64]  # [regions + 1], into `members`
    factors: Floats  # [places, rank], in the order of `members`
    share: Floats  # likewise: the place's share of its region's recent likes
    popular: NDArray[np.int32]  # every place, the most liked lately first
    look_alikes: NDArray[np.int32]  # [rows, some]: unreviewed places with content like this one's, or -1

    @classmethod
    def fit(cls, evidence: Evidence, panel: Panel) -> Self:
        likes = evidence.per_place((evidence.liked + 0.3) * evidence.freshness(90))
        likes += 0.05 * evidence.against_region(evidence.counts) * likes.mean() + 1e-6
        members = np.concatenate(evidence.regions).astype(np.int32)
        return cls(
            members,
            np.cumsum([0, *map(len, evidence.regions)]),
            cast(Taste, panel.signals["taste"]).factors[members],
            np.concatenate([likes[each] / likes[each].sum() for each in evidence.regions], dtype=np.float32),
            np.argsort(-likes[:-1], kind="stable").astype(np.int32),
            unreviewed_look_alikes(evidence),
        )

    def draw(
        self, panel: Panel, histories: Histories, count: int, allowed: Mask | None, hide_visited: bool
    ) -> NDArray[np.int32]:
        """For each history `count` distinct places, or all that are allowed, padded with -1."""
        taste, links = cast(Taste, panel.signals["taste"]), cast(Neighbours, panel.signals["neighbours"])
        return drawn(
            *(
                histories.offsets,
                histories.place,
                count,
                ANYTHING if allowed is None else allowed,
                hide_visited,
            ),
            *(panel.catalogue.look, panel.catalogue.words, self.look_alikes, self.popular),
            *(self.members, self.starts, self.factors, self.share),
            *(taste.factors, taste.region, links.linked, links.weights),
        )


@Kernel
def drawn(
    offsets: Longs,
    place: Codes,
    count: int,
    allowed: Flags,
    hide_visited: bool,
    look: Matrix,
    words: Matrix,
    look_alikes: CodeMatrix,
    popular: Codes,
    members: Codes,
    starts: Longs,
    factors: Matrix,
    share: Vector,
    tastes: Matrix,
    region: Codes,
    linked: CodeMatrix,
    strengths: Cube,
) -> CodeMatrix:
    size, trained, reserved = len(look), len(popular), int(count * UNREVIEWED_SHARE) + 1
    added = np.empty(size - trained, np.int32)
    for age in range(len(added)):
        added[age] = size - 1 - age
    count, free = min(count, size), np.empty(size, np.bool_)
    found, longest = np.full((len(offsets) - 1, count), -1, np.int32), 0
    for person, own in enumerate(found):
        visited = place[offsets[person] : offsets[person + 1]]
        for row in range(size):
            free[row] = allowed[row] if len(allowed) else True
        for row in visited:
            free[row] &= not hide_visited
        filled = take(own, 0, reserved, fitting(added, free, visited, look, words, reserved), free)
        read, length = np.empty(len(visited), np.int32), 0
        for row in visited[-LONGEST_HISTORY:]:
            read[length], length = row, length + (row < trained)
        read, alike = read[:length], np.empty(min(length, reserved) * look_alikes.shape[1], np.int32)
        for at in range(len(alike)):  # every place's nearest first, then their second nearest
            nearness, visit = divmod(at, min(length, reserved))
            alike[at] = look_alikes[read[-reserved:][visit], nearness]
        filled = take(own, filled, reserved, alike, free)
        links = link_sums(read, linked, strengths)
        rows, blend = blended(read, free, links, members, starts, factors, share, tastes, region)
        filled = take(own, filled, count, at_positions(rows, largest(blend, count - filled)), free)
        filled = take(own, take(own, filled, count, popular, free), count, added, free)
        longest = max(longest, filled)
    return found[:, :longest].copy()


@helper
def take(own: Codes, filled: int, most: int, rows: Codes, free: Flags) -> int:
    """Adds to `own` the first `most` of `rows` that are free, and returns how full it is then."""
    end = min(filled + most, len(own))
    for row in rows:
        if filled == end:
            break
        if row >= 0 and free[row]:
            own[filled], free[row], filled = row, False, filled + 1
    return filled


@helper
def at_positions(rows: Codes, positions: Codes) -> Codes:
    for rank in range(len(positions)):
        positions[rank] = rows[positions[rank]]
    return positions


@helper
def fitting(added: Codes, free: Flags, visited: Codes, look: Matrix, words: Matrix, count: int) -> Codes:
    """Of the newest places that are free, those most like the latest visits."""
    newest, length = np.empty(min(len(added), NEWEST), np.int32), 0
    for row in added:
        if length < NEWEST and free[row]:
            newest[length], length = row, length + 1
    if length <= count:
        return newest[:length]
    been, offered = sketched(look, words, visited[-LATEST:]), sketched(look, words, newest[:length])
    taste = np.zeros((1, been.shape[1]), np.float32)
    for visit in range(len(been)):
        add_row(taste[0], 1, been, visit)
    fit = products(taste, offered, np.arange(length).astype(np.int32))
    return at_positions(newest, largest(fit[0], count))


@helper
def link_sums(visited: Codes, linked: CodeMatrix, strengths: Cube) -> Vector:
    sums = np.zeros(len(linked), np.float32)
    for row in visited:
        for link in range(linked.shape[1]):
            sums[linked[row, link]] += strengths[row, link, 0]
    return sums


@helper
def blended(
    visited: Codes,
    free: Flags,
    links: Vector,
    members: Codes,
    starts: Longs,
    factors: Matrix,
    share: Vector,
    tastes: Matrix,
    region: Codes,
) -> tuple[Codes, Vector]:
    """The free places of a user's main regions, and about how many of their visits each would get."""
    visits, size = np.full(len(starts) - 1, -np.inf, np.float32), 0
    for row in visited:
        visits[region[row]] = max(visits[region[row]], 0) + 1
    homes = largest(visits, HOME_REGIONS)
    for home in homes:
        size += starts[home + 1] - starts[home]
    rows, blend, end = np.empty(size, np.int32), np.empty(size, np.float32), 0
    for home in homes:
        taste, start = np.zeros((1, tastes.shape[1]), np.float32), end
        for row in visited:
            if region[row] == home:
                add_row(taste[0], 1, tastes, row)
        for member in range(starts[home], starts[home + 1]):
            rows[end], end = member, end + free[members[member]]
        doubt = np.float32(DOUBT * visits[home] / len(visited))
        for at, lift in enumerate(products(taste, factors, rows[start:end])[0], start):
            member = rows[at]
            rows[at] = members[member]
            blend[at] = (lift + doubt) * share[member] + np.float32(LINK_WEIGHT) * links[members[member]]
    return rows[:end], blend[:end]


def unreviewed_look_alikes(evidence: Evidence) -> NDArray[np.int32]:
    sketches = sketch(evidence.catalogue, np.arange(len(evidence.catalogue)))
    described = np.count_nonzero(sketches, axis=1) > 0
    wanted = described & (evidence.counts[:-1] == 0)
    found = np.full((evidence.rows, LOOK_ALIKES if wanted.any() else 0), -1, np.int32)
    for members in evidence.regions:
        unreviewed, asking = members[wanted[members]], members[described[members]]
        if len(unreviewed):
            nearest, _ = PhotoIndex.build(sketches[unreviewed]).search(sketches[asking], LOOK_ALIKES)
            for place, rows in zip(asking, nearest, strict=True):
                found[place, : len(rows)] = unreviewed[rows]
    return found
