"""Why a restaurant is in a list: the model's signed effects, and the reasons that they bear out.

An effect is the change in the log-odds of `relevance` when one review or one part of the query is left out,
or when one signal is set to its mean over restaurants. A reason needs both a favourable effect and a fact
that is true.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.nearness import ORDINARY_KM
from megusta_recommender.core.query import Query, UserProfile, as_given
from megusta_recommender.ranking.lists import ServedModel
from megusta_recommender.ranking.reasons import GENERAL_REASONS, PERSONAL_REASONS, ReasonWriter
from megusta_recommender.schemas.replies import Effect, Reason
from megusta_recommender.signals.base import Topic

MOST_REASONS = 3
MOST_CITED = 2  # reviews, among an item's reasons
MOST_REVIEW_EFFECTS = 5
SMALLEST_EFFECT = 1e-3
SMALLEST_REASON = 0.02  # it raises the odds by a fiftieth
# Trying a review costs a prediction for every item, from a copy of the history. Past this, only the latest.
MOST_WORK = 100_000
QUERY_PARTS: dict[str, Topic] = {"events": "habit", "position": "position", "rises": "rise"}

Cause = TypeVar("Cause")
Explanation = tuple[list[Reason], list[Effect]]


def explained(
    served: ServedModel, profiles: Sequence[UserProfile], query: Query, rows: Rows
) -> list[Explanation]:
    """One for each restaurant. A group gets those of the member who likes it least."""
    relevance = served.model.predict(query, np.tile(rows, (len(profiles), 1))).relevance
    unhappiest = relevance.argmin(axis=0)
    found: dict[int, Explanation] = {}
    for member in set(unhappiest.tolist()):
        person, theirs = query.take(np.array([member])), rows[unhappiest == member]
        writer = ReasonWriter(served, profiles[member], person, "you" if len(profiles) == 1 else "one of you")
        entries, of_reviews = _review_effects(served, person, theirs, relevance[member, unhappiest == member])
        of_signals = _signal_effects(served, person, theirs)
        liked = served.liked_factors(profiles[0]) if len(profiles) == 1 else None
        factors = np.ones(len(theirs)) if liked is None else liked.take(theirs)
        for row, reviews, signals, factor in zip(
            theirs.tolist(), of_reviews, of_signals, factors, strict=True
        ):
            reasons = _reasons(
                writer, row, dict(zip(entries.tolist(), reviews.tolist(), strict=True)), signals
            )
            if factor > 1:
                signals["preferences"] = effect = float(np.log(factor))
                if effect >= SMALLEST_REASON and (text := writer.stated_like(row)):
                    reasons = sorted([Reason("signal", text, effect), *reasons], key=lambda x: -x.effect)
            found[row] = reasons[:MOST_REASONS], _effects(writer, entries, reviews, signals)
    return [found[row] for row in rows.tolist()]


def _review_effects(
    served: ServedModel, person: Query, rows: Rows, relevance: Floats
) -> tuple[Rows, NDArray[np.float64]]:
    """The entries of the history that were tried, and their effects: [restaurants, entries]."""
    history = person.histories
    length, events = len(history.restaurant), len(person.events.restaurant) if person.events else 0
    citable = [
        entry
        for entry, restaurant in enumerate(history.restaurant.tolist())
        if restaurant not in served.deleted
    ]
    tried = np.array(citable[-max(1, MOST_WORK // (length + events + len(rows))) :], int)
    kept = np.nonzero(np.arange(length) != tried[:, None])[1]
    offsets = np.arange(len(tried) + 1) * (length - 1)
    without = replace(person.take(np.zeros(len(tried), int)), histories=history.with_entries(offsets, kept))
    otherwise = served.model.predict(without, np.tile(rows, (len(tried), 1))).relevance
    return tried, (_logit(relevance) - _logit(otherwise)).T


def _signal_effects(served: ServedModel, person: Query, rows: Rows) -> list[dict[str, float]]:
    """For each restaurant, by the signal's name, or by that of a part of the query."""
    model, parts = served.model, [name for name in QUERY_PARTS if getattr(person, name) is not None]
    blanks: list[dict[str, Any]] = [{name: None} for name in parts]
    without = [model.predict(replace(person, **blank), rows[None]).relevance for blank in blanks]
    relevance = _logit(np.vstack([model.relevance_without_each_signal(person, rows), *without]))
    effects = dict(zip([*model.features.signals, *parts], relevance[0] - relevance[1:], strict=True))
    if person.position is not None:  # any distance costs something, so it is set against an ordinary one
        effects["position"] -= np.log(model.nearness.factor(ORDINARY_KM))
    return [{name: each.item(at) for name, each in effects.items()} for at in range(len(rows))]


def _reasons(
    writer: ReasonWriter, row: int, reviews: dict[int, float], signals: dict[str, float]
) -> list[Reason]:
    """The strongest first. What is particular to the diner takes the room before what holds for anyone."""
    found: dict[str, Reason] = {}
    for entry, effect in _favourable(reviews):
        if len(found) < (1 if writer.has_events_at(row) else MOST_CITED) and (
            text := writer.from_review(row, entry)
        ):
            found.setdefault(text, Reason("review", text, effect, *_review(writer, entry)))
    for sentences in PERSONAL_REASONS, GENERAL_REASONS:
        for name, effect in _favourable(signals):
            topic = QUERY_PARTS.get(name) or writer.served.model.features.signals[name].topic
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
