"""Gives a share of a list's slots to restaurants that too few people have tried for the model to know them.

A slot goes to a restaurant that suits the person, at random in proportion to that and to how others have
responded. The draw is a hash of the user and the day, so it is the same in every worker.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Rows
from megusta_recommender.core.catalogue import Catalogue, content_vectors
from megusta_recommender.core.grid import Grid, around
from megusta_recommender.core.kernels import (
    Bits,
    Codes,
    Kernel,
    Longs,
    Matrix,
    Positions,
    Vector,
    helper,
)
from megusta_recommender.core.linalg import arg_top_k, dot_products
from megusta_recommender.core.nearness import is_located, kilometres
from megusta_recommender.core.query import Query
from megusta_recommender.core.row_sets import RowSet, first_rows, nth_row, set_row
from megusta_recommender.core.row_values import RowValues
from megusta_recommender.data.dataset import is_dislike
from megusta_recommender.data.ids import hash_numbers
from megusta_recommender.ranking.preferences import LikedFactors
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
    members: RowSet
    size: int  # how many they are
    merit: RowValues  # see `merit_of`
    id_hashes: Callable[[Rows], NDArray[np.void]]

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
        liked: LikedFactors | None,
        unwanted: Sequence[int],
    ) -> dict[int, int]:
        """Returns the index of each restaurant that is drawn. `liked` has the person's stated likes."""
        own = query.histories
        span = slice(own.offsets.item(person), own.offsets.item(person + 1))
        likes, pool = _latest_likes(own.restaurant[span], own.centred_rating[span]), self.pool
        people = _NOWHERE if query.position is None else query.position
        among = pool.members.bits, self.seed % pool.size, np.array(unwanted, np.int32)
        rows = _to_compare(batch, *among, likes, catalogue.grid, catalogue.position, people, person)
        stated = _NO_FACTORS if liked is None else liked.take(rows)
        facts = pool.merit.take(rows), hash_numbers(pool.id_hashes(rows)), stated
        content = catalogue.photo_features, catalogue.text_features
        rows = _draw(
            len(self.indices), self.seed, rows, *facts, likes, *content, catalogue.position, people, person
        )
        return dict(zip(rows.tolist(), self.indices, strict=False))


@helper
def _gumbel(seed: int, id_hash: int) -> float:
    """Returns noise with which the largest log-weight is a draw in proportion to the weights."""
    mixed = (seed ^ id_hash) & 0x7FFFFFFF
    for _ in range(3):
        mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0x7FFFFFFF
    return float(-np.log(-np.log((mixed + 0.5) / 2**31)))


@Kernel
def _latest_likes(visited: Codes, centred_rating: Vector) -> Codes:
    likes, length = np.empty(LATEST_LIKES, np.int32), 0
    for entry in range(len(visited) - 1, -1, -1):
        if length < LATEST_LIKES and not is_dislike(centred_rating[entry]):
            likes[length], length = visited[entry], length + 1
    return likes[:length]


@Kernel
def _to_compare(
    batch: RetrievalBatch,
    members: Bits,
    skipped: int,
    unwanted: Codes,
    likes: Codes,
    grid: Grid,
    position: Positions,
    people: Positions,
    person: int,
) -> Codes:
    """Returns a run of the eligible members that are not known to be out of the person's town.

    It begins after `skipped` members, and goes round. The town is that of their position or their last like.
    """
    eligible, centre = eligible_for(batch, person), np.zeros((1, 3))
    for word in range(len(eligible)):
        eligible[word] &= members[word]
    for row in unwanted:
        set_row(eligible, row, False)
    for axis in range(3):
        if is_located(people, person):
            centre[0, axis] = people[person, axis]
        elif len(likes):
            centre[0, axis] = position[likes[0], axis]
    if is_located(centre, 0):
        near, unlocated = around(grid, eligible, centre, 0, SAME_TOWN_KM, np.zeros(0)), grid.unlocated
        for word in range(len(unlocated)):
            near[word] |= eligible[word] & unlocated[word]
        eligible = near
    compared, found, first = np.empty(MOST_COMPARED, np.int32), 0, nth_row(members, skipped)
    for lap in range(2):
        start, stop = (0, first) if lap else (first, batch.restaurants)
        while found < MOST_COMPARED and start < stop:
            rows = first_rows(eligible, start, MOST_COMPARED)
            for row in rows:
                is_far = kilometres(position, row, centre, 0) > SAME_TOWN_KM
                if found < MOST_COMPARED and row < stop and not is_far:
                    compared[found], found = row, found + 1
            start = rows[-1] + 1 if len(rows) else stop
    return compared[:found]


@Kernel
def _draw(
    count: int,
    seed: int,
    compared: Codes,
    merit: Vector,
    id_hashes: Longs,
    stated: Vector,
    likes: Codes,
    photos: Matrix,
    texts: Matrix,
    position: Positions,
    people: Positions,
    person: int,
) -> Codes:
    """Returns up to `count` rows. Their weights are the sums of cosine / (1 + km / 2) over alike likes."""
    found, length, has_position = len(compared), len(likes), is_located(people, person)
    vectors, tastes = content_vectors(photos, texts, compared), content_vectors(photos, texts, likes)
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
        is_stated = len(stated) > 0 and stated[at] >= STATED_FACTOR
        if is_stated or alike >= max(LEAST_SHARE * length, 1):
            weight += is_stated
            if has_position:
                weight /= (1 + np.fmax(kilometres(position, row, people, person), 0) / USUAL_KM) ** 2
            keys[at] = np.log(weight) + merit[at] + _gumbel(seed, id_hashes[at])
    return compared[arg_top_k(keys, count)]
