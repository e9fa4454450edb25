"""Assembles the report from an evaluator's metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np

from megusta_recommender.data.report import pluralise
from megusta_training.dataset.shilling import SuspectCrowd
from megusta_training.evaluation import metrics, verdict
from megusta_training.evaluation.bootstrap import FEWEST_UNITS
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.external import Source
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.evaluation.recommendation import recommend
from megusta_training.evaluation.report import (
    Breakdown,
    Comparison,
    Finding,
    Metric,
    Protocol,
    Ranking,
    Report,
    Retrieval,
    Statistics,
    Subject,
)
from megusta_training.evaluation.slices import slices

BEFORE_REFIT = (
    "{version} as published is refitted on every review, so none is left to score it on. These figures are "
    "of the same model before that refit, on held-out reviews that it was neither fitted nor tuned on."
)
NO_LIKE_SCORE = "There is no like score, as the training data has no ratings. Every visit counts as a like."
NO_RATINGS = "No held-out review has a rating, so the like score is not measured."
ONE_SIDED = "The held-out ratings are all likes or all dislikes, so AUC and B-score cannot be measured."
STRANGERS = "Too few held-out users have a history, so lists are judged on new users."
NO_NEW_USERS = (
    "There is no figure for new users, as everyone with a held-out like has a history. "
    "To measure it, give --test a file with users who are not in DATA."
)
ONLY_NEW_PLACES = "There is no figure for new users, as every held-out review is of a new place."
NO_NEW_PLACES = "There is no figure for new places, as every open restaurant has a review to learn from."
NO_LIKED_NEW_PLACES = "There is no figure for new places, as no user with a history liked one."
TOO_FEW = f"There is no figure for {{}}: only {{}}, and it takes {FEWEST_UNITS}."


@dataclass(frozen=True)
class Context:
    """Holds what a report tells besides the evaluator's metrics."""

    subject: Subject
    data: Statistics
    notes: Sequence[str] = ()
    left_out: dict[str, int] | None = None  # of a test file, by cause; None for the validation split
    tuned_on: int = 0  # the held-out reviews that stopped and calibrated the model
    crowds: Sequence[SuspectCrowd] = ()
    refusals: Sequence[str] = ()  # the gate's
    retrieval: Retrieval | None = None
    given_photo: Sequence[Comparison] = ()


def subject_of(data: Source | str, test_file: Source | None = None, against: Source | None = None) -> Subject:
    """Names the inputs, each a path or a frame, and dates the report."""

    def name(source: Source | str) -> str:
        return str(Path(source).resolve()) if isinstance(source, str | Path) else "a data frame"

    others = (None if source is None else name(source) for source in (test_file, against))
    return Subject(name(data), datetime.now(UTC).strftime("%Y-%m-%dT%H:%MZ"), *others)


def build_report(version: str, evaluator: Evaluator, context: Context) -> Report:
    """Returns the report with its recommendation and its verdict."""
    test, systems = evaluator.test_set, [evaluator.model, *evaluator.rivals]
    figures, on_validation = evaluator.figures(evaluator.model), context.left_out is None
    if found := context.retrieval:
        figures["retrieval_recall"] = found.found / found.likes
    only_new = "rank_auc" in figures and test.only_new
    main: Metric = (
        "next_ndcg10" if "next_ndcg10" in figures else "rank_auc" if only_new else evaluator.ranked_by
    )
    main = "first_visit_ndcg10" if test.replay and main != "next_ndcg10" else main
    # A replay tells the same of first visits as a list made once, and tells it better. Where only new
    # restaurants were liked, baselines that list the established ones are no rivals.
    passed_over = ("ndcg10",) if test.replay else ("ndcg10", "ndcg10_new_users", "ndcl10") if only_new else ()
    all_comparisons = evaluator.compare_all()
    comparisons = [each for each in all_comparisons if each.figure not in passed_over]
    findings = [
        *verdict.findings(comparisons, main, _unmeasured(evaluator, figures)),
        *verdict.on_photos(all_comparisons),
        *verdict.on_photos(context.given_photo, verdict.GIVEN_PHOTO),
    ]
    caveats = {
        BEFORE_REFIT.format(version=version): on_validation,
        STRANGERS: evaluator.ranked_by != "ndcg10" and not test.replay,
    }
    partial = next((each for each in systems if evaluator.lacks_users(each)), None)
    ranked = evaluator.rows[evaluator.ranked_by] & test.relevant
    protocol = _protocol(test, context)
    headline = verdict.headline(version, comparisons, main)

    def rankings(metric: Metric | None = None, on_users_of: Predictions | None = None) -> list[Ranking]:
        return [row for each in systems if (row := evaluator.ranking(each, metric, on_users_of))]

    return Report(
        version,
        recommend(version, comparisons, main, context.refusals, on_validation),
        context.subject,
        f"The gate refused {version}" if context.refusals else headline,
        [each.text for each in findings],
        [
            *verdict.on_suspect_crowds(context.crowds),
            *(caveat for caveat, applies in caveats.items() if applies),
            *context.notes,
        ],
        protocol,
        figures,
        evaluator.ranked_by,
        all_comparisons,
        ranking=rankings(),
        liked_popular_share=metrics.popular_share(test, test.reviews.restaurant[ranked]),
        new_places=[row for row in map(evaluator.new_restaurants, systems) if row],
        likes=[row for row in map(evaluator.likes, systems) if row and evaluator.model.score is not None],
        slices=slices(evaluator),
        data=context.data,
        findings=findings,
        counts=_counts(test, protocol, context),
        ranking_new_users=rankings("ndcg10_new_users"),
        ranking_on_covered=rankings(on_users_of=partial) if partial else [],
        retrieval=context.retrieval,
        next_visit=[row for row in map(evaluator.next_visit, systems) if row],
        suspect_crowds=list(context.crowds),
        given_photo=list(context.given_photo),
    )


