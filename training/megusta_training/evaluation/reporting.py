"""Assembles the report from an evaluator's metrics."""

from collections.abc import Sequence

import numpy as np

from megusta_training.dataset.shilling import SuspectCrowd
from megusta_training.evaluation import metrics, verdict
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.report import Metric, Protocol, Report, Statistics
from megusta_training.evaluation.slices import slices

BEFORE_REFIT = (
    "{version} as published is refitted on every review, so none is left to score it on. These figures are "
    "of the same model before that refit, on held-out reviews that it was neither fitted nor tuned on."
)
NO_LIKE_SCORE = "There is no like score, as the training data has no ratings. Every visit counts as a like."
NO_RATINGS = "No held-out review has a rating, so the like score is not measured."
ONE_SIDED = "The held-out ratings are all likes or all dislikes, so AUC and B-score cannot be measured."
STRANGERS = "Too few held-out users have a history, so lists are judged on new users."


def build_report(
    version: str,
    evaluator: Evaluator,
    data: Statistics,
    notes: Sequence[str],
    left_out: dict[str, int] | None = None,
    crowds: Sequence[SuspectCrowd] = (),
) -> Report:
    """Returns the report with its verdict. `left_out` is a test file's, and None for the validation split."""
    test, systems = evaluator.test_set, [evaluator.model, *evaluator.rivals]
    figures = evaluator.figures(evaluator.model)
    ranked = evaluator.rows[evaluator.ranked_by] & test.relevant
    only_new = "rank_auc" in figures and test.only_new
    main: Metric = (
        "next_ndcg10" if "next_ndcg10" in figures else "rank_auc" if only_new else evaluator.ranked_by
    )
    main = "first_visit_ndcg10" if test.replay and main != "next_ndcg10" else main
    returns = test.replay.is_return if test.replay else np.zeros(0, bool)
    # Where only new restaurants were liked, baselines that list the established ones are no rivals.
    all_comparisons = evaluator.compare_all()
    # A replay tells the same of first visits as a list made once, and tells it better.
    passed_over = "ndcg" if test.replay else "ndc" if only_new else ()
    comparisons = [each for each in all_comparisons if not each.figure.startswith(passed_over)]
    caveats = {
        BEFORE_REFIT.format(version=version): left_out is None,
        STRANGERS: evaluator.ranked_by != "ndcg10" and not test.replay,
        NO_LIKE_SCORE: evaluator.model.score is None,
        NO_RATINGS: evaluator.model.score is not None and "log_loss" not in figures,
        ONE_SIDED: "log_loss" in figures and "auc" not in figures,
    }
    return Report(
        version,
        verdict.headline(version, comparisons, main),
        verdict.sentences(comparisons, main),
        [
            *verdict.on_suspect_crowds(crowds),
            *(caveat for caveat, applies in caveats.items() if applies),
            *notes,
        ],
        Protocol(
            "validation" if left_out is None else "test file",
            known_reviews=len(test.train.reviews),
            scored_reviews=len(test.reviews),
            new_places=len(test.new_restaurants),
            left_out=left_out or {},
            replayed_returns=int(returns.sum()),
            replayed_first_visits=int((~returns).sum()),
        ),
        figures,
        evaluator.ranked_by,
        all_comparisons,
        ranking=[row for row in map(evaluator.ranking, systems) if row],
        liked_popular_share=metrics.popular_share(test, test.reviews.restaurant[ranked]),
        new_places=[row for row in map(evaluator.new_restaurants, systems) if row],
        likes=[row for row in map(evaluator.likes, systems) if row and evaluator.model.score is not None],
        slices=slices(evaluator),
        data=data,
        next_visit=[row for row in map(evaluator.next_visit, systems) if row],
        suspect_crowds=list(crowds),
    )
