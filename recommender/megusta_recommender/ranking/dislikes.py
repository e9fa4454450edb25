"""What a bad recommendation costs. Relevance is charged for it, so that lists have one figure to sort by."""

import numpy as np

from megusta_recommender.core.kernels import (
    CodeMatrix,
    Codes,
    Cube,
    FlagMatrix,
    Kernel,
    Longs,
    Matrix,
    Vector,
    helper,
)
from megusta_recommender.data.dataset import is_dislike

DISLIKE_COST = 0.6  # likes, for each expected dislike
# Past this, the odds of a dislike cost no more, so that only a disliked chain has a relevance of zero.
LARGEST_CHARGE = 30.0
COMMON_ODDS = 1 / 3  # of a dislike, at the threshold of a like


def cost_per_dislike(cost: float, threshold: float) -> float:
    """Lowers `cost` in proportion where dislikes are common, or the charge would drown out the visits.

    The threshold that maximises B-score lies near the data's share of likes, and stands for it here.
    """
    return cost * min(1, COMMON_ODDS * threshold / max(1 - threshold, 1e-9))


@helper
def _chain_key(chain: Codes, row: int) -> int:
    """A restaurant without a name is a chain of its own."""
    return chain[row] if chain[row] >= 0 else -1 - row


@Kernel
def of_disliked_chain(
    offsets: Longs, restaurant: Codes, centred_rating: Vector, chain: Codes, candidates: CodeMatrix
) -> FlagMatrix:
    """Returns [B, K]: whether the candidate is disliked, or its chain has reviews and all are dislikes."""
    found = np.zeros(candidates.shape, np.bool_)
    for person in range(len(candidates)):
        start, end = offsets[person], offsets[person + 1]
        keys, liked = np.empty(candidates.shape[1], np.int32), np.empty(end - start, np.int32)
        for slot, row in enumerate(candidates[person]):
            keys[slot] = _chain_key(chain, max(row, 0))
        count = 0
        for entry in range(start, end):
            liked[count] = _chain_key(chain, restaurant[entry])
            count += not is_dislike(centred_rating[entry])
        for entry in range(start, end):
            if is_dislike(centred_rating[entry]):
                key, likes = _chain_key(chain, restaurant[entry]), 0
                for other in range(count):
                    likes += liked[other] == key
                for slot, row in enumerate(candidates[person]):
                    found[person, slot] |= (row == restaurant[entry]) | (
                        (keys[slot] == key) & (row >= 0) & (likes == 0)
                    )
    return found


@Kernel
def charged_relevance(logits: Cube, score: Matrix, cost: float) -> Matrix:
    """Returns [B, K]: the chance of a liked visit, from `logits`, × exp(-cost × the odds of a dislike).

    Each liked visit brings (1 - score) / score disliked ones. While those are few, the factor takes `cost`
    likes off for each of them, and where they are many it stays above zero. A NaN score costs nothing.
    """
    relevance = np.empty(score.shape, np.float32)
    for person in range(len(score)):
        for slot in range(score.shape[1]):
            liking = score[person, slot]
            charge = 0 if np.isnan(liking) else min(cost * (1 - liking) / liking, LARGEST_CHARGE)
            relevance[person, slot] = np.exp(-charge) / (1 + np.exp(-max(logits[person, slot, -1], -50)))
    return relevance
