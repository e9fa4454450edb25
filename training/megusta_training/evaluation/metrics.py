"""The formulas. `rows` chooses which of an exam's held-out reviews count."""

from collections.abc import Callable

import numpy as np

from megusta_recommender.data.dataset import Reviews
from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_training.evaluation.bootstrap import Statistic, Values, mean
from megusta_training.evaluation.exam import DEPTH, Exam

TOP = 10
DISCOUNTS = 1 / np.log2(np.arange(2, TOP + 2))
BINS = 10


def ranking(exam: Exam, users: Rows, lists: Rows, rows: Mask) -> tuple[Statistic, Statistic]:
    """NDCG at 10 and recall at 20, as means over the users with a wanted place. `users` own the lists."""
    return _found(exam.asked[rows & exam.wanted], users, lists)


def ndcl(exam: Exam, lists: Rows, rows: Mask) -> Statistic:
    """NDCG at 10 of the strong dislikes, as a mean over the users who have one. Lower is better."""
    return _found(exam.asked[rows & exam.unwanted], exam.users, lists)[0]


def _found(wanted: Reviews, users: Rows, lists: Rows) -> tuple[Statistic, Statistic]:
    _, owner, likes = np.unique(wanted.user, return_inverse=True, return_counts=True)
    hits = lists[np.searchsorted(users, wanted.user), :DEPTH] == wanted.place[:, None]
    gain = np.bincount(owner, hits[:, :TOP] @ DISCOUNTS[: hits.shape[1]])
    ideal = DISCOUNTS.cumsum()[np.minimum(likes, TOP) - 1]
    return mean(gain / ideal), mean(np.bincount(owner, hits.any(axis=1)) / likes)


def rank_auc(exam: Exam, new_lists: Rows) -> Statistic:
    """The chance that a new place which a user liked is listed above another, as a mean over users.

    Every user is asked about the same few places, so it is the places that are resampled.
    """
    size, liked = len(exam.new), exam.asked[exam.wanted_new]
    wins, contests = np.zeros((2, size, size))
    for user, listed in zip(exam.explorers, new_lists, strict=True):
        position = np.full(size, size)
        position[np.searchsorted(exam.new, listed[listed >= 0])] = np.flatnonzero(listed >= 0)
        likes = np.searchsorted(exam.new, liked.place[liked.user == user])
        weight = np.full(size, 1 / max(len(likes) * (size - len(likes)), 1))
        weight[likes] = 0
        wins[likes] += weight * (1 + np.sign(position - position[likes, None])) / 2
        contests[likes] += weight

    def of(counts: Values) -> float:
        return float((counts @ wins @ counts) / (counts @ contests @ counts))

    return Statistic(size, of, len(np.unique(liked.place)))


def like_auc(exam: Exam, score: Floats, rows: Mask) -> Statistic:
    """The chance that a like has a higher score than a dislike. Whole users are resampled."""
    rows = rows & exam.rated
    _, level = np.unique(score[rows], return_inverse=True)

    def of(liked: Values, disliked: Values) -> float:
        likes, dislikes = (np.bincount(level, side).astype(float) for side in (liked, disliked))
        return float(likes @ (dislikes.cumsum() - dislikes / 2) / (likes.sum() * dislikes.sum()))

    return _by_user(exam, rows, of)


def like_b_score(exam: Exam, said_like: Mask, rows: Mask) -> Statistic:
    rows = rows & exam.rated
    said = said_like[rows]

    def of(liked: Values, disliked: Values) -> float:
        return b_score(liked @ said / liked.sum(), disliked @ ~said / disliked.sum()) or 0

    return _by_user(exam, rows, of)


def _by_user(exam: Exam, rows: Mask, figure: Callable[[Values, Values], float]) -> Statistic:
    """`figure` is given how many times each review counts as a like, and as a dislike."""
    users, owner = np.unique(exam.asked.user[rows], return_inverse=True)
    liked = exam.wanted[rows]

    def of(counts: Values) -> float:
        return figure(counts[owner] * liked, counts[owner] * ~liked)

    return Statistic(len(users), of, min(len(np.unique(owner[side])) for side in (liked, ~liked)))


def b_score(sensitivity: float | None, specificity: float | None) -> float | None:
    """Their harmonic mean."""
    if sensitivity is None or specificity is None:
        return None
    return 2 * sensitivity * specificity / (sensitivity + specificity or 1)


def calibration(liked: Mask, score: Floats) -> list[tuple[float, float]]:
    """The mean score and the share of likes in each of ten equally full bins."""
    bins = np.array_split(np.argsort(score, kind="stable"), min(BINS, len(score)))
    return [(float(score[each].mean(dtype=float)), float(liked[each].mean())) for each in bins]


def coverage(exam: Exam, lists: Rows) -> float:
    """The share of the catalogue that is in somebody's top ten."""
    top = lists[:, :TOP]
    return float(len(np.unique(top[top >= 0])) / np.count_nonzero(~exam.unlisted))


def popular_share(exam: Exam, places: Rows) -> float | None:
    """The share of these entries that are of the most reviewed tenth of the catalogue."""
    counts = exam.evidence.counts[:-1]
    most_reviewed = np.argsort(-counts, kind="stable")[: max(len(counts) // 10, 1)]
    return share(np.isin(places[places >= 0], most_reviewed))


def share(marked: Mask) -> float | None:
    return float(marked.mean()) if len(marked) else None
