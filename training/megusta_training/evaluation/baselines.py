"""What a team could build in an afternoon, on the same known reviews.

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
from megusta_training.evaluation.exam import DEPTH, Answers, Exam

USERS_AT_ONCE = 1000

# Given a region's places, what scores them for some users: [users, places].
Scorer = Callable[[Rows], Callable[[Rows], NDArray[Any]]]
Fit = tuple[Scorer, NDArray[Any]]  # and each place's merit for someone with no history


@dataclass(frozen=True)
class Baseline:
    name: str
    about: str  # with a field for each setting
    fit: Callable[..., Fit]
    grid: Sequence[dict[str, Any]] = ({},)

    def answers(self, exam: Exam, practice: Exam | None = None) -> Answers:
        """With the settings that do best in `practice`, or else the first."""
        chosen = self.grid[0]
        if practice and len(self.grid) > 1:
            chosen = max(
                track(self.grid, f"Tuning {self.name}"), key=lambda each: self._merit(practice, each)
            )
        lists = top_lists(exam, *self.fit(exam.evidence, **chosen))
        return Answers(self.name, "baseline", self.about.format(**chosen), lists)

    def _merit(self, exam: Exam, settings: dict[str, Any]) -> float:
        lists = top_lists(exam, *self.fit(exam.evidence, **settings))
        return metrics.ranking(exam, exam.users, lists, exam.ordinary & (exam.history > 0))[0].value or 0


def top_lists(exam: Exam, scorer: Scorer, merit: NDArray[Any]) -> Rows:
    evidence, users = exam.evidence, exam.users
    lists, best = np.full((len(users), DEPTH), -1), np.full((len(users), DEPTH), -np.inf)
    visits = evidence.matrix(np.ones(len(evidence.liked)))[users]
    for members in evidence.regions:
        local, score = visits[:, members].tocsr(), scorer(members)
        diners = np.flatnonzero(np.diff(local.indptr))
        for some in np.split(diners, range(USERS_AT_ONCE, len(diners), USERS_AT_ONCE)):
            scores = np.where(
                (local[some].toarray() > 0) | exam.unlisted[members], -np.inf, score(users[some])
            )
            top = np.argpartition(-scores, min(DEPTH, len(members)) - 1)[:, :DEPTH]
            scores = np.hstack([best[some], np.take_along_axis(scores, top, 1)])
            order = np.argsort(-scores, axis=1, kind="stable")[:, :DEPTH]
            lists[some] = np.take_along_axis(np.hstack([lists[some], members[top]]), order, 1)
            best[some] = np.take_along_axis(scores, order, 1)
    shown = np.flatnonzero(~exam.unlisted)
    for_anyone = shown[np.argsort(-merit[shown], kind="stable")[:DEPTH]]
    lists[evidence.histories.lengths[users] == 0, : len(for_anyone)] = for_anyone
    return lists


def unpersonal(evidence: Evidence, merit: NDArray[Any]) -> Fit:
    """One order for everyone, but for the weight of each region, which is how often the user eats there."""
    visits = evidence.matrix(np.ones(len(evidence.liked)))

    def scorer(members: Rows) -> Callable[[Rows], NDArray[Any]]:
        local = visits[:, members].sum(axis=1)
        return lambda users: local[users, None] * merit[members]

    return scorer, merit


def random(evidence: Evidence) -> Fit:
    rng = np.random.default_rng(evidence.seed)
    return lambda members: lambda users: rng.random((len(users), len(members))), rng.random(evidence.rows)


def popular(evidence: Evidence) -> Fit:
    return unpersonal(evidence, evidence.per_place(evidence.liked))


def trending(evidence: Evidence, half_life: float) -> Fit:
    return unpersonal(evidence, evidence.per_place(evidence.liked * evidence.freshness(half_life)))


def best_rated(evidence: Evidence, doubt: float) -> Fit:
    return unpersonal(evidence, (evidence.per_place(evidence.liked) + doubt / 2) / (evidence.counts + doubt))


def als(evidence: Evidence, factors: int, regularization: float, alpha: float) -> Fit:
    """Hu, Koren and Volinsky (2008), as `implicit` fits it."""
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    with threadpool_limits(1, "blas"):  # implicit brings its own threads
        model = AlternatingLeastSquares(
            factors, regularization, alpha, iterations=10, random_state=evidence.seed
        )
        model.fit(csr_matrix(interest(evidence)), show_progress=False)
    tastes, places = model.user_factors, model.item_factors
    return lambda members: lambda users: tastes[users] @ places[members].T, evidence.per_place(evidence.liked)


def whole_ease(evidence: Evidence, ridge: float) -> Fit:
    """Steck (2019), with all of its weights."""
    visits = interest(evidence)

    def scorer(members: Rows) -> Callable[[Rows], NDArray[Any]]:
        local = visits[:, members].tocsr()
        weights = ease((local.T @ local).toarray(), ridge)
        return lambda users: local[users] @ weights

    return scorer, evidence.per_place(evidence.liked)


def interest(evidence: Evidence) -> Any:
    """A dislike still says where its author goes."""
    return evidence.matrix(np.where(evidence.liked, 1, 0.5))


def usual_ratings(exam: Exam) -> Answers:
    """The baseline for the like score."""
    evidence, known = exam.evidence, exam.evidence.histories
    rated, users = ~np.isnan(known.grade), len(known)
    of_place = evidence.expected(known.grade >= 0)
    surplus = np.bincount(known.owner, rated * (evidence.liked - of_place[known.place]), users)
    of_user = surplus / (np.bincount(known.owner, rated, users) + USER_SHRINKAGE)
    score = np.clip(of_place[exam.asked.place] + of_user[exam.asked.user], 0.01, 0.99).astype(np.float32)
    about = "how often the place is liked, plus how readily the user likes"
    usual = metrics.share(evidence.liked[rated]) or 0
    return Answers("usual ratings", "baseline", about, score=score, said_like=score >= usual)


POPULAR = Baseline("popular", "the most liked places", popular)
TRENDING = Baseline(
    "trending",
    "the most liked lately: a dated like halves in {half_life} days",
    trending,
    [{"half_life": days} for days in (90, 30, 365)],
)
BEST_RATED = Baseline(
    "best rated",
    "the highest share of likes, as if each place had {doubt} more reviews, half of them likes",
    best_rated,
    [{"doubt": doubt} for doubt in (100, 10, 1000)],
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
    whole_ease,
    [{"ridge": ridge} for ridge in (30, 150, 700, 3000)],
)
CHEAP = (POPULAR, TRENDING, BEST_RATED, RANDOM)
EVERY = (*CHEAP, ALS, EASE)
