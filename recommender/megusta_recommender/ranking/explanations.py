"""Why a restaurant is in a list: the model's signed effects, and the reasons that they bear out.

An effect is the change in the log-odds of `relevance` when one review is left out, or when one signal is set
to its mean over restaurants. A reason needs both a favourable effect and a fact that is true.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.query import Query, UserProfile, as_given
from megusta_recommender.ranking.lists import ServedModel
from megusta_recommender.ranking.reasons import GENERAL_REASONS, PERSONAL_REASONS, ReasonWriter
from megusta_recommender.schemas.replies import Effect, Reason

MOST_REASONS = 3
MOST_CITED = 2  # reviews, among an item's reasons
MOST_REVIEW_EFFECTS = 5
SMALLEST_EFFECT = 1e-3
SMALLEST_REASON = 0.02  # it raises the odds by a fiftieth
# Trying a review costs a prediction for every item, from a copy of the history. Past this, only the latest.
MOST_WORK = 100_000

Cause = TypeVar("Cause")
Explanation = tuple[list[Reason], list[Effect]]


def explained(served: ServedModel, profiles: Sequence[UserProfile], rows: Rows) -> list[Explanation]:
    """One for each restaurant. A group gets those of the member who likes it least."""
    relevance = served.model.predict(Query.of_profiles(profiles), np.tile(rows, (len(profiles), 1))).relevance
    unhappiest = relevance.argmin(axis=0)
    found: dict[int, Explanation] = {}
    for member in set(unhappiest.tolist()):
        profile, theirs = profiles[member], rows[unhappiest == member]
        writer = ReasonWriter(served, profile, "you" if len(profiles) == 1 else "one of you")
        entries, of_reviews = _review_effects(
            served, profile, theirs, relevance[member, unhappiest == member]
        )
        of_signals = _signal_effects(served, profile, theirs)
        for row, reviews, signals in zip(theirs.tolist(), of_reviews, of_signals, strict=True):
            reasons = _reasons(
                writer, row, dict(zip(entries.tolist(), reviews.tolist(), strict=True)), signals
            )
            found[row] = reasons, _effects(writer, entries, reviews, signals)
    return [found[row] for row in rows.tolist()]


def _review_effects(
    served: ServedModel, profile: UserProfile, rows: Rows, relevance: Floats
) -> tuple[Rows, NDArray[np.float64]]:
    """The entries of the history that were tried, and their effects: [restaurants, entries]."""
    history = profile.history
    length = len(history.restaurant)
    citable = [
        entry
        for entry, restaurant in enumerate(history.restaurant.tolist())
        if restaurant not in served.deleted
    ]
    tried = np.array(citable[-max(1, MOST_WORK // (length + len(rows))) :], int)
    kept = np.nonzero(np.arange(length) != tried[:, None])[1]
    offsets = np.arange(len(tried) + 1) * (length - 1)
    without = Query(history.with_entries(offsets, kept), np.full(len(tried), profile.row))
    otherwise = served.model.predict(without, np.tile(rows, (len(tried), 1))).relevance
    return tried, (_logit(relevance) - _logit(otherwise)).T


def _signal_effects(served: ServedModel, profile: UserProfile, rows: Rows) -> list[dict[str, float]]:
    """For each restaurant, by the signal's name."""
    model = served.model
    relevance = _logit(model.relevance_without_each_signal(Query.of_profiles([profile]), rows))
    effects = (relevance[0] - relevance[1:]).T.tolist()
    return [dict(zip(model.features.signals, own, strict=True)) for own in effects]


def _reasons(
    writer: ReasonWriter, row: int, reviews: dict[int, float], signals: dict[str, float]
) -> list[Reason]:
    """The strongest first. What is particular to the diner takes the room before what holds for anyone."""
    found: dict[str, Reason] = {}
    for entry, effect in _favourable(reviews):
        if len(found) < MOST_CITED and (text := writer.from_review(row, entry)):
            found.setdefault(text, Reason("review", text, effect, *_review(writer, entry)))
    for sentences in PERSONAL_REASONS, GENERAL_REASONS:
        for name, effect in _favourable(signals):
            topic = writer.served.model.features.signals[name].topic
            if len(found) < MOST_REASONS and topic in sentences and (text := sentences[topic](writer, row)):
                found.setdefault(text, Reason("signal", text, effect))
    return sorted(found.values(), key=lambda reason: -reason.effect)


def _favourable(effects: dict[Cause, float]) -> list[tuple[Cause, float]]:
    return sorted((each for each in effects.items() if each[1] >= SMALLEST_REASON), key=lambda each: -each[1])


def _effects(
    writer: ReasonWriter, entries: Rows, reviews: NDArray[np.float64], signals: dict[str, float]
) -> list[Effect]:
    """Of every signal and of the weightiest reviews, from the most favourable to the least."""
    effects = [Effect("signal", effect, name) for name, effect in signals.items()]
    for at in (-abs(reviews)).argsort(kind="stable")[:MOST_REVIEW_EFFECTS].tolist():
        effects.append(Effect("review", reviews.item(at), None, *_review(writer, entries.item(at))))
    return sorted(
        (each for each in effects if abs(each.effect) >= SMALLEST_EFFECT), key=lambda each: -each.effect
    )


def _review(writer: ReasonWriter, entry: int) -> tuple[str, float | None]:
    """The restaurant's id and the rating, of an entry of the history."""
    reviewed = writer.served.restaurant(writer.profile.history.restaurant.item(entry))
    return reviewed.restaurant_id, as_given(writer.profile.ratings.item(entry))


def _logit(probability: Floats) -> NDArray[np.float64]:
    inside = probability.astype(float).clip(1e-30, 1 - 1e-7)
    return np.asarray(np.log(inside / (1 - inside)))
