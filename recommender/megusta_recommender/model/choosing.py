"""The few largest of many values, in order."""

import numpy as np

from megusta_recommender.model.kernels import CodeMatrix, Codes, Kernel, Matrix, Vector, helper


@helper
def largest(values: Vector, count: int) -> Codes:
    """Where the `count` largest values above -inf are: the largest first, and of equals the earliest."""
    low, high, passing = np.float32(np.inf), np.float32(-np.inf), 0
    for value in values:
        if value > -np.inf:
            low, high, passing = min(low, value), max(high, value), passing + 1
    # Halving the range takes a score of passes, but each is a few vector instructions and has no branch.
    high += abs(high) + np.float32(1)
    while passing > count:
        middle, above = np.float32(low / 2 + high / 2), np.int32(0)
        if not low < middle < high:
            break
        for at in range(len(values)):
            above = np.int32(above + (values[at] >= middle))
        low, high, passing = (middle, high, int(above)) if above >= count else (low, middle, passing)
    kept, own, found, ties = np.empty(passing, np.int32), np.empty(passing, np.float32), 0, 0
    for at, value in enumerate(values):
        if value >= low and (value > low or ties < count):
            kept[found], own[found], found, ties = at, value, found + 1, ties + (value == low)
    order = np.full(found, -1, np.int32)
    for one in range(found):
        rank, value = np.int32(0), own[one]
        for other in range(found):
            rank = np.int32(rank + (own[other] > value))
        while order[rank] >= 0:  # after its equals
            rank += np.int32(1)
        order[rank] = kept[one]
    return order[:count]


largest_of = Kernel(largest)


@Kernel
def leading(
    candidates: CodeMatrix, score: Matrix, relevance: Matrix, count: int
) -> tuple[CodeMatrix, Matrix, Matrix]:
    """The arguments, cut to the `count` most relevant candidates of each row, in order. -1 pads."""
    rows = np.full((len(candidates), min(count, candidates.shape[1])), -1, np.int32)
    their_score, their_relevance = np.zeros(rows.shape, np.float32), np.zeros(rows.shape, np.float32)
    merit = np.empty(candidates.shape[1], np.float32)
    for person in range(len(rows)):
        for slot in range(len(merit)):
            merit[slot] = relevance[person, slot] if candidates[person, slot] >= 0 else -np.inf
        for rank, slot in enumerate(largest(merit, count)):
            rows[person, rank], their_score[person, rank] = candidates[person, slot], score[person, slot]
            their_relevance[person, rank] = merit[slot]
    return rows, their_score, their_relevance
