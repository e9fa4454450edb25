"""Looks users up in a version and in the live store."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import CompoundSelect

from megusta_common.errors import InvalidRequest
from megusta_recommender.core.query import UserProfile
from megusta_recommender.data.dataset import RatingScale
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live import profiles
from megusta_recommender.live.profile_cache import LiveProfile
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.sync import LiveStore
from megusta_recommender.schemas.requests import Visit
from megusta_recommender.store.queries import DELETION, RESTAURANT_ID, USER, preferences_among

USERS_AT_ONCE = 256


def newcomer_profile(snapshot: Snapshot, visits: Sequence[Visit]) -> UserProfile:
    """Checks a request's `history`, and builds a profile from it."""
    check_ratings(visits, snapshot.version.scale, "history")
    return profiles.of_history(snapshot, visits)


def live_changes(
    store: LiveStore, snapshot: Snapshot, query: CompoundSelect[Any], key: str, since: int
) -> tuple[list[Any], set[str]]:
    """Returns a user's rows after `since`, and the restaurants that they deleted, with "" for an erasure.

    Both allow for the deletions that a stale store has missed.
    """
    rows, missed = store.fetch(query, key=key, since=since), snapshot.missed_deletions.get(key, set())
    deleted = missed.union(row[RESTAURANT_ID] for row in rows if row[0] == DELETION)
    kept = [row for row in rows if row[0] != DELETION and row[RESTAURANT_ID] not in missed]
    return [] if "" in missed else kept, deleted


def check_ratings(reviews: Sequence[Visit], scale: RatingScale, field: str) -> None:
    """Refuses the first rating that is off the scale, and names it as an item of `field`."""
    for number, review in enumerate(reviews):
        if review.rating is not None and not scale.low <= review.rating <= scale.high:
            raise InvalidRequest(
                f"Expected a rating from {scale.low:g} to {scale.high:g} - at `$.{field}[{number}].rating`"
            )


class UserLookup(NamedTuple):
    """Finds users' profiles. It looks up their changes, so a worker holds only those of recent askers."""

    store: "LiveStore | None"

    def profile(self, snapshot: Snapshot, user_id: str | None, key: str | None = None) -> UserProfile:
        """Returns a user's profile, or a stranger's. `key` is theirs, if it has been worked out."""
        version, store = snapshot.version, self.store
        profile = profiles.trained_profile(version, -1 if user_id is None else version.user_ids.row(user_id))
        if user_id is None or store is None or not (snapshot.has_changes or snapshot.has_preferences):
            return profile
        key = key or store.user_key(user_id)
        if snapshot.has_changes and (live := _live_profile(store, snapshot, key, profile)):
            has_log = version.events or live.event_numbers.max(initial=-1) >= 0
            profile = live.profile if has_log else replace(live.profile, events=None)
        if snapshot.has_preferences and (stated := store.preferences_of(key)):
            is_erased = "" in snapshot.missed_deletions.get(key, ())
            return profile if is_erased else replace(profile, preferences=stated)
        return profile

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
        if snapshot.has_preferences:
            with self.store.reading() as connection:
                changed.update(preferences_among(connection, keys))
        return {user_id for user_id, key in zip(user_ids, keys, strict=True) if key in changed}

    def all_profiles(self, snapshot: Snapshot) -> Iterator[tuple[str, UserProfile]]:
        """Yields the id and the profile of every user who has an event or preferences."""

        def user_ids() -> Iterator[str]:
            trained = snapshot.version.user_ids
            yield from trained
            if self.store is not None:
                yield from (user_id for user_id in self.store.user_ids() if trained.row(user_id) < 0)

        return (each for each in self.profiles(snapshot, user_ids()) if each[1].is_known)


def _live_profile(store: LiveStore, snapshot: Snapshot, key: str, trained: UserProfile) -> LiveProfile | None:
    """Brings a user's cached profile up to date or builds one, or returns None if they have no changes."""
    version, cached = snapshot.version, snapshot.profiles.get(key)
    if cached and cached.change >= snapshot.last_change:
        return cached
    rows, deleted = live_changes(store, snapshot, USER, key, cached.change if cached else version.change)
    if cached and deleted:
        cached, (rows, deleted) = None, live_changes(store, snapshot, USER, key, version.change)
    if not (cached or rows or deleted):
        return None
    if "" in deleted:
        trained = profiles.trained_profile(version, -1)
    live = cached or profiles.without_deleted(snapshot, trained, deleted)
    if rows:
        live = profiles.with_events(snapshot, trained, live, rows)
    snapshot.profiles.put(key, live := live._replace(change=snapshot.last_change))
    return live
