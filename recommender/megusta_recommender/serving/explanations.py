"""Why a restaurant is in a list: the model's signed effects, and the reasons that they bear out.

An effect is the change in the log-odds of `relevance` when one review is left out, or when one signal is set
to its mean over restaurants. A reason needs both a favourable effect and a fact that is true.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats, Rows
from megusta_recommender.model.histories import Histories
from megusta_recommender.replies import Effect, Reason
from megusta_recommender.serving.diners import Diner, as_given, together
from megusta_recommender.serving.reasons import GENERAL_REASONS, PERSONAL_REASONS, ReasonWriter
from megusta_recommender.serving.snapshot import Snapshot

MOST_REASONS = 3
MOST_CITED = 2  # reviews, among an item's reasons
MOST_REVIEW_EFFECTS = 5
SMALLEST_EFFECT = 1e-3
SMALLEST_REASON = 0.02  # it raises the odds by a fiftieth
# Trying a review costs a prediction for every item, from a copy of the history. Past this, only the latest.
MOST_WORK = 100_000

Cause = TypeVar("Cause")
Explanation = tuple[list[Reason], list[Effect]]


def explained(snapshot: Snapshot, diners: Sequence[Diner], rows: Rows) -> list[Explanation]:
    """One for each restaurant. A group gets those of the member who likes it least."""
    relevance = snapshot.model.predict(*together(diners), np.tile(rows, (len(diners), 1))).relevance
    unhappiest = relevance.argmin(axis=0)
    found: dict[int, Explanation] = {}
    for member in set(unhappiest.tolist()):
        diner, theirs = diners[member], rows[unhappiest == member]
        writer = ReasonWriter(snapshot, diner, "you" if len(diners) == 1 else "one of you")
        entries, of_reviews = _review_effects(
            snapshot, diner, theirs, relevance[member, unhappiest == member]
        )
        of_signals = _signal_effects(snapshot, diner, theirs)
        for row, reviews, signals in zip(theirs.tolist(), of_reviews, of_signals, strict=True):
            reasons = _reasons(
                writer, row, dict(zip(entries.tolist(), reviews.tolist(), strict=True)), signals
            )
            found[row] = reasons, _effects(writer, entries, reviews, signals)
    return [found[row] for row in rows.tolist()]


def _review_effects(
    snapshot: Snapshot, diner: Diner, rows: Rows, relevance: Floats
) -> tuple[Rows, NDArray[np.float64]]:
    """The entries of the history that were tried, and their effects: [restaurants, entries]."""
    history = diner.history
    length = len(history.place)
    citable = [entry for entry, place in enumerate(history.place.tolist()) if place not in snapshot.deleted]
    tried = np.array(citable[-max(1, MOST_WORK // (length + len(rows))) :], int)
    kept = np.nonzero(np.arange(length) != tried[:, None])[1]
    offsets = np.arange(len(tried) + 1) * (length - 1)
    without = Histories(offsets, history.place[kept], history.grade[kept], history.day[kept])
    users = np.full(len(tried), diner.row, np.int32)
    otherwise = snapshot.model.predict(without, users, np.tile(rows, (len(tried), 1))).relevance
    return tried, (_logit(relevance) - _logit(otherwise)).T


def _signal_effects(snapshot: Snapshot, diner: Diner, rows: Rows) -> list[dict[str, float]]:
    """For each restaurant, by the signal's name."""
    model = snapshot.model
    relevance = _logit(model.relevance_without_each_signal(diner.history, diner.row, rows))
    effects = (relevance[0] - relevance[1:]).T.tolist()
    return [dict(zip(model.panel.signals, own, strict=True)) for own in effects]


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
            if len(found) < MOST_REASONS and name in sentences and (text := sentences[name](writer, row)):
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
    reviewed = writer.snapshot.restaurant(writer.diner.history.place.item(entry))
    return reviewed.restaurant_id, as_given(writer.diner.ratings.item(entry))


def _logit(probability: Floats) -> NDArray[np.float64]:
    inside = probability.astype(float).clip(1e-30, 1 - 1e-7)
    return np.asarray(np.log(inside / (1 - inside)))
