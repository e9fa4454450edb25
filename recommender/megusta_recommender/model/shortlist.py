"""Drawing candidates: a cheap blend picks the few places that the network then ranks.

The work is bounded by a region's size, whatever the catalogue's.
"""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.index import PhotoIndex
from megusta_recommender.model.arrays import Arrays, Floats, Mask, Rows, largest, unit
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.panel import LONGEST_HISTORY, Panel
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.neighbours import Neighbours
from megusta_recommender.signals.taste import Taste

DOUBT = 2.0  # reviews' worth of plain popularity in the blend
LINK_WEIGHT = 0.5
HOME_REGIONS = 3
LOOK_ALIKES = 4
NEWEST = 256  # places added after training that compete for the slots of the unreviewed
UNREVIEWED_SHARE = 1 / 16
SKETCH = 32


def sketch(catalogue: Catalogue, rows: Rows | slice = slice(None)) -> Floats:
    """A narrow summary of places' content, for finding those alike."""
    return unit(np.hstack([unit(catalogue.look[rows, :SKETCH]), catalogue.words[rows, :SKETCH]]))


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

    def draw(self, panel: Panel, visited: Rows, count: int, allowed: Mask | None, hide_visited: bool) -> Rows:
        """`count` distinct places, or all that are allowed."""
        read = visited[-LONGEST_HISTORY:]
        read = read[read < panel.trained_places]
        hidden = visited if hide_visited else visited[:0]
        taken = np.zeros(len(panel.catalogue), bool) if allowed is None else ~allowed
        taken[hidden] = True
        drawn, reserved = [visited[:0]], int(count * UNREVIEWED_SHARE) + 1

        def take(rows: Rows, most: int) -> int:
            """Returns how many are still missing."""
            drawn.append(rows[~taken.take(rows)][:most])
            taken[drawn[-1]] = True
            return count - sum(map(len, drawn))

        missing = count
        added = np.arange(len(panel.catalogue) - 1, panel.trained_places - 1, -1)
        if len(added):
            newest = added[~taken[added]][:NEWEST]
            fit = sketch(panel.catalogue, newest) @ sketch(panel.catalogue, visited[-32:]).sum(axis=0)
            missing = take(newest[largest(fit, reserved)], missing)
        if len(read):
            alike = dict.fromkeys(self.look_alikes[read[-reserved:]].T.ravel().tolist())
            alike.pop(-1, None)
            missing = take(np.fromiter(alike, np.int32), min(reserved, missing))
            rows, blend = self.blend(panel, read)
            blend[taken.take(rows)] = -np.inf
            missing = take(rows[largest(blend, missing)], missing)
        if missing:
            missing = take(self.popular[: count + len(hidden)] if allowed is None else self.popular, missing)
            take(added, missing)
        return np.concatenate(drawn)

    def blend(self, panel: Panel, visited: Rows) -> tuple[Rows, Floats]:
        """The places of a user's main regions, and about how many of their visits each would get."""
        taste, neighbours = cast(Taste, panel.signals["taste"]), cast(Neighbours, panel.signals["neighbours"])
        links = np.bincount(
            neighbours.linked.take(visited, axis=0).ravel() + 1,
            neighbours.weights.take(visited, axis=0)[..., 0].ravel(),
            len(taste.region),
        )[1:]
        region = taste.region[visited]
        visits, factors = np.bincount(region), taste.factors.take(visited, axis=0)
        rows, blends = [], []
        for home in (-visits).argsort()[: min(HOME_REGIONS, np.count_nonzero(visits))]:
            span = slice(self.starts[home], self.starts[home + 1])
            lift = self.factors[span] @ ((region == home).astype(np.float32) @ factors)
            rows.append(self.members[span])
            doubt = DOUBT * visits.item(home) / len(visited)
            blends.append((lift + doubt) * self.share[span] + LINK_WEIGHT * links.take(rows[-1]))
        return np.concatenate(rows), np.concatenate(blends, dtype=np.float32)


def unreviewed_look_alikes(evidence: Evidence) -> NDArray[np.int32]:
    sketches = sketch(evidence.catalogue)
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