def _protocol(test: TestSet, context: Context) -> Protocol:
    returns = test.replay.is_return if test.replay else np.zeros(0, bool)
    return Protocol(
        "validation" if context.left_out is None else "test file",
        known_reviews=len(test.train.reviews),
        scored_reviews=len(test.reviews),
        new_places=len(test.new_restaurants),
        left_out=context.left_out or {},
        replayed_returns=int(returns.sum()),
        replayed_first_visits=int((~returns).sum()),
        liked_new_places=test.liked_new_restaurants,
    )


def _unmeasured(evaluator: Evaluator, figures: dict[str, float]) -> dict[Metric, Finding]:
    """Says why there is no answer on new users, new restaurants and the like score, should there be none."""
    test, strangers = evaluator.test_set, evaluator.users_with_a_like("ndcg10_new_users")
    reasons: dict[Metric, tuple[Literal["too few", "not measured"], str]] = {
        "ndcg10_new_users": ("not measured", ONLY_NEW_PLACES if strangers else NO_NEW_USERS),
        "rank_auc": ("not measured", NO_LIKED_NEW_PLACES if len(test.new_restaurants) else NO_NEW_PLACES),
        "auc": ("too few", "Too few users have a held-out like, or a dislike, to judge the like score."),
    }
    if 0 < strangers < FEWEST_UNITS:
        users = pluralise(strangers, "new user")
        reasons["ndcg10_new_users"] = "too few", TOO_FEW.format("new users", f"{users} had a held-out like")
    if liked := test.liked_new_restaurants:
        reasons["rank_auc"] = "too few", TOO_FEW.format("new places", f"{liked} of them got a held-out like")
    if "auc" not in figures:
        unrated = NO_LIKE_SCORE if evaluator.model.score is None else NO_RATINGS
        reasons["auc"] = "not measured", ONE_SIDED if "log_loss" in figures else unrated
    return {metric: Finding(verdict.QUESTIONS[metric], *reason) for metric, reason in reasons.items()}


def _counts(test: TestSet, protocol: Protocol, context: Context) -> list[Breakdown]:
    """Accounts for every review of the data and of a test file, and for every held-out event."""
    left_out = {f"left out: {cause}": count for cause, count in protocol.left_out.items()}
    data, tables = {"known to every contender": protocol.known_reviews}, {}
    tables["Reviews in the data"] = data
    if context.left_out is None:
        data["left out as possibly fake"] = sum(crowd.reviews for crowd in context.crowds)
        data["held out to tune the model"] = context.tuned_on
        data["held out and scored"] = protocol.scored_reviews
        data["held out and not used"] = context.data.reviews - sum(data.values())
    elif not test.timeline:
        tables["Reviews in the test file"] = {"scored": protocol.scored_reviews, **left_out}
    if test.timeline:
        replayed = protocol.replayed_returns + protocol.replayed_first_visits
        tables["Held-out events"] = {
            "replayed returns": protocol.replayed_returns,
            "replayed first visits": protocol.replayed_first_visits,
            "not replayed, such as clicks": int(test.timeline.test.sum()) - replayed,
            **left_out,
        }
    tables["Scored reviews"] = {
        "by users with a history": int((test.listable & (test.history_length > 0)).sum()),
        "by new users": int((test.listable & (test.history_length == 0)).sum()),
        "of withheld or closed places, which are in no list": int((~test.listable).sum()),
    }
    return [
        Breakdown(title, {name: count for name, count in parts.items() if count})
        for title, parts in tables.items()
    ]
