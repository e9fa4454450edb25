"""Implements the baselines: what a team could build in an afternoon from the same training reviews.

A user is offered the restaurants of every region that they have eaten in, so no array spans the whole
catalogue.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from megusta_common.progress import track
from megusta_recommender.core.arrays import Rows
from megusta_recommender.core.interactions import USER_PRIOR_STRENGTH, Interactions
from megusta_recommender.core.links import (
    EASE_RIDGE,
    LINKS,
    Links,
    ease,
    ease_links,
    item_links,
    neighbourhoods,
)
from megusta_recommender.core.regions import EXACT_UP_TO
from megusta_recommender.data.dataset import is_like
from megusta_training.evaluation import metrics, next_visit
from megusta_training.evaluation.holdout import DEPTH, Predictions, TestSet

SCORES_AT_ONCE = 5_000_000
MOST_LINKS = 512  # of each restaurant, for EASE in a large region

# Takes a region's restaurants, and returns a function from users to their scores, [users, restaurants].
Scorer = Callable[[Rows], Callable[[Rows], NDArray[Any]]]
Fit = tuple[Scorer, NDArray[Any]]  # a scorer, and each restaurant's score for a user with no history


@dataclass(frozen=True)
class Baseline:
    """Describes a simple recommender, and the grid of settings to tune it over."""

    name: str
    about: str  # a format string, with a field for each setting
    fit: Callable[..., Fit]
    grid: Sequence[dict[str, Any]] = ({},)
    is_replayed: bool = False  # whether it also makes a list before each first visit

    def predict(self, test: TestSet, validation: TestSet | None = None) -> Predictions:
        """Predicts with the settings that have the best NDCG on `validation`, or else with the first."""
        settings = self.grid[0]
        if validation and len(self.grid) > 1:
            grid = track(self.grid, f"Tuning {self.name}")
            settings = max(grid, key=lambda each: self._validation_ndcg(validation, each))
        scorer, base_score = self.fit(test.interactions, **settings)
        predictions = Predictions(
            self.name, "baseline", self.about.format(**settings), top_lists(test, scorer, base_score)
        )
        if self.is_replayed:
            return next_visit.with_ranks_by(predictions, test, scorer, base_score)
        return predictions

    def _validation_ndcg(self, test: TestSet, settings: dict[str, Any]) -> float:
        lists = top_lists(test, *self.fit(test.interactions, **settings))
        ndcg, _ = metrics.ranking(test, test.users, lists, test.listable & (test.history_length > 0))
        return ndcg.value or 0


def top_lists(test: TestSet, scorer: Scorer, base_score: NDArray[Any]) -> Rows:
    """Returns each test user's best unvisited restaurants, [users, DEPTH], padded with -1."""
    interactions, users = test.interactions, test.users
    lists, best = np.full((len(users), DEPTH), -1), np.full((len(users), DEPTH), -np.inf)
    visits = interactions.matrix(np.ones(len(interactions.liked)))[users]
    for members in interactions.regions:
        local, score = visits[:, members].tocsr(), scorer(members)
        local_users = np.flatnonzero(np.diff(local.indptr))
        for batch in np.array_split(local_users, len(local_users) * len(members) // SCORES_AT_ONCE + 1):
            excluded = (local[batch].toarray() > 0) | test.unlisted[members]
            scores = np.where(excluded, -np.inf, score(users[batch]))
            top = np.argpartition(-scores, min(DEPTH, len(members)) - 1)[:, :DEPTH]
            scores = np.hstack([best[batch], np.take_along_axis(scores, top, 1)])
            order = np.argsort(-scores, axis=1, kind="stable")[:, :DEPTH]
            lists[batch] = np.take_along_axis(np.hstack([lists[batch], members[top]]), order, 1)
            best[batch] = np.take_along_axis(scores, order, 1)
    listable = np.flatnonzero(~test.unlisted)
    fallback = listable[np.argsort(-base_score[listable], kind="stable")[:DEPTH]]
    lists[interactions.histories.lengths[users] == 0, : len(fallback)] = fallback
    return lists


def non_personalised(interactions: Interactions, base_score: NDArray[Any]) -> Fit:
    """Ranks by one score for everyone, with each region weighted by how often the user eats there."""
    visits = interactions.matrix(np.ones(len(interactions.liked)))

    def scorer(members: Rows) -> Callable[[Rows], NDArray[Any]]:
        local = visits[:, members].sum(axis=1)
        return lambda users: local[users, None] * base_score[members]

    return scorer, base_score


def random(interactions: Interactions) -> Fit:
    rng = np.random.default_rng(interactions.seed)
    return lambda members: lambda users: rng.random((len(users), len(members))), rng.random(interactions.rows)


def popular(interactions: Interactions) -> Fit:
    return non_personalised(interactions, interactions.per_restaurant(interactions.liked))


def trending(interactions: Interactions, half_life: float) -> Fit:
    recent_likes = interactions.liked * interactions.freshness(half_life)
    return non_personalised(interactions, interactions.per_restaurant(recent_likes))


def best_rated(interactions: Interactions, prior_strength: float) -> Fit:
    """Ranks by the smoothed share of likes: (likes + prior_strength / 2) / (reviews + prior_strength)."""
    likes = interactions.per_restaurant(interactions.liked)
    like_share = (likes + prior_strength / 2) / (interactions.counts + prior_strength)
    return non_personalised(interactions, like_share)


def als(interactions: Interactions, factors: int, regularization: float, alpha: float) -> Fit:
    """Fits the implicit-feedback matrix factorisation of Hu, Koren and Volinsky (2008), with `implicit`."""
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    with threadpool_limits(1, "blas"):  # implicit brings its own threads
        model = AlternatingLeastSquares(
            factors, regularization, alpha, iterations=10, random_state=interactions.seed
        )
        model.fit(csr_matrix(confidence(interactions)), show_progress=False)
    likes = interactions.per_restaurant(interactions.liked)
    return lambda members: lambda users: model.user_factors[users] @ model.item_factors[members].T, likes


def tuned_ease(interactions: Interactions, ridge: float) -> Fit:
    """Fits EASE (Steck, 2019) in each region, and keeps all of its weights where the regions allow that."""
    visits = confidence(interactions)
    if max(map(len, interactions.regions)) > EXACT_UP_TO:
        ridges = np.full(interactions.rows, ridge)
        return _linked(
            interactions, ease_links(visits, interactions.derive(neighbourhoods), ridges, MOST_LINKS)
        )

    def scorer(members: Rows) -> Callable[[Rows], NDArray[Any]]:
        local = visits[:, members].tocsr()
        weights = ease((local.T @ local).toarray(), ridge)
        return lambda users: local[users] @ weights

    return scorer, interactions.per_restaurant(interactions.liked)


def sparse_ease(interactions: Interactions, links: int, ridge: float) -> Fit:
    """Scores by each restaurant's strongest EASE weights, which cost nothing where a training has them."""
    return _linked(interactions, interactions.derive(item_links, links, ridge))


def _linked(interactions: Interactions, links: Links) -> Fit:
    visits, weights = confidence(interactions).tocsr(), links.ease_matrix()

    def scorer(members: Rows) -> Callable[[Rows], NDArray[Any]]:
        local = weights[:, members].tocsr()
        return lambda users: (visits[users] @ local).toarray()

    return scorer, interactions.per_restaurant(interactions.liked)


def confidence(interactions: Interactions) -> Any:
    """Returns the [users, restaurants] matrix of visits.

    A dislike counts half, as it says where its author goes.
    """
    return interactions.matrix(np.where(interactions.liked, 1, 0.5))


def usual_ratings(test: TestSet) -> Predictions:
    """Predicts a like, as a baseline, from the restaurant's share of likes plus the user's bias."""
    interactions, histories = test.interactions, test.interactions.histories
    rated, users = ~np.isnan(histories.centred_rating), len(histories)
    of_restaurant = interactions.expected(is_like(histories.centred_rating))
    residual = rated * (interactions.liked - of_restaurant[histories.restaurant])
    ratings = np.bincount(histories.owner, rated, users)
    user_bias = np.bincount(histories.owner, residual, users) / (ratings + USER_PRIOR_STRENGTH)
    chance = of_restaurant[test.reviews.restaurant] + user_bias[test.reviews.user]
    score = chance.clip(0.01, 0.99).astype(np.float32)
    about = "how often the place is liked, plus how readily the user likes"
    usual = metrics.share(interactions.liked[rated]) or 0
    return Predictions("usual ratings", "baseline", about, score=score, predicted_like=score >= usual)


POPULAR = Baseline("popular", "the most liked places", popular, is_replayed=True)
TRENDING = Baseline(
    "trending",
    "the most liked lately: a dated like halves in {half_life} days",
    trending,
    [{"half_life": days} for days in (90, 30, 365)],
    is_replayed=True,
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
    is_replayed=True,
)
EASE = Baseline(
    "EASE",
    "a linear model of shared diners, ridge {ridge}",
    tuned_ease,
    [{"ridge": ridge} for ridge in (30, 150, 700, 3000)],
)
SPARSE_EASE = Baseline(
    "sparse EASE",
    "a linear model of shared diners, with {links} weights for each place",
    sparse_ease,
    [{"links": LINKS, "ridge": EASE_RIDGE}],
    is_replayed=True,
)
CHEAP = (POPULAR, TRENDING, BEST_RATED, RANDOM, SPARSE_EASE)  # the short report's
EVERY = (*CHEAP, ALS, EASE)
