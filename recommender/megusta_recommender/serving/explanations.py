"""Reasons that are true of the model: each is the change in its output when one input is taken away."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats, Rows
from megusta_recommender.model.histories import Histories
from megusta_recommender.replies import Reason
from megusta_recommender.serving.diners import Diner, as_given, together
from megusta_recommender.serving.snapshot import Snapshot

REASONS_OF_A_KIND = 3
SMALLEST_EFFECT = 1e-3
# Trying a review costs a prediction for every item, from a copy of the history. Past this, only the latest.
MOST_WORK = 100_000


def explained(snapshot: Snapshot, diners: Sequence[Diner], rows: Rows) -> list[list[Reason]]:
    """For each place, the strongest first. A group gets the reasons of the member who likes it least."""
    relevance = snapshot.model.predict(*together(diners), np.tile(rows, (len(diners), 1))).relevance
    unhappiest = relevance.argmin(axis=0)
    reasons: dict[int, list[Reason]] = {}
    for member in set(unhappiest.tolist()):
        diner, theirs = diners[member], unhappiest == member
        subject = "You" if len(diners) == 1 else "One of you"
        reviews = _reviews(snapshot, diner, rows[theirs], relevance[member, theirs], subject)
        for row, *kinds in zip(
            rows[theirs].tolist(), reviews, _signals(snapshot, diner, rows[theirs]), strict=True
        ):
            reasons[row] = sorted(kinds[0] + kinds[1], key=lambda reason: -reason.effect)
    return [reasons[row] for row in rows.tolist()]


def _reviews(
    snapshot: Snapshot, diner: Diner, rows: Rows, relevance: Floats, subject: str
) -> list[list[Reason]]:
    """The reviews without which each place would rank lowest."""
    history = diner.history
    length = len(history.place)
    citable = [entry for entry, place in enumerate(history.place.tolist()) if place not in snapshot.deleted]
    tried = np.array(citable[-max(1, MOST_WORK // (length + len(rows))) :], int)
    kept = np.nonzero(np.arange(length) != tried[:, None])[1]
    offsets = np.arange(len(tried) + 1) * (length - 1)
    without = Histories(offsets, history.place[kept], history.grade[kept], history.day[kept])
    users = np.full(len(tried), diner.row, np.int32)
    otherwise = snapshot.model.predict(without, users, np.tile(rows, (len(tried), 1))).relevance
    effects = _logit(relevance) - _logit(otherwise)

    def reason(entry: int, effect: float) -> Reason:
        place, rating = snapshot.restaurant(history.place.item(entry)), as_given(diner.ratings.item(entry))
        name, top = place.name or place.restaurant_id, snapshot.version.scale.high
        deed = f"went to {name}" if rating is None else f"gave {name} {rating:g} of {top:g}"
        return Reason("review", f"{subject} {deed}", effect, place.restaurant_id, rating)

    return [[reason(tried.item(i), column.item(i)) for i in _strongest(column)] for column in effects.T]


def _signals(snapshot: Snapshot, diner: Diner, rows: Rows) -> list[list[Reason]]:
    """The signals that move each place most, for it or against."""
    by_name = snapshot.model.signal_effects(diner.history, diner.row, rows)
    names, effects = list(by_name), np.array(list(by_name.values())).reshape(-1, len(rows))
    return [
        [Reason("signal", names[i], column.item(i)) for i in _strongest(abs(column))] for column in effects.T
    ]


def _strongest(effects: NDArray[np.floating]) -> list[int]:
    order = (-effects).argsort(kind="stable")[:REASONS_OF_A_KIND]
    return [i for i in order.tolist() if effects[i] >= SMALLEST_EFFECT]


def _logit(probability: Floats) -> NDArray[np.float64]:
    inside = probability.astype(float).clip(1e-30, 1 - 1e-7)
    return np.asarray(np.log(inside / (1 - inside)))
