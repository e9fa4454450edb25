"""Gives a share of a list's slots to restaurants that too few people have tried for the model to know them.

A slot goes to a restaurant that suits the person, at random in proportion to that and to how others have
responded. The draw is a hash of the user and the day, so it is the same in every worker.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue, content_vectors
from megusta_recommender.core.kernels import Codes, Days, Kernel, Longs, Matrix, Positions, Vector, helper
from megusta_recommender.core.linalg import arg_top_k, dot_products
from megusta_recommender.core.nearness import is_located, kilometres
from megusta_recommender.core.query import Query
from megusta_recommender.data.dataset import is_dislike
from megusta_recommender.retrieval.base import RetrievalBatch, eligible_for

FIRST_INDEX = 4  # the slots above it are never given away
NEW_DAYS, NEW_DINERS, LITTLE_KNOWN_DINERS = 30, 50, 10  # at which exploring ends
FAR_BELOW = 2.0  # standard deviations below an ordinary slot's responses, at which it ends too
SHOWN_IN_VAIN = 2_000  # slots for each response, which end it where hardly any events are sent
LATEST_LIKES, MOST_COMPARED = 32, 256
ALIKE, LEAST_SHARE = 0.5, 0.1  # it suits a person if it has this cosine with this share of their likes
STATED_FACTOR = 1.5  # or if what they said they like still raises it by this much
WALK_KM, USUAL_KM, SAME_TOWN_KM = 0.8, 2.0, 25.0

_NOWHERE, _NO_FACTORS = np.zeros((0, 3)), np.zeros(0, np.float32)


def merit_of(shown: int, responses: int, usual_rate: float) -> float:
    """Returns the log of a restaurant's weight in the draw, or NaN once it has been shown in vain.

    `usual_rate` is the responses to an ordinary slot. The weight is the square of its own rate against that,
    in steps of a factor of two so that lists seldom change with it.
    """
    expected = shown * usual_rate
    if responses < expected - FAR_BELOW * math.sqrt(expected) or shown >= SHOWN_IN_VAIN * (1 + responses):
        return math.nan
    return math.log(2) * round(2 * math.log2((1 + responses) / (1 + expected)))


class Pool(NamedTuple):
    """Holds the restaurants that compete for one share of the slots."""

    share: float
    rows: Codes
    merit: Vector
    id_hashes: Longs

    @classmethod
    def of(cls, share: float, merits: Days, id_hashes: Longs) -> Self:
        """Takes arrays by row. A restaurant whose merit is NaN is left out."""
        rows = np.flatnonzero(~np.isnan(merits)).astype(np.int32)
        return cls(share, rows, merits[rows].astype(np.float32), id_hashes[rows])

    def slots(self, phase: float, start: int, stop: int) -> list[int]:
        """Returns the indices from `start` to `stop` that it gets. `phase`, from 0 to 1, shifts them."""
        if phase >= stop * self.share:
            return []
        numbers = range(math.ceil(stop * self.share - phase))
        indices = (max(int((number + phase) / self.share), FIRST_INDEX + number) for number in numbers)
        return [index for index in indices if start <= index < stop]


class Slots(NamedTuple):
    """Holds a pool's slots in one list."""

    pool: Pool
    indices: list[int]
    seed: int

    def fill(
        self,
        catalogue: Catalogue,
        query: Query,
        batch: RetrievalBatch,
        person: int,
        liked: Floats | None,
        unwanted: Sequence[int],
    ) -> dict[int, int]:
        """Returns the index of each restaurant that is drawn. `liked` has the person's stated likes."""
        own = query.histories
        span = slice(own.offsets.item(person), own.offsets.item(person + 1))
        pool = self.pool.rows, self.pool.merit, self.pool.id_hashes
        asker = own.restaurant[span], own.centred_rating[span], _NO_FACTORS if liked is None else liked
        content = catalogue.photo_features, catalogue.text_features, catalogue.position
        people = _NOWHERE if query.position is None else query.position
        unwanted_rows, count = np.array(unwanted, np.int32), len(self.indices)
        rows = _draw(batch, person, people, unwanted_rows, count, self.seed, *pool, *asker, *content)
        return dict(zip(rows.tolist(), self.indices, strict=False))


@helper
def _gumbel(seed: int, id_hash: int) -> float:
    """Returns noise with which the largest log-weight is a draw in proportion to the weights."""
    mixed = (seed ^ id_hash) & 0x7FFFFFFF
    for _ in range(3):
        mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0x7FFFFFFF
    return float(-np.log(-np.log((mixed + 0.5) / 2**31)))


@Kernel
def _draw(
    batch: RetrievalBatch,
    person: int,
    people: Positions,
    unwanted: Codes,
    count: int,
    seed: int,
    rows: Codes,
    merit: Vector,
    id_hashes: Longs,
    visited: Codes,
    centred_rating: Vector,
    stated: Vector,
    photos: Matrix,
    texts: Matrix,
    position: Positions,
) -> Codes:
    """Returns up to `count` rows. Their weights are the sums of cosine / (1 + km / 2) over alike likes."""
    eligible, has_position = eligible_for(batch, person), is_located(people, person)
    for row in unwanted:
        eligible[row] = False
    likes, length = np.empty(LATEST_LIKES, np.int32), 0
    for entry in range(len(visited) - 1, -1, -1):
        if length < LATEST_LIKES and not is_dislike(centred_rating[entry]):
            likes[length], length = visited[entry], length + 1
    entries, compared, found = np.empty(MOST_COMPARED, np.int32), np.empty(MOST_COMPARED, np.int32), 0
    for step in range(len(rows)):
        entry = (seed + step) % len(rows)
        if has_position:
            km = kilometres(position, rows[entry], people, person)
        else:
            km = kilometres(position, rows[entry], position, likes[0]) if length else np.nan
        if eligible[rows[entry]] and not km > SAME_TOWN_KM:
            entries[found], compared[found], found = entry, rows[entry], found + 1
            if found == MOST_COMPARED:
                break
    vectors, tastes = (
        content_vectors(photos, texts, compared[:found]),
        content_vectors(photos, texts, likes[:length]),
    )
    cosines = dot_products(vectors, tastes, np.arange(length).astype(np.int32))
    keys = np.full(found, -np.inf, np.float32)
    for at in range(found):
        row, weight, alike, is_described = compared[at], 0.0, 0, False
        for column in range(vectors.shape[1]):
            is_described |= vectors[at, column] != 0
        for like in range(length):
            if cosines[at, like] >= ALIKE or not is_described:
                km = kilometres(position, row, position, likes[like])
                if is_described or km <= WALK_KM:  # with nothing else to go by, its neighbours stand for it
                    weight += max(cosines[at, like], ALIKE) / (1 + np.fmax(km, 0) / USUAL_KM)
                    alike += 1
        is_stated = len(stated) > 0 and stated[row] >= STATED_FACTOR
        if is_stated or alike >= max(LEAST_SHARE * length, 1):
            weight += is_stated
            if has_position:
                weight /= (1 + np.fmax(kilometres(position, row, people, person), 0) / USUAL_KM) ** 2
            keys[at] = np.log(weight) + merit[entries[at]] + _gumbel(seed, id_hashes[entries[at]])
    return compared[arg_top_k(keys, count)]
