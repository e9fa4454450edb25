"""Implements the baselines: what a team could build in an afternoon from the same training reviews.

A user is offered the places of every region that they have eaten in, so no array spans the whole catalogue.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from megusta_embeddings.progress import track
from megusta_recommender.model.arrays import Rows
from megusta_recommender.signals.evidence import USER_SHRINKAGE, Evidence
from megusta_recommender.signals.neighbours import ease
from megusta_training.evaluation import metrics
from megusta_training.evaluation.holdout import DEPTH, Predictions, TestSet

USERS_AT_ONCE = 1000

# Takes a region's places, and returns a function from users to their scores, [users, places].
Scorer = Callable[[Rows], Callable[[Rows], NDArray[Any]]]
Fit = tuple[Scorer, NDArray[Any]]  # a scorer, and each place's score for a user with no history


@dataclass(frozen=True)
class Baseline:
    """Describes a simple recommender, and the grid of settings to tune it over."""

    name: str
    about: str  # a format string, with a field for each setting
    fit: Callable[..., Fit]
    grid: Sequence[dict[str, Any]] = ({},)

    def predict(self, test: TestSet, validation: TestSet | None = None) -> Predictions:
        """Predicts with the settings that have the best NDCG on `validation`, or else with the first."""
        settings = self.grid[0]
        if validation and len(self.grid) > 1:
            grid = track(self.grid, f"Tuning {self.name}")
            settings = max(grid, key=lambda each: self._validation_ndcg(validation, each))
        lists = top_lists(test, *self.fit(test.evidence, **settings))
        return Predictions(self.name, "baseline", self.about.format(**settings), lists)

    def _validation_ndcg(self, test: TestSet, settings: dict[str, Any]) -> float:
        lists = top_lists(test, *self.fit(test.evidence, **settings))
        ndcg, _ = metrics.ranking(test, test.users, lists, test.listable & (test.history_length > 0))
        return ndcg.value or 0


def top_lists(test: TestSet, scorer: Scorer, base_score: NDArray[Any]) -> Rows:
    """Returns each test user's best unvisited places, [users, DEPTH], padded with -1."""
    evidence, users = test.evidence, test.users
    lists, best = np.full((len(users), DEPTH), -1), np.full((len(users), DEPTH), -np.inf)
    visits = evidence.matrix(np.ones(len(evidence.liked)))[users]
    for members in evidence.regions:
        local, score = visits[:, members].tocsr(), scorer(members)
        local_users = np.flatnonzero(np.diff(local.indptr))
        for batch in np.split(local_users, range(USERS_AT_ONCE, len(local_users), USERS_AT_ONCE)):
            scores = np.where(
                (local[batch].toarray() > 0) | test.unlisted[members], -np.inf, score(users[batch])
            )
            top = np.argpartition(-scores, min(DEPTH, len(members)) - 1)[:, :DEPTH]
            scores = np.hstack([best[batch], np.take_along_axis(scores, top, 1)])
            order = np.argsort(-scores, axis=1, kind="stable")[:, :DEPTH]
            lists[batch] = np.take_along_axis(np.hstack([lists[batch], members[top]]), order, 1)
            best[batch] = np.take_along_axis(scores, order, 1)
    listable = np.flatnonzero(~test.unlisted)
    fallback = listable[np.argsort(-base_score[listable], kind="stable")[:DEPTH]]
    lists[evidence.histories.lengths[users] == 0, : len(fallback)] = fallback
    return lists


def non_personalised(evidence: Evidence, base_score: NDArray[Any]) -> Fit:
    """Ranks by one score for everyone, with each region weighted by how often the user eats there."""
    visits = evidence.matrix(np.ones(len(evidence.liked)))

    def scorer(members: Rows) -> Callable[[Rows], NDArray[Any]]:
        local = visits[:, members].sum(axis=1)
        return lambda users: local[users, None] * base_score[members]

    return scorer, base_score


def random(evidence: Evidence) -> Fit:
    rng = np.random.default_rng(evidence.seed)
    return lambda members: lambda users: rng.random((len(users), len(members))), rng.random(evidence.rows)


