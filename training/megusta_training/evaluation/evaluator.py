"""Scores predictions on a test set, and compares the model's with those of each rival."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

import numpy as np
from sklearn.metrics import confusion_matrix, log_loss

from megusta_recommender.core.arrays import Mask
from megusta_training.evaluation import metrics
from megusta_training.evaluation.bootstrap import FEWEST_UNITS, Statistic
from megusta_training.evaluation.holdout import OTHER_SYSTEMS, Predictions, TestSet
from megusta_training.evaluation.report import (
    Comparison,
    Confusion,
    Likes,
    Metric,
    NewRestaurants,
    NextVisit,
    Ranking,
    ReplayMetric,
)

CHANCE = Predictions("chance", "baseline", "any order")


@dataclass(frozen=True)
class Evaluator:
    """Computes metrics with their bootstrap intervals, for a model and its rivals on one test set."""

    test_set: TestSet
    model: Predictions
    rivals: list[Predictions]
    _statistics: dict[tuple[str, str, bytes], Statistic | None] = field(default_factory=dict)

    @cached_property
    def rows(self) -> dict[Metric, Mask]:
        """The held-out reviews, or the replayed visits, that each metric is measured on."""
        test = self.test_set
        rows: dict[Metric, Mask] = {
            "ndcg10": test.listable & (test.history_length > 0),
            "ndcg10_new_users": test.listable & (test.history_length == 0),
            "rank_auc": test.relevant_new,
            "auc": test.listable & test.rated,
            "ndcl10": test.listable & (test.history_length > 0),
        }
        return rows | self._replayed_rows()

    def _replayed_rows(self) -> dict[Metric, Mask]:
        if not (replay := self.test_set.replay):
            return {}
        returns = replay.is_return
        with_returns: dict[Metric, Mask] = {
            "next_ndcg10": np.ones(len(replay), bool),
            "return_ndcg10": returns,
        }
        return (with_returns if returns.any() else {}) | {"first_visit_ndcg10": ~returns}

    @cached_property
    def ranked_by(self) -> Metric:
        """The main metric of the lists. It is the new users' NDCG where few users have a history."""
        returning, new = (self.users_with_a_like(metric) for metric in ("ndcg10", "ndcg10_new_users"))
        return "ndcg10" if returning >= min(new, FEWEST_UNITS) else "ndcg10_new_users"

    def users_with_a_like(self, metric: Metric) -> int:
        """Counts the users that a metric of the lists is a mean over."""
        return len(np.unique(self.test_set.reviews.user[self.rows[metric] & self.test_set.relevant]))

    def lacks_users(self, system: Predictions) -> bool:
        """Whether the system has no list for some of the users that the lists are judged on."""
        judged = self.rows[self.ranked_by] & self.test_set.relevant
        return bool((self._covered(system, judged) != judged).any())

    def statistic(self, metric: Metric, system: Predictions, rows: Mask | None = None) -> Statistic | None:
        """Returns one metric, or None if these predictions lack it. Each is cached with its resamples."""
        rows = self._rows(metric, rows)
        # The slice of new users asks for `ndcg10` on the rows of `ndcg10_new_users`, which is one figure.
        key = metric.removesuffix("_new_users"), system.name, np.packbits(rows).tobytes()
        if key not in self._statistics:
            result = self._compute(metric, system, rows)
            self._statistics[key] = result if result and result.value is not None else None
        return self._statistics[key]

    def compare(self, metric: Metric, rival: Predictions, rows: Mask | None = None) -> Comparison | None:
        """Compares the model with a rival by a paired bootstrap, on the users that the rival covers."""
        rows = self._rows(metric, rows)
        rows = rows if metric in get_args(ReplayMetric) else self._covered(rival, rows)
        ours, theirs = (self.statistic(metric, each, rows) for each in (self.model, rival))
        if not ours or not theirs or ours.value is None or theirs.value is None:
            return None
        lead = ours.interval(minus=theirs)
        figures = ours.value, theirs.value, ours.units
        result = Comparison(metric, rival.name, rival.role, *figures, lead, "level")
        if not lead:
            result.outcome = "too few"
            return result
        sign = -1 if metric == "ndcl10" else 1
        result.ahead = metrics.share(sign * (ours.resample() - theirs.resample()) > 0)
        if lead[0] > 0 or lead[1] < 0:
            result.outcome = "better" if sign * lead[0] > 0 else "worse"
        return result

    def compare_all(self) -> list[Comparison]:
        """Compares the model with each rival and with chance, on every metric that both have."""
        comparisons = (
            self.compare(metric, rival)
            for metric in self.rows
            for rival in (*self.rivals, CHANCE)
            # A list that finds nothing finds no dislikes either, so a baseline is no rival in those.
            if metric != "ndcl10" or rival.role in OTHER_SYSTEMS
        )
        return [comparison for comparison in comparisons if comparison]

    def ranking(
        self, system: Predictions, metric: Metric | None = None, on_users_of: Predictions | None = None
    ) -> Ranking | None:
        """Returns the report's row on a system's lists, if it has any.

        It is on the users of `metric` whom the system covers, or whom `on_users_of` does.
        """
        metric, covering = metric or self.ranked_by, on_users_of or system
        test, rows = self.test_set, self._covered(covering, self.rows[metric])
        if system.lists is None or not (ndcg := self.statistic(metric, system, rows)):
            return None
        lists = system.lists[np.isin(test.users, test.reviews.user[rows & test.relevant])]
        ndcl = self.statistic("ndcl10", system, rows)
        return Ranking(
            system.name,
            system.role,
            system.about,
            users=ndcg.units,
            ndcg10=ndcg.value,
            interval=ndcg.interval(),
            recall20=metrics.ranking(test, test.users, system.lists, rows)[1].value,
            ndcl10=ndcl.value if ndcl else None,
            coverage=metrics.coverage(test, lists),
            popular_share=metrics.popular_share(test, lists[:, : metrics.TOP]),
        )

    def next_visit(self, system: Predictions) -> NextVisit | None:
        """Returns the report's row on a system's lists before each replayed visit, if it has any."""
        found = (
            self.statistic(name, system) if name in self.rows else None for name in get_args(ReplayMetric)
        )
        every, returns, first_visits = (each.value if each else None for each in found)
        if every is None and first_visits is None:
            return None
        ranks = system.ranks_among_all
        hit1 = None if every is None or ranks is None else metrics.share(ranks == 0)
        return NextVisit(system.name, system.role, system.about, every, hit1, returns, first_visits)

    def new_restaurants(self, system: Predictions) -> NewRestaurants | None:
        """Returns the report's row on how a system orders new restaurants, if it does."""
        if system.new_lists is None or not (auc := self.statistic("rank_auc", system)):
            return None
        test = self.test_set
        ndcg, recall = metrics.ranking(test, test.new_restaurant_users, system.new_lists, test.relevant_new)
        figures = auc.value, auc.interval(), ndcg.value, recall.value
        return NewRestaurants(system.name, system.role, system.about, *figures)

    def likes(self, system: Predictions) -> Likes | None:
        """Returns the report's row on a system's like score, if it has one."""
        rows = self.rows["auc"]
        if system.score is None or system.predicted_like is None or not rows.any():
            return None
        liked, score, decided = self.test_set.relevant[rows], system.score[rows], system.predicted_like[rows]
        auc, bins = self.statistic("auc", system), metrics.calibration(liked, score)
        sensitivity, specificity = metrics.share(decided[liked]), metrics.share(~decided[~liked])
        clipped = np.clip(score.astype(float), 1e-6, 1 - 1e-6)
        return Likes(
            system.name,
            system.role,
            system.about,
            auc=auc.value if auc else None,
            interval=auc.interval() if auc else None,
            b_score=metrics.b_score(sensitivity, specificity),
            sensitivity=sensitivity,
            specificity=specificity,
            log_loss=float(log_loss(liked, clipped, labels=[False, True])),
            calibration_error=float(np.mean([abs(predicted - observed) for predicted, observed in bins])),
            confusion=Confusion(*confusion_matrix(liked, decided, labels=[True, False]).ravel().tolist()),
            calibration=bins,
        )

    def figures(self, system: Predictions) -> dict[str, float]:
        """Returns the main metrics by name. Those of new users and new restaurants need enough of them."""
        result = {
            str(name): each.value
            for name in self.rows
            if (each := self.statistic(name, system))
            and (each.effective_units >= FEWEST_UNITS or name in (self.ranked_by, "auc"))
        }
        if system.lists is not None:
            _, recall = metrics.ranking(self.test_set, self.test_set.users, system.lists, self.rows["ndcg10"])
            result["recall20"] = recall.value
        if "next_ndcg10" in result and (replayed := self.next_visit(system)):
            result["next_hit1"] = replayed.next_hit1
        if likes := self.likes(system):
            result |= {name: getattr(likes, name) for name in ("b_score", "log_loss", "calibration_error")}
        return {name: value for name, value in result.items() if value is not None}

    def _compute(self, metric: Metric, system: Predictions, rows: Mask) -> Statistic | None:
        test, lists, score, decided = self.test_set, system.lists, system.score, system.predicted_like
        match metric:
            case "auc" if score is not None:
                return metrics.like_auc(test, score, rows)
            case "b_score" if score is not None and decided is not None:
                return metrics.like_b_score(test, decided, rows)
            case "ndcl10" if lists is not None:
                return metrics.ndcl(test, lists, rows)
            case "ndcg10" | "ndcg10_new_users" if lists is not None:
                return metrics.ranking(test, test.users, lists, rows)[0]
            case "rank_auc" if system is CHANCE:
                return Statistic(len(test.new_restaurants), lambda _: 0.5, len(test.new_restaurants))
            case "rank_auc" if system.new_lists is not None:
                return metrics.rank_auc(test, system.new_lists)
            case "next_ndcg10" | "return_ndcg10" if test.replay and system.ranks_among_all is not None:
                return metrics.replayed_ndcg(test.replay, system.ranks_among_all, rows)
            case "first_visit_ndcg10" if test.replay and system.ranks_among_new is not None:
                return metrics.replayed_ndcg(test.replay, system.ranks_among_new, rows)
        return None

    def _rows(self, metric: Metric, rows: Mask | None) -> Mask:
        return self.rows["auc" if metric == "b_score" else metric] if rows is None else rows

    def _covered(self, system: Predictions, rows: Mask) -> Mask:
        return rows if system.covered is None else rows & system.covered[self.test_set.reviews.user]
