"""Lists for the relevance output: the restaurants that a user went on to like, among a sample of the others.

Each restaurant carries the log of its odds of being sampled, which makes a softmax over the sample stand for
one over the whole catalogue (Bengio and Senécal, 2008).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Mask, Rows, starts_of
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.data.dataset import is_dislike
from megusta_training.dataset.examples import Examples
from megusta_training.dataset.training_set import FittedStages

LENGTH = 64
MOST_WANTED = 16  # restaurants to find in one list
FROM_THE_REST = 10  # negatives from outside the candidates, so that any restaurant can be ranked
AWAY = 0.2  # the share of those taken from the whole catalogue, not from the user's regions
DISLIKED = 0.25  # a visit that was not liked still says where its user goes
EXPLORERS = 10  # the share of users with a list of hidden restaurants, over the share of restaurants hidden
ABSENT = -1e4

# The last axis of a list's target: how much a restaurant is wanted, its sampling correction, whether it is on
# the
# shortlist, and whether the list stands for the whole catalogue.
GAIN, OFFSET, RETRIEVED, WHOLE = range(4)


@dataclass(frozen=True)
class Positives:
    user: int
    restaurants: Rows
    gains: NDArray[np.float64]
    of_hidden: bool


def positives_of(
    asked: Histories, known: Histories, hidden: Mask, rng: np.random.Generator
) -> Iterator[Positives]:
    """In random order. People with no history all get the same answer, so several of them share a list."""
    of_hidden = hidden[asked.restaurant]
    # Nearly every user has been to some hidden restaurant. Where few are hidden, few such lists are needed.
    explores = rng.random(len(asked)) < hidden.mean() * EXPLORERS
    gains = np.where(is_dislike(asked.centred_rating), DISLIKED, 1.0)
    group = asked.owner * 2 + of_hidden
    gains /= np.sqrt(np.bincount(group, gains)[group])
    newcomer = known.lengths[asked.owner] == 0
    shared = len(asked) + np.cumsum(newcomer) // MOST_WANTED
    group = np.where(newcomer, shared * 2 + of_hidden, group)
    turn = rng.permutation(group.max(initial=0) + 1)[group]
    order = np.lexsort((rng.random(len(group)), turn))
    starts = np.flatnonzero(np.diff(turn[order], prepend=-1))
    for start, end in zip(starts, [*starts[1:], len(order)], strict=False):
        entries = order[start : min(end, start + MOST_WANTED)]
        if of_hidden[entries[0]] and not explores[asked.owner[entries[0]]]:
            continue
        restaurants, which = np.unique(asked.restaurant[entries], return_inverse=True)
        kept = np.bincount(which, gains[entries]) * (end - start) / len(entries)
        yield Positives(int(asked.owner[entries[0]]), restaurants, kept, bool(of_hidden[entries[0]]))


class Sampler:
    def __init__(self, fitted: FittedStages, hidden: Mask, rng: np.random.Generator) -> None:
        self.fitted, self.rng = fitted, rng
        self.hidden, self.open = np.flatnonzero(hidden), ~hidden
        self.members = np.concatenate(fitted.interactions.regions)
        self.sizes = np.array(list(map(len, fitted.interactions.regions)))
        self.starts = starts_of(self.sizes)

    def among_hidden(self, positives: Positives) -> tuple[Rows, NDArray[np.float64], Mask]:
        """They compete only with each other: a restaurant that really has no reviews is rarely as popular."""
        others = self.hidden[self.rng.integers(len(self.hidden), size=LENGTH)]
        restaurants = first_of_each(positives.restaurants, others)
        return restaurants, np.zeros(len(restaurants)), np.ones(len(restaurants), bool)

    def among_open(self, positives: Positives, retrieved: Rows) -> tuple[Rows, NDArray[np.float64], Mask]:
        interactions, rng = self.fitted.interactions, self.rng
        histories, size = interactions.histories, len(self.open)
        visited = histories.restaurant[
            histories.offsets[positives.user] : histories.offsets[positives.user + 1]
        ]
        rest = rng.integers(size, size=FROM_THE_REST)
        regions = interactions.region[visited]
        if len(visited):
            home = regions[rng.integers(len(regions), size=FROM_THE_REST)]
            local = self.members[self.starts[home] + rng.integers(self.sizes[home])]
            rest = np.where(rng.random(FROM_THE_REST) < AWAY, rest, local)
        eligible = self.open.copy()
        eligible[visited] = eligible[retrieved] = False
        room = LENGTH - FROM_THE_REST - len(positives.restaurants)
        restaurants = first_of_each(
            positives.restaurants, rng.permutation(retrieved)[:room], rest[eligible[rest]]
        )
        chance = np.full(len(restaurants), 1 / size)
        if len(visited):
            region = interactions.region[restaurants]
            at_home = np.bincount(regions, minlength=len(self.sizes))[region] / len(visited)
            chance = AWAY * chance + (1 - AWAY) * at_home / self.sizes[region]
        sampled = np.where(
            eligible[restaurants], 1 - (1 - chance) ** FROM_THE_REST, min(room / max(len(retrieved), 1), 1)
        )
        return restaurants, -np.log(sampled), ~eligible[restaurants]


def first_of_each(*parts: Rows) -> Rows:
    return np.fromiter(dict.fromkeys(np.concatenate(parts).tolist()), np.int32)[:LENGTH]


def ranked_lists(
    fitted: FittedStages, asked: Histories, hidden: Mask, candidates: int, most: int, rng: np.random.Generator
) -> Examples:
    """At most `most` of them."""
    chosen = [
        positives
        for _, positives in zip(
            range(most), positives_of(asked, fitted.interactions.histories, hidden, rng), strict=False
        )
    ]
    sampler, users = (
        Sampler(fitted, hidden, rng),
        np.array([positives.user for positives in chosen], np.int64),
    )
    query = Query.of_users(fitted.interactions.histories, users)
    shortlists = fitted.retriever.retrieve(
        query, fitted.features.catalogue, candidates, ~hidden, hide_visited=True
    )
    lists = np.zeros((len(chosen), LENGTH), np.int32)
    targets: Floats = np.zeros((*lists.shape, 4), np.float32)
    targets[..., OFFSET] = ABSENT
    for positives, own, row, target in zip(chosen, shortlists, lists, targets, strict=True):
        restaurants, offsets, retrieved = (
            sampler.among_hidden(positives)
            if positives.of_hidden
            else sampler.among_open(positives, own[own >= 0])
        )
        row[: len(restaurants)] = restaurants
        target[: len(positives.gains), GAIN] = positives.gains
        target[: len(restaurants), OFFSET] = offsets
        target[: len(restaurants), RETRIEVED] = retrieved
        target[:, WHOLE] = not positives.of_hidden
    return Examples.scored(fitted, users, lists, targets)
