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
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.data.dataset import is_dislike
from megusta_recommender.schemas.requests import Scope
from megusta_training.dataset.examples import Examples
from megusta_training.dataset.replay import Replay
from megusta_training.dataset.training_set import FittedStages

LENGTH = 64
MOST_POSITIVES = 16  # in one list
RANDOM_NEGATIVES = 10  # from outside the candidates, so that any restaurant can be ranked
FAVOURITES = 26  # the first candidates, which are a person's own, are in every list that may hold a return
GLOBAL_SHARE = 0.2  # of those, taken from the whole catalogue and not from the user's regions
DISLIKE_GAIN = 0.25  # a visit that was not liked still says where its user goes
COLD_START_LISTS = 10  # the share of users with a list of hidden restaurants, over the share that is hidden
MASKED_LOGIT = -1e4

# The last axis of a list's target: a restaurant's gain, its sampling correction, whether it was retrieved,
# whether the list stands for the whole catalogue, and the correction among the retrieved alone.
GAIN, LOG_Q_CORRECTION, RETRIEVED, IS_FULL_CATALOGUE, CANDIDATE_CORRECTION = range(5)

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
        self.stages, self.rng, regions = stages, rng, stages.interactions.regions
        self.hidden, self.is_warm = np.flatnonzero(hidden), ~hidden
        self.members = np.concatenate(regions)
        self.sizes = np.array(list(map(len, regions)))
        self.starts = starts_of(self.sizes)

    def examples(self, query: Query, sample: list[Positives], candidates: int, scope: Scope) -> Examples:
        """Returns a list for each person of the query, with a target of [lists, LENGTH, 5]."""
        catalogue, histories = self.stages.features.catalogue, query.histories
        # A hidden restaurant has no reviews to be found by, but a person still knows the way back to it.
        retrieved = self.stages.retriever.retrieve(
            query, catalogue, candidates, RowSet.of_mask(self.is_warm) if scope == "new" else None, scope
        )
        lists = np.zeros((len(sample), LENGTH), np.int32)
        targets: Floats = np.zeros((*lists.shape, 5), np.float32)
        targets[..., LOG_Q_CORRECTION] = MASKED_LOGIT
        for person, (positives, own, row, target) in enumerate(
            zip(sample, retrieved, lists, targets, strict=True)
        ):
            visited = histories.restaurant[histories.offsets[person] : histories.offsets[person + 1]]
            if positives.cold_start:
                restaurants, offsets, was_retrieved = self._cold_list(positives)
            else:
                restaurants, offsets, was_retrieved = self._warm_list(
                    positives, own[own >= 0], visited, scope
                )
            row[: len(restaurants)] = restaurants
            target[: len(positives.gains), GAIN] = positives.gains
            target[: len(restaurants), LOG_Q_CORRECTION] = offsets
            target[: len(restaurants), RETRIEVED] = was_retrieved
            target[:, IS_FULL_CATALOGUE] = not positives.cold_start
        among_retrieved = np.where(targets[..., RETRIEVED], targets[..., LOG_Q_CORRECTION], 0)
        among_retrieved -= among_retrieved.max(axis=1, keepdims=True)
        targets[..., CANDIDATE_CORRECTION] = np.where(targets[..., RETRIEVED], among_retrieved, MASKED_LOGIT)
        return Examples.of(self.stages, query, lists, targets)

    def _cold_list(self, positives: Positives) -> SampledList:
        """Samples negatives among hidden restaurants only, as those are more popular than real new ones."""
        others = self.hidden[self.rng.integers(len(self.hidden), size=LENGTH)]
        restaurants = _distinct(positives.restaurants, others)
        return restaurants, np.zeros(len(restaurants)), np.ones(len(restaurants), bool)

    def _warm_list(self, positives: Positives, retrieved: Rows, visited: Rows, scope: Scope) -> SampledList:
        """Adds hard negatives from the user's candidates, then random ones, mostly from their regions."""
        region, rng, size = self.stages.interactions.region, self.rng, len(self.is_warm)
        random = rng.integers(size, size=RANDOM_NEGATIVES)
        if len(visited):
            home = region[visited][rng.integers(len(visited), size=RANDOM_NEGATIVES)]
            local = self.members[self.starts[home] + rng.integers(self.sizes[home])]
            random = np.where(rng.random(RANDOM_NEGATIVES) < GLOBAL_SHARE, random, local)
        eligible = self.is_warm.copy()
        eligible[visited] = eligible[retrieved] = False
        favourites = retrieved[: 0 if scope == "new" else min(FAVOURITES, len(visited))]
        room, others = (
            LENGTH - RANDOM_NEGATIVES - len(positives.restaurants) - len(favourites),
            retrieved[len(favourites) :],
        )
        restaurants = _distinct(
            positives.restaurants, favourites, rng.permutation(others)[:room], random[eligible[random]]
        )
        chance = np.full(len(restaurants), 1 / size)
        if len(visited):
            home_share = np.bincount(region[visited], minlength=len(self.sizes)) / len(visited)
            local_chance = (1 - GLOBAL_SHARE) * home_share / self.sizes
            chance = GLOBAL_SHARE * chance + local_chance[region[restaurants]]
        of_random, of_hard = 1 - (1 - chance) ** RANDOM_NEGATIVES, min(room / max(len(others), 1), 1)
        offsets = -np.log(np.where(eligible[restaurants], of_random, of_hard))
        offsets[(restaurants[:, None] == favourites).any(axis=1)] = 0
        return restaurants, offsets, ~eligible[restaurants]


