"""Builds users' profiles from a version's histories and the live store, or from a request's `history`."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import NamedTuple

import numpy as np

from megusta_common.errors import InvalidRequest
from megusta_recommender.core.query import Histories, UserProfile, as_given
from megusta_recommender.data.dataset import SECONDS_A_DAY, RatingScale, today
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.data.precedence import DatedRating, LiveReview, reviews_that_count
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.sync import LiveStore
from megusta_recommender.schemas.changes import Event
from megusta_recommender.schemas.replies import Review
from megusta_recommender.schemas.requests import Visit
from megusta_recommender.store.records import UserChanges

USERS_AT_ONCE = 256
_UNCHANGED = UserChanges([], set())
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _stored_profile(snapshot: Snapshot, user_id: str | None, changes: UserChanges) -> UserProfile:
    """Lays a user's live changes over the history that the version has of them."""
    version = snapshot.version
    row = -1 if user_id is None or "" in changes.deleted else version.user_ids.row(user_id)
    reviews = version.reviews
    span = slice(reviews.offsets.item(row), reviews.offsets.item(row + 1)) if row >= 0 else slice(0)
    restaurant, ratings, day = reviews.restaurant[span], reviews.rating[span], reviews.day[span]
    if not changes.reviews and not changes.deleted:
        return UserProfile(row, Histories.single(restaurant, version.scale.centred(ratings), day), ratings)

    by_row = dict(zip(restaurant.tolist(), map(DatedRating, ratings.tolist(), day.tolist()), strict=True))
    for restaurant_id in changes.deleted:
        if by_row.pop(snapshot.row(restaurant_id), None):
            row = -1  # their own embedding has learned from the review that they took back
    for review in sorted(changes.reviews, key=lambda review: review.arrived):
        if (restaurant_row := snapshot.row(review.restaurant_id)) >= 0:
            old = by_row.pop(restaurant_row, None)
            by_row[restaurant_row] = review.laid_over(old, version.scale, version.manifest.dated)
    return _profile(row, by_row, version.scale)


def newcomer_profile(snapshot: Snapshot, visits: Sequence[Visit]) -> UserProfile:
    """Builds a profile from a request's `history`, whose events are all taken to be from today."""
    version = snapshot.version
    check_ratings(visits, version.scale, "history")
    day = math.floor(today())
    events = (LiveReview(normalised_id(visit.restaurant_id), visit.rating, day, day, day) for visit in visits)
    by_row = {
        row: review.laid_over(None, version.scale, version.manifest.dated)
        for review in reviews_that_count(events)
        if (row := snapshot.row(review.restaurant_id)) >= 0
    }
    return _profile(-1, by_row, version.scale)


def _profile(row: int, by_row: dict[int, DatedRating], scale: RatingScale) -> UserProfile:
    rating, day = np.array(list(by_row.values()), float).reshape(-1, 2).T
    order = np.where(np.isnan(day), -np.inf, day).argsort(kind="stable")
    restaurant, ratings = np.array(list(by_row), np.int32)[order], rating[order].astype(np.float32)
    return UserProfile(row, Histories.single(restaurant, scale.centred(ratings), day[order]), ratings)


def live_changes(store: LiveStore, snapshot: Snapshot, user_id: str, since: int) -> UserChanges:
    """Looks up a user's changes after `since`, with any deletions that a stale store has missed."""
    key = store.user_key(user_id)
    changes = store.user(key, since)
    return changes.without(missed) if (missed := snapshot.missed_deletions.get(key)) else changes


def check_ratings(reviews: Sequence[Visit | Event], scale: RatingScale, field: str) -> None:
    """Refuses the first rating that is off the scale, and names it as an item of `field`."""
    for number, review in enumerate(reviews):
        if review.rating is not None and not scale.low <= review.rating <= scale.high:
            raise InvalidRequest(
                f"Expected a rating from {scale.low:g} to {scale.high:g} - at `$.{field}[{number}].rating`"
            )


class UserLookup(NamedTuple):
    """Finds users' profiles. It looks up their changes, so a worker's memory does not grow with feedback."""

    store: "LiveStore | None"

    def profile(self, snapshot: Snapshot, user_id: str | None) -> UserProfile:
        changes = _UNCHANGED
        if user_id is not None and self.store is not None:
            changes = live_changes(self.store, snapshot, user_id, snapshot.version.change)
        return _stored_profile(snapshot, user_id, changes)

    def profiles(self, snapshot: Snapshot, user_ids: Iterator[str]) -> Iterator[tuple[str, UserProfile]]:
        """Yields each id with its profile. One query finds the few in a batch who have changes."""
        while batch := list(map(normalised_id, islice(user_ids, USERS_AT_ONCE))):
            changed = self._changed_among(snapshot, batch)
            for id_ in batch:
                yield id_, (self if id_ in changed else UserLookup(None)).profile(snapshot, id_)

    def _changed_among(self, snapshot: Snapshot, user_ids: list[str]) -> set[str]:
        if self.store is None:
            return set()
        keys = list(map(self.store.user_key, user_ids))
        changed = self.store.changed_among(keys, snapshot.version.change).union(snapshot.missed_deletions)
        return {user_id for user_id, key in zip(user_ids, keys, strict=True) if key in changed}

    def all_profiles(self, snapshot: Snapshot) -> Iterator[tuple[str, UserProfile]]:
        """Yields the id and the profile of every user who has a review."""

        def user_ids() -> Iterator[str]:
            trained = snapshot.version.user_ids
            yield from trained
            if self.store is not None:
                yield from (user_id for user_id in self.store.user_ids() if trained.row(user_id) < 0)

        return (each for each in self.profiles(snapshot, user_ids()) if each[1].is_known)


def reviews_on_record(snapshot: Snapshot, profile: UserProfile, stored: list[LiveReview]) -> list[Review]:
    """Lists a user's reviews, oldest first, with the dates and restaurants that the model does not see."""
    history, scale = profile.history, snapshot.version.scale
    restaurant_ids = (snapshot.restaurant(row).restaurant_id for row in history.restaurant.tolist())
    ratings = map(DatedRating, profile.ratings.tolist(), history.day.tolist())
    by_id = dict(zip(restaurant_ids, ratings, strict=True))
    for review in stored:
        by_id[review.restaurant_id] = review.laid_over(by_id.get(review.restaurant_id), scale, dated=True)
    reviews = []
    for restaurant_id, (rating, day) in by_id.items():
        row = snapshot.listed_row(restaurant_id)
        date = None if math.isnan(day) else _EPOCH + timedelta(seconds=round(day * SECONDS_A_DAY))
        reviews.append(
            Review(restaurant_id, snapshot.restaurant(row).name if row >= 0 else None, as_given(rating), date)
        )
    return sorted(reviews, key=lambda review: (review.date is not None, review.date))