def popular(evidence: Evidence) -> Fit:
    return non_personalised(evidence, evidence.per_place(evidence.liked))


def trending(evidence: Evidence, half_life: float) -> Fit:
    return non_personalised(evidence, evidence.per_place(evidence.liked * evidence.freshness(half_life)))


def best_rated(evidence: Evidence, prior_strength: float) -> Fit:
    """Ranks by the smoothed share of likes: (likes + prior_strength / 2) / (reviews + prior_strength)."""
    likes = evidence.per_place(evidence.liked)
    return non_personalised(evidence, (likes + prior_strength / 2) / (evidence.counts + prior_strength))


def als(evidence: Evidence, factors: int, regularization: float, alpha: float) -> Fit:
    """Fits the implicit-feedback matrix factorisation of Hu, Koren and Volinsky (2008), with `implicit`."""
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    with threadpool_limits(1, "blas"):  # implicit brings its own threads
        model = AlternatingLeastSquares(
            factors, regularization, alpha, iterations=10, random_state=evidence.seed
        )
        model.fit(csr_matrix(confidence(evidence)), show_progress=False)
    likes = evidence.per_place(evidence.liked)
    return lambda members: lambda users: model.user_factors[users] @ model.item_factors[members].T, likes


def dense_ease(evidence: Evidence, ridge: float) -> Fit:
    """Fits EASE (Steck, 2019) in each region, and keeps all of its weights."""
    visits = confidence(evidence)

    def scorer(members: Rows) -> Callable[[Rows], NDArray[Any]]:
        local = visits[:, members].tocsr()
        weights = ease((local.T @ local).toarray(), ridge)
        return lambda users: local[users] @ weights

    return scorer, evidence.per_place(evidence.liked)


def confidence(evidence: Evidence) -> Any:
    """Returns the [users, places] matrix of visits.

    A dislike counts half, as it says where its author goes.
    """
    return evidence.matrix(np.where(evidence.liked, 1, 0.5))


def usual_ratings(test: TestSet) -> Predictions:
    """Predicts a like from the place's share of likes plus the user's bias, as the like score's baseline."""
    evidence, histories = test.evidence, test.evidence.histories
    rated, users = ~np.isnan(histories.grade), len(histories)
    of_place = evidence.expected(histories.grade >= 0)
    surplus = np.bincount(histories.owner, rated * (evidence.liked - of_place[histories.place]), users)
    of_user = surplus / (np.bincount(histories.owner, rated, users) + USER_SHRINKAGE)
    score = np.clip(of_place[test.reviews.place] + of_user[test.reviews.user], 0.01, 0.99).astype(np.float32)
    about = "how often the place is liked, plus how readily the user likes"
    usual = metrics.share(evidence.liked[rated]) or 0
    return Predictions("usual ratings", "baseline", about, score=score, predicted_like=score >= usual)


POPULAR = Baseline("popular", "the most liked places", popular)
TRENDING = Baseline(
    "trending",
    "the most liked lately: a dated like halves in {half_life} days",
    trending,
    [{"half_life": days} for days in (90, 30, 365)],
)
BEST_RATED = Baseline(
    "best rated",
    "the highest share of likes, as if each place had {prior_strength} more reviews, half of them likes",
    best_rated,
    [{"prior_strength": prior_strength} for prior_strength in (100, 10, 1000)],
)
RANDOM = Baseline("random", "places in any order", random)
ALS = Baseline(
    "ALS",
    "implicit's matrix factorisation: {factors} factors, regularization {regularization}, alpha {alpha}",
    als,
    [
        {"factors": factors, "regularization": regularization, "alpha": alpha}
        for factors in (8, 32)
        for regularization, alpha in ((10, 3), (30, 10), (100, 10))
    ],
)
EASE = Baseline(
    "EASE",
    "a linear model of shared diners, ridge {ridge}",
    dense_ease,
    [{"ridge": ridge} for ridge in (30, 150, 700, 3000)],
)
CHEAP = (POPULAR, TRENDING, BEST_RATED, RANDOM)
EVERY = (*CHEAP, ALS, EASE)
