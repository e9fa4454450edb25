"""Builds the lists that `relevance` learns from: what a user went on to like, among sampled negatives.

Each restaurant carries minus the log of its chance of being sampled. With that correction, a sampled softmax
stands for one over the whole catalogue (Bengio and Senécal, 2008).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Mask, Rows, starts_of
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.data.dataset import is_dislike
from megusta_training.dataset.examples import Examples
from megusta_training.dataset.training_set import FittedStages

LENGTH = 64
MOST_POSITIVES = 16  # in one list
RANDOM_NEGATIVES = 10  # from outside the candidates, so that any restaurant can be ranked
GLOBAL_SHARE = 0.2  # of those, taken from the whole catalogue and not from the user's regions
DISLIKE_GAIN = 0.25  # a visit that was not liked still says where its user goes
COLD_START_LISTS = 10  # the share of users with a list of hidden restaurants, over the share that is hidden
MASKED_LOGIT = -1e4

# The last axis of a list's target: a restaurant's gain, its sampling correction, whether it was retrieved,
# and whether the list stands for the whole catalogue.
GAIN, LOG_Q_CORRECTION, RETRIEVED, IS_FULL_CATALOGUE = range(4)

# A list's restaurants, the positives first, with the `LOG_Q_CORRECTION` and the `RETRIEVED` of each.
SampledList = tuple[Rows, NDArray[np.float64], Mask]


@dataclass(frozen=True)
class Positives:
    """Holds the restaurants to find in one list."""

    user: int
    restaurants: Rows
    gains: NDArray[np.float64]
    cold_start: bool  # whether they are hidden restaurants


def sample_positives(
    test: Histories, train: Histories, hidden: Mask, rng: np.random.Generator
) -> Iterator[Positives]:
    """Groups the test reviews into lists, in random order.

    A user has one list of warm restaurants and one of hidden ones. People with no history all get the same
    answer, so several of them share a list.
    """
    of_hidden = hidden[test.restaurant]
    # Nearly every user has been to some hidden restaurant. Where few are hidden, few such lists are needed.
    has_cold_list = rng.random(len(test)) < hidden.mean() * COLD_START_LISTS
    gains = np.where(is_dislike(test.centred_rating), DISLIKE_GAIN, 1.0)
    group = test.owner * 2 + of_hidden
    gains /= np.sqrt(np.bincount(group, gains)[group])
    newcomer = train.lengths[test.owner] == 0
    shared = len(test) + np.cumsum(newcomer) // MOST_POSITIVES
    group = np.where(newcomer, shared * 2 + of_hidden, group)
    position = rng.permutation(group.max(initial=0) + 1)[group]
    order = np.lexsort((rng.random(len(group)), position))
    starts = np.flatnonzero(np.diff(position[order], prepend=-1))
    for start, end in zip(starts, [*starts[1:], len(order)], strict=False):
        entries = order[start : min(end, start + MOST_POSITIVES)]
        user, cold_start = int(test.owner[entries[0]]), bool(of_hidden[entries[0]])
        if not cold_start or has_cold_list[user]:
            restaurants, slot = np.unique(test.restaurant[entries], return_inverse=True)
            scaled_gains = np.bincount(slot, gains[entries]) * (end - start) / len(entries)
            yield Positives(user, restaurants, scaled_gains, cold_start)


class NegativeSampler:
    """Fills a list of positives up to `LENGTH` with negatives."""

    def __init__(self, stages: FittedStages, hidden: Mask, rng: np.random.Generator) -> None:
        self.interactions, self.rng = stages.interactions, rng
        self.hidden, self.is_warm = np.flatnonzero(hidden), ~hidden
        self.members = np.concatenate(self.interactions.regions)
        self.sizes = np.array(list(map(len, self.interactions.regions)))
        self.starts = starts_of(self.sizes)

    def cold_list(self, positives: Positives) -> SampledList:
        """Samples negatives among hidden restaurants only, as those are more popular than real new ones."""
        others = self.hidden[self.rng.integers(len(self.hidden), size=LENGTH)]
        restaurants = _distinct(positives.restaurants, others)
        return restaurants, np.zeros(len(restaurants)), np.ones(len(restaurants), bool)

    def warm_list(self, positives: Positives, retrieved: Rows) -> SampledList:
        """Adds hard negatives from the user's candidates, then random ones, mostly from their regions."""
        histories, region, rng = self.interactions.histories, self.interactions.region, self.rng
        start, end = histories.offsets[positives.user : positives.user + 2]
        visited, size = histories.restaurant[start:end], len(self.is_warm)
        random = rng.integers(size, size=RANDOM_NEGATIVES)
        if len(visited):
            home = region[visited][rng.integers(len(visited), size=RANDOM_NEGATIVES)]
            local = self.members[self.starts[home] + rng.integers(self.sizes[home])]
            random = np.where(rng.random(RANDOM_NEGATIVES) < GLOBAL_SHARE, random, local)
        eligible = self.is_warm.copy()
        eligible[visited] = eligible[retrieved] = False
        room = LENGTH - RANDOM_NEGATIVES - len(positives.restaurants)
        hard = rng.permutation(retrieved)[:room]
        restaurants = _distinct(positives.restaurants, hard, random[eligible[random]])
        chance = np.full(len(restaurants), 1 / size)
        if len(visited):
            home_share = np.bincount(region[visited], minlength=len(self.sizes)) / len(visited)
            local_chance = (1 - GLOBAL_SHARE) * home_share / self.sizes
            chance = GLOBAL_SHARE * chance + local_chance[region[restaurants]]
        of_random, of_hard = 1 - (1 - chance) ** RANDOM_NEGATIVES, min(room / max(len(retrieved), 1), 1)
        offsets = -np.log(np.where(eligible[restaurants], of_random, of_hard))
        return restaurants, offsets, ~eligible[restaurants]


def _distinct(*parts: Rows) -> Rows:
    """Returns the first `LENGTH` distinct restaurants, in the order given."""
    return np.fromiter(dict.fromkeys(np.concatenate(parts).tolist()), np.int32)[:LENGTH]


def listwise_examples(
    stages: FittedStages, test: Histories, hidden: Mask, candidates: int, limit: int, rng: np.random.Generator
) -> Examples:
    """Returns at most `limit` lists, whose target is [lists, LENGTH, 4]. Each user retrieves `candidates`."""
    train, sampler = stages.interactions.histories, NegativeSampler(stages, hidden, rng)
    sample = list(islice(sample_positives(test, train, hidden, rng), limit))
    users = np.array([positives.user for positives in sample], np.int64)
    query, catalogue = Query.of_users(train, users), stages.features.catalogue
    retrieved = stages.retriever.retrieve(query, catalogue, candidates, ~hidden, hide_visited=True)
    lists = np.zeros((len(sample), LENGTH), np.int32)
    targets: Floats = np.zeros((*lists.shape, 4), np.float32)
    targets[..., LOG_Q_CORRECTION] = MASKED_LOGIT
    for positives, own, row, target in zip(sample, retrieved, lists, targets, strict=True):
        if positives.cold_start:
            restaurants, offsets, was_retrieved = sampler.cold_list(positives)
        else:
            restaurants, offsets, was_retrieved = sampler.warm_list(positives, own[own >= 0])
        row[: len(restaurants)] = restaurants
        target[: len(positives.gains), GAIN] = positives.gains
        target[: len(restaurants), LOG_Q_CORRECTION] = offsets
        target[: len(restaurants), RETRIEVED] = was_retrieved
        target[:, IS_FULL_CATALOGUE] = not positives.cold_start
    return Examples.of(stages, users, lists, targets)
