"""From marked answers to the report."""

from collections.abc import Sequence

from megusta_training.evaluation import metrics, verdict
from megusta_training.evaluation.grading import Grading
from megusta_training.evaluation.report import Figure, Protocol, Report, Statistics
from megusta_training.evaluation.slices import slices
from megusta_training.shilling import SuspectCrowd

BEFORE_REFIT = (
    "{version} as published is refitted on every review, so none is left to score it on. These figures are "
    "of the same model before that refit, on held-out reviews that it was neither fitted nor tuned on."
)
NO_LIKE_SCORE = "There is no like score, as the training data has no ratings. Every visit counts as a like."
NO_RATINGS = "No held-out review has a rating, so the like score is not measured."
ONE_SIDED = "The held-out ratings are all likes or all dislikes, so AUC and B-score cannot be measured."
STRANGERS = "Too few held-out users have a history, so lists are judged on new users."


def report_of(
    version: str,
    grading: Grading,
    data: Statistics,
    notes: Sequence[str],
    left_out: dict[str, int] | None = None,
    crowds: Sequence[SuspectCrowd] = (),
) -> Report:
    """`left_out` is that of a test file, and None for the validation cut."""
    exam, everyone = grading.exam, [grading.model, *grading.rivals]
    figures, ranked = grading.figures(grading.model), grading.rows[grading.ranked_by] & exam.wanted
    only_new = "rank_auc" in figures and exam.only_new
    main: Figure = "rank_auc" if only_new else grading.ranked_by
    # Where only new places were liked, baselines that list the established ones are no rivals.
    told = [each for each in grading.comparisons if not (only_new and each.figure.startswith("ndc"))]
    caveats = {
        BEFORE_REFIT.format(version=version): left_out is None,
        STRANGERS: grading.ranked_by != "ndcg10",
        NO_LIKE_SCORE: grading.model.score is None,
        NO_RATINGS: grading.model.score is not None and "log_loss" not in figures,
        ONE_SIDED: "log_loss" in figures and "auc" not in figures,
    }
    return Report(
        version,
        verdict.headline(version, told, main),
        verdict.sentences(told, main),
        [
            *verdict.on_suspect_crowds(crowds),
            *(caveat for caveat, applies in caveats.items() if applies),
            *notes,
        ],
        Protocol(
            "validation" if left_out is None else "test file",
            known_reviews=len(exam.dataset.reviews),
            scored_reviews=len(exam.asked),
            new_places=len(exam.new),
            left_out=left_out or {},
        ),
        figures,
        grading.ranked_by,
        grading.comparisons,
        ranking=[row for row in map(grading.ranking, everyone) if row],
        liked_popular_share=metrics.popular_share(exam, exam.asked.place[ranked]),
        new_places=[row for row in map(grading.new_places, everyone) if row],
        likes=[row for row in map(grading.likes, everyone) if row and grading.model.score is not None],
        slices=slices(grading),
        data=data,
        suspect_crowds=list(crowds),
    )
