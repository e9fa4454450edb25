"""Lists for the relevance output: the places that a user went on to like, among a sample of the others.

Each place carries the log of its odds of being sampled, which makes a softmax over the sample stand for one
over the whole catalogue (Bengio and Senécal, 2008).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.model.histories import Histories
from megusta_training.examples import Examples
from megusta_training.material import Fitted

LENGTH = 64
MOST_WANTED = 16  # places to find in one list
FROM_THE_REST = 10  # negatives from outside the shortlist, so that any place can be ranked
AWAY = 0.2  # the share of those taken from the whole catalogue, not from the user's regions
DISLIKED = 0.25  # a visit that was not liked still says where its user goes
EXPLORERS = 10  # the share of users with a list of hidden places, over the share of places hidden
ABSENT = -1e4

# The last axis of a list's target: how much a place is wanted, its sampling correction, whether it is on the
# shortlist, and whether the list stands for the whole catalogue.
GAIN, OFFSET, DRAWN, WHOLE = range(4)


@dataclass(frozen=True)
class Wish:
    user: int
    places: Rows
    gains: NDArray[np.float64]
    of_hidden: bool


def wishes(asked: Histories, known: Histories, hidden: Mask, rng: np.random.Generator) -> Iterator[Wish]:
    """In random order. People with no history all get the same answer, so several of them share a list."""
    of_hidden = hidden[asked.place]
    # Nearly every user has been to some hidden place. Where few are hidden, few such lists are needed.
    explores = rng.random(len(asked)) < hidden.mean() * EXPLORERS
    gains = np.where(asked.grade < 0, DISLIKED, 1.0)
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
        places, which = np.unique(asked.place[entries], return_inverse=True)
        kept = np.bincount(which, gains[entries]) * (end - start) / len(entries)
        yield Wish(int(asked.owner[entries[0]]), places, kept, bool(of_hidden[entries[0]]))


class Sampler:
    def __init__(self, fitted: Fitted, hidden: Mask, rng: np.random.Generator) -> None:
        self.fitted, self.rng = fitted, rng
        self.hidden, self.open = np.flatnonzero(hidden), ~hidden
        self.sizes = np.diff(fitted.shortlist.starts)

    def among_hidden(self, wish: Wish) -> tuple[Rows, NDArray[np.float64], Mask]:
        """They compete only with each other: a place that really has no reviews is rarely as popular."""
        others = self.hidden[self.rng.integers(len(self.hidden), size=LENGTH)]
        places = first_of_each(wish.places, others)
        return places, np.zeros(len(places)), np.ones(len(places), bool)

    def among_open(self, wish: Wish, drawn: Rows) -> tuple[Rows, NDArray[np.float64], Mask]:
        evidence, shortlist, rng = self.fitted.evidence, self.fitted.shortlist, self.rng
        histories, size = evidence.histories, len(self.open)
        visited = histories.place[histories.offsets[wish.user] : histories.offsets[wish.user + 1]]
        rest = rng.integers(size, size=FROM_THE_REST)
        regions = evidence.region[visited]
        if len(visited):
            home = regions[rng.integers(len(regions), size=FROM_THE_REST)]
            local = shortlist.members[shortlist.starts[home] + rng.integers(self.sizes[home])]
            rest = np.where(rng.random(FROM_THE_REST) < AWAY, rest, local)
        eligible = self.open.copy()
        eligible[visited] = eligible[drawn] = False
        room = LENGTH - FROM_THE_REST - len(wish.places)
        places = first_of_each(wish.places, rng.permutation(drawn)[:room], rest[eligible[rest]])
        chance = np.full(len(places), 1 / size)
        if len(visited):
            region = evidence.region[places]
            at_home = np.bincount(regions, minlength=len(self.sizes))[region] / len(visited)
            chance = AWAY * chance + (1 - AWAY) * at_home / self.sizes[region]
        sampled = np.where(
            eligible[places], 1 - (1 - chance) ** FROM_THE_REST, min(room / max(len(drawn), 1), 1)
        )
        return places, -np.log(sampled), ~eligible[places]


def first_of_each(*parts: Rows) -> Rows:
    return np.fromiter(dict.fromkeys(np.concatenate(parts).tolist()), np.int32)[:LENGTH]


def ranked_lists(
    fitted: Fitted, asked: Histories, hidden: Mask, candidates: int, most: int, rng: np.random.Generator
) -> Examples:
    """At most `most` of them."""
    chosen = [
        wish
        for _, wish in zip(range(most), wishes(asked, fitted.evidence.histories, hidden, rng), strict=False)
    ]
    sampler, users = Sampler(fitted, hidden, rng), np.array([wish.user for wish in chosen], np.int64)
    histories = fitted.evidence.histories.take(users)
    shortlists = fitted.shortlist.draw(fitted.panel, histories, candidates, ~hidden, hide_visited=True)
    lists = np.zeros((len(chosen), LENGTH), np.int32)
    targets: Floats = np.zeros((*lists.shape, 4), np.float32)
    targets[..., OFFSET] = ABSENT
    for wish, own, row, target in zip(chosen, shortlists, lists, targets, strict=True):
        places, offsets, drawn = (
            sampler.among_hidden(wish) if wish.of_hidden else sampler.among_open(wish, own[own >= 0])
        )
        row[: len(places)] = places
        target[: len(wish.gains), GAIN] = wish.gains
        target[: len(places), OFFSET] = offsets
        target[: len(places), DRAWN] = drawn
        target[:, WHOLE] = not wish.of_hidden
    return Examples.scored(fitted, users, lists, targets)
