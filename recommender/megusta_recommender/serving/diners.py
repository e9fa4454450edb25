"""Who is asking: the history of a user, a version's with the store's over it, or of a newcomer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import RatingScale
from megusta_recommender.errors import InvalidRequest
from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.histories import Histories
from megusta_recommender.requests import Event, Visit
from megusta_recommender.serving.following import FollowedStore
from megusta_recommender.serving.snapshot import Snapshot
from megusta_recommender.store.records import Opinion, UserChanges, today


@dataclass(frozen=True)
class Diner:
    row: int  # among the version's users, or -1
    history: Histories  # of this one person
    ratings: Floats  # the history's, as given

    @classmethod
    def user(cls, snapshot: Snapshot, user_id: str | None, changes: UserChanges) -> Self:
        version = snapshot.version
        row = -1 if user_id is None or "" in changes.voided else version.user_ids.row(user_id)
        reviews = version.reviews
        span = slice(reviews.offsets.item(row), reviews.offsets.item(row + 1)) if row >= 0 else slice(0)
        place, ratings, day = reviews.place[span], reviews.rating[span], reviews.day[span]
        if not changes.reviews and not changes.voided:
            return cls(row, Histories.one(place, version.scale.grade(ratings), day), ratings)

        opinions = dict(zip(place.tolist(), map(Opinion, ratings.tolist(), day.tolist()), strict=True))
        for restaurant_id in changes.voided:
            if opinions.pop(snapshot.row(restaurant_id), None):
                row = -1  # their own embedding has learned from the review that they took back
        for review in sorted(changes.reviews, key=lambda review: review.arrived):
            if (reviewed := snapshot.row(review.restaurant_id)) >= 0:
                old = opinions.pop(reviewed, None)
                opinions[reviewed] = review.over(old, version.scale, version.manifest.dated)
        return cls._of(row, opinions, version.scale)

    @classmethod
    def newcomer(cls, snapshot: Snapshot, visits: Sequence[Visit]) -> Self:
        version = snapshot.version
        check_ratings(visits, version.scale, "history")
        day = math.floor(today()) if version.manifest.dated else math.nan
        opinions: dict[int, Opinion] = {}
        for visit in visits:
            reviewed = snapshot.row(visit.restaurant_id)
            if reviewed >= 0 and (visit.rating is not None or reviewed not in opinions):
                opinions[reviewed] = Opinion(math.nan if visit.rating is None else visit.rating, day)
        return cls._of(-1, opinions, version.scale)

    @classmethod
    def _of(cls, row: int, opinions: dict[int, Opinion], scale: RatingScale) -> Self:
        rating, day = np.array(list(opinions.values()), float).reshape(-1, 2).T
        order = np.where(np.isnan(day), -np.inf, day).argsort(kind="stable")
        place, ratings = np.array(list(opinions), np.int32)[order], rating[order].astype(np.float32)
        return cls(row, Histories.one(place, scale.grade(ratings), day[order]), ratings)

    @property
    def is_known(self) -> bool:
        return len(self.ratings) > 0


def live_changes(store: FollowedStore, snapshot: Snapshot, user_id: str, since: int) -> UserChanges:
    key = store.user_key(user_id)
    changes = store.user(key, since)
    return changes.without(snapshot.voided[key]) if key in snapshot.voided else changes


def together(diners: Sequence[Diner]) -> tuple[Histories, NDArray[np.int32]]:
    """Their histories and user rows, as the model takes them."""
    rows = np.array([diner.row for diner in diners], np.int32)
    if len(diners) == 1:
        return diners[0].history, rows
    histories = [diner.history for diner in diners]
    return Histories(
        np.array([0, *accumulate(len(history.place) for history in histories)]),
        np.concatenate([history.place for history in histories]),
        np.concatenate([history.grade for history in histories]),
        np.concatenate([history.day for history in histories]),
    ), rows


def check_ratings(reviews: Sequence[Visit | Event], scale: RatingScale, field: str) -> None:
    for number, review in enumerate(reviews):
        if review.rating is not None and not scale.low <= review.rating <= scale.high:
            raise InvalidRequest(
                f"Expected a rating from {scale.low:g} to {scale.high:g} - at `$.{field}[{number}].rating`"
            )


def as_given(rating: float) -> float | None:
    """Without the digits that single precision has added."""
    return None if math.isnan(rating) else float(f"{rating:.7g}")
