"""Marks the answers to an exam, and compares the model's with each of the others."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from sklearn.metrics import confusion_matrix, log_loss

from megusta_recommender.model.arrays import Mask
from megusta_training.evaluation import metrics
from megusta_training.evaluation.bootstrap import FEWEST_UNITS, Statistic
from megusta_training.evaluation.exam import OTHER_SYSTEMS, Answers, Exam
from megusta_training.evaluation.report import Comparison, Confusion, Figure, Likes, NewPlaces, Ranking

CHANCE = Answers("chance", "baseline", "any order")


@dataclass(frozen=True)
class Grading:
    exam: Exam
    model: Answers
    rivals: list[Answers]
    _statistics: dict[tuple[Figure, str, bytes], Statistic | None] = field(default_factory=dict)

    @cached_property
    def rows(self) -> dict[Figure, Mask]:
        """The held-out reviews that each figure is measured on."""
        exam = self.exam
        return {
            "ndcg10": exam.ordinary & (exam.history > 0),
            "ndcg10_new_users": exam.ordinary & (exam.history == 0),
            "rank_auc": exam.wanted_new,
            "auc": exam.ordinary & exam.rated,
            "ndcl10": exam.ordinary & (exam.history > 0),
        }

    @cached_property
    def ranked_by(self) -> Figure:
        returning, new = (self._users(self.rows[figure]) for figure in ("ndcg10", "ndcg10_new_users"))
        return "ndcg10" if returning >= min(new, FEWEST_UNITS) else "ndcg10_new_users"

    def statistic(self, figure: Figure, answers: Answers, rows: Mask | None = None) -> Statistic | None:
        """None if these answers have no such figure. Each is kept, with its resamples."""
        rows = self._rows(figure, rows)
        key = figure, answers.name, np.packbits(rows).tobytes()
        if key not in self._statistics:
            found = self._measured(figure, answers, rows)
            self._statistics[key] = found if found and found.value is not None else None
        return self._statistics[key]

    def compare(self, figure: Figure, rival: Answers, rows: Mask | None = None) -> Comparison | None:
        rows = self._covered(rival, self._rows(figure, rows))
        ours, theirs = (self.statistic(figure, each, rows) for each in (self.model, rival))
        if not ours or not theirs or ours.value is None or theirs.value is None:
            return None
        lead = ours.interval(less=theirs)
        comparison = Comparison(
            figure, rival.name, rival.role, ours.value, theirs.value, ours.units, lead, "too few"
        )
        if lead:
            above, below = lead[0] > 0, lead[1] < 0
            comparison.outcome = (
                "level" if above == below else "better" if above != (figure == "ndcl10") else "worse"
            )
        return comparison

    @cached_property
    def comparisons(self) -> list[Comparison]:
        every = (
            self.compare(figure, rival)
            for figure in self.rows
            for rival in (*self.rivals, CHANCE)
            # A list that finds nothing finds no dislikes either, so a baseline is no rival in those.
            if figure != "ndcl10" or rival.role in OTHER_SYSTEMS
        )
        return [comparison for comparison in every if comparison]

    def ranking(self, answers: Answers) -> Ranking | None:
        exam, rows = self.exam, self._covered(answers, self.rows[self.ranked_by])
        if answers.lists is None or not (ndcg := self.statistic(self.ranked_by, answers, rows)):
            return None
        lists = answers.lists[np.isin(exam.users, exam.asked.user[rows & exam.wanted])]
        ndcl = self.statistic("ndcl10", answers, self._covered(answers, self.rows["ndcl10"]))
        return Ranking(
            answers.name,
            answers.role,
            answers.about,
            users=ndcg.units,
            ndcg10=ndcg.value,
            interval=ndcg.interval(),
            recall20=metrics.ranking(exam, exam.users, answers.lists, rows)[1].value,
            ndcl10=ndcl.value if ndcl else None,
            coverage=metrics.coverage(exam, lists),
            popular_share=metrics.popular_share(exam, lists[:, : metrics.TOP]),
        )

    def new_places(self, answers: Answers) -> NewPlaces | None:
        if answers.new_lists is None or not (auc := self.statistic("rank_auc", answers)):
            return None
        ndcg, recall = metrics.ranking(
            self.exam, self.exam.explorers, answers.new_lists, self.exam.wanted_new
        )
        return NewPlaces(
            answers.name, answers.role, answers.about, auc.value, auc.interval(), ndcg.value, recall.value
        )

    def likes(self, answers: Answers) -> Likes | None:
        rows = self.rows["auc"]
        if answers.score is None or answers.said_like is None or not rows.any():
            return None
        liked, score, said_like = self.exam.wanted[rows], answers.score[rows], answers.said_like[rows]
        auc, bins = self.statistic("auc", answers), metrics.calibration(liked, score)
        sensitivity, specificity = metrics.share(said_like[liked]), metrics.share(~said_like[~liked])
        return Likes(
            answers.name,
            answers.role,
            answers.about,
            auc=auc.value if auc else None,
            interval=auc.interval() if auc else None,
            b_score=metrics.b_score(sensitivity, specificity),
            sensitivity=sensitivity,
            specificity=specificity,
            log_loss=float(
                log_loss(liked, np.clip(score.astype(float), 1e-6, 1 - 1e-6), labels=[False, True])
            ),
            calibration_error=float(np.mean([abs(said - seen) for said, seen in bins])),
            confusion=Confusion(*confusion_matrix(liked, said_like, labels=[True, False]).ravel().tolist()),
            calibration=bins,
        )

    def figures(self, answers: Answers) -> dict[str, float]:
        """The main ones. Those of new users and new places are left out where there are very few."""
        found = {
            str(name): each.value
            for name in self.rows
            if (each := self.statistic(name, answers))
            and (each.telling >= FEWEST_UNITS or name in (self.ranked_by, "auc"))
        }
        if answers.lists is not None:
            _, recall = metrics.ranking(self.exam, self.exam.users, answers.lists, self.rows["ndcg10"])
            found["recall20"] = recall.value
        if likes := self.likes(answers):
            found |= {name: getattr(likes, name) for name in ("b_score", "log_loss", "calibration_error")}
        return {name: value for name, value in found.items() if value is not None}

    def _measured(self, figure: Figure, answers: Answers, rows: Mask) -> Statistic | None:
        exam = self.exam
        if figure == "auc":
            return None if answers.score is None else metrics.like_auc(exam, answers.score, rows)
        if figure == "b_score":
            said_like = None if answers.score is None else answers.said_like
            return None if said_like is None else metrics.like_b_score(exam, said_like, rows)
        if figure == "ndcl10":
            return None if answers.lists is None else metrics.ndcl(exam, answers.lists, rows)
        if figure != "rank_auc":
            return (
                None if answers.lists is None else metrics.ranking(exam, exam.users, answers.lists, rows)[0]
            )
        if answers is CHANCE:
            return Statistic(len(exam.new), lambda _: 0.5, len(exam.new))
        return None if answers.new_lists is None else metrics.rank_auc(exam, answers.new_lists)

    def _rows(self, figure: Figure, given: Mask | None) -> Mask:
        return self.rows["auc" if figure == "b_score" else figure] if given is None else given

    def _covered(self, answers: Answers, rows: Mask) -> Mask:
        return rows if answers.covered is None else rows & answers.covered[self.exam.asked.user]

    def _users(self, rows: Mask) -> int:
        return len(np.unique(self.exam.asked.user[rows & self.exam.wanted]))