def _distinct(*parts: Rows) -> Rows:
    """Returns the first `LENGTH` distinct restaurants, in the order given."""
    return np.fromiter(dict.fromkeys(np.concatenate(parts).tolist()), np.int32)[:LENGTH]


def listwise_examples(
    stages: FittedStages, test: Histories, hidden: Mask, candidates: int, limit: int, rng: np.random.Generator
) -> Examples:
    """Returns at most `limit` lists of what users liked in `test`. Each user retrieves `candidates`."""
    train = stages.interactions.histories
    sample = list(islice(sample_positives(test, train, hidden, rng), limit))
    query = Query.of_users(train, np.array([positives.user for positives in sample], np.int64))
    return NegativeSampler(stages, hidden, rng).examples(query, sample, candidates, "new")


def replayed_examples(
    stages: FittedStages, replay: Replay, hidden: Mask, candidates: int, limit: int, rng: np.random.Generator
) -> Examples:
    """Returns at most `limit` lists, each with one visit to find from the query as it stood.

    A visit is to be found among all restaurants, where returns are learned. A first visit is also to be found
    among those that were new to its user, as the few first visits would else be drowned.
    """
    sampler, is_first = NegativeSampler(stages, hidden, rng), ~replay.is_return
    among_all = ~(is_first & hidden[replay.restaurants]) & ("habit" in stages.features.topics)
    within_limit = np.cumsum(is_first.astype(int) + among_all) <= limit
    scopes: dict[Scope, Mask] = {"any": among_all, "new": is_first}
    parts = []
    for scope, rows in scopes.items():
        visits = replay[rows & within_limit]
        disliked = is_dislike(replay.scale.centred(replay.log.rating[visits.entries]))
        sample = [
            Positives(user, np.array([row]), np.array([gain]), scope == "new" and hidden[row])
            for user, row, gain in zip(
                visits.users, visits.restaurants, np.where(disliked, DISLIKE_GAIN, 1), strict=True
            )
        ]
        parts.append(sampler.examples(visits.query(), sample, candidates, scope))
        if scope == "new":  # relevance is to sum to 1 over old and new together
            parts[-1].target[..., IS_FULL_CATALOGUE] *= not among_all.any()
    examples = Examples.concatenate(parts)
    return examples[rng.permutation(len(examples))]
