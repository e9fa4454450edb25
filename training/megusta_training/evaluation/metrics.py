"""Defines the metrics. Throughout, `rows` marks which of a test set's held-out reviews count."""

from collections.abc import Callable

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.data.dataset import Reviews
from megusta_training.dataset.replay import Replay
from megusta_training.evaluation.bootstrap import Statistic, Values, mean
from megusta_training.evaluation.holdout import DEPTH, TestSet

TOP = 10
DISCOUNTS = 1 / np.log2(np.arange(2, TOP + 2))
BINS = 10


def ranking(test: TestSet, users: Rows, lists: Rows, rows: Mask) -> tuple[Statistic, Statistic]:
    """Returns NDCG@10 and recall@20, as means over the users who have a relevant restaurant.

    `lists` is [users, depth]. A user's DCG is the sum of 1 / log2(1 + rank) over the relevant restaurants in
    their top ten, and NDCG divides it by that of the best possible list.
    """
    return _ndcg_and_recall(test.reviews[rows & test.relevant], users, lists)


def ndcl(test: TestSet, lists: Rows, rows: Mask) -> Statistic:
    """Returns NDCG@10 of the strong dislikes, as a mean over the users who have one. Lower is better."""
    return _ndcg_and_recall(test.reviews[rows & test.disliked], test.users, lists)[0]


def _ndcg_and_recall(targets: Reviews, users: Rows, lists: Rows) -> tuple[Statistic, Statistic]:
    _, owner, likes = np.unique(targets.user, return_inverse=True, return_counts=True)
    hits = lists[np.searchsorted(users, targets.user), :DEPTH] == targets.restaurant[:, None]
    gain = np.bincount(owner, hits[:, :TOP] @ DISCOUNTS[: hits.shape[1]])
    ideal = DISCOUNTS.cumsum()[np.minimum(likes, TOP) - 1]
    return mean(gain / ideal), mean(np.bincount(owner, hits.any(axis=1)) / likes)


def replayed_ndcg(replay: Replay, ranks: Rows, visits: Mask) -> Statistic:
    """Returns the mean, over the marked visits, of 1 / log2(1 + rank) in the top ten. Users are resampled."""
    _, owner, counts = np.unique(replay.users[visits], return_inverse=True, return_counts=True)
    gains = np.bincount(owner, np.append(DISCOUNTS, 0)[ranks[visits]])
    return Statistic(len(counts), lambda times: float(times @ gains / (times @ counts)), len(counts))


def rank_auc(test: TestSet, new_lists: Rows) -> Statistic:
    """Returns the mean, over users, of the chance that a liked new restaurant is listed above another.

    Every user ranks the same few restaurants, so it is the restaurants that are resampled.
    """
    size, liked = len(test.new_restaurants), test.reviews[test.relevant_new]
    wins, contests = np.zeros((2, size, size))
    for user, listed in zip(test.new_restaurant_users, new_lists, strict=True):
        position = np.full(size, size)
        position[np.searchsorted(test.new_restaurants, listed[listed >= 0])] = np.flatnonzero(listed >= 0)
        likes = np.searchsorted(test.new_restaurants, liked.restaurant[liked.user == user])
        weight = np.full(size, 1 / max(len(likes) * (size - len(likes)), 1))
        weight[likes] = 0
        wins[likes] += weight * (1 + np.sign(position - position[likes, None])) / 2
        contests[likes] += weight

    def statistic(counts: Values) -> float:
        return float((counts @ wins @ counts) / (counts @ contests @ counts))

    return Statistic(size, statistic, test.liked_new_restaurants)


def like_auc(test: TestSet, score: Floats, rows: Mask) -> Statistic:
    """Returns the chance that a like has a higher score than a dislike. Whole users are resampled."""
    rows = rows & test.rated
    _, level = np.unique(score[rows], return_inverse=True)

    def compute(liked: Values, disliked: Values) -> float:
        likes, dislikes = (np.bincount(level, side).astype(float) for side in (liked, disliked))
        return float(likes @ (dislikes.cumsum() - dislikes / 2) / (likes.sum() * dislikes.sum()))

    return _by_user(test, rows, compute)


def like_b_score(test: TestSet, predicted_like: Mask, rows: Mask) -> Statistic:
    """Returns the B-score of the like decisions. Whole users are resampled."""
    rows = rows & test.rated
    predicted = predicted_like[rows]

    def compute(liked: Values, disliked: Values) -> float:
        return b_score(liked @ predicted / liked.sum(), disliked @ ~predicted / disliked.sum()) or 0

    return _by_user(test, rows, compute)


def _by_user(test: TestSet, rows: Mask, compute: Callable[[Values, Values], float]) -> Statistic:
    """Resamples by user. `compute` is given how many times each review counts as a like, and as a dislike."""
    users, owner = np.unique(test.reviews.user[rows], return_inverse=True)
    liked = test.relevant[rows]

    def statistic(counts: Values) -> float:
        return compute(counts[owner] * liked, counts[owner] * ~liked)

    return Statistic(len(users), statistic, min(len(np.unique(owner[side])) for side in (liked, ~liked)))


def b_score(sensitivity: float | None, specificity: float | None) -> float | None:
    """Returns the harmonic mean of sensitivity and specificity."""
    if sensitivity is None or specificity is None:
        return None
    return 2 * sensitivity * specificity / (sensitivity + specificity or 1)


def calibration(liked: Mask, score: Floats) -> list[tuple[float, float]]:
    """Returns the mean score and the share of likes in each of ten equally full bins."""
    bins = np.array_split(np.argsort(score, kind="stable"), min(BINS, len(score)))
    return [(float(score[each].mean(dtype=float)), float(liked[each].mean())) for each in bins]


def coverage(test: TestSet, lists: Rows) -> float:
    """Returns the share of the catalogue that is in somebody's top ten."""
    top = lists[:, :TOP]
    return float(len(np.unique(top[top >= 0])) / np.count_nonzero(~test.unlisted))


def popular_share(test: TestSet, restaurants: Rows) -> float | None:
    """Returns the share of `restaurants` that are in the most reviewed tenth of the catalogue."""
    counts = test.interactions.counts[:-1]
    most_reviewed = np.argsort(-counts, kind="stable")[: max(len(counts) // 10, 1)]
    return share(np.isin(restaurants[restaurants >= 0], most_reviewed))


def share(mask: Mask) -> float | None:
    return float(mask.mean()) if len(mask) else None
