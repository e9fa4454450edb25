"""Finding users: in a version, with whatever the live store holds on them since."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from megusta_recommender.data.ids import normalised_id
from megusta_recommender.serving.diners import Diner, live_changes
from megusta_recommender.serving.following import FollowedStore
from megusta_recommender.serving.snapshot import Snapshot
from megusta_recommender.store.records import UserChanges

USERS_AT_ONCE = 256
_UNCHANGED = UserChanges([], set())


class Directory(NamedTuple):
    """A user's changes are looked up, not replayed: a worker's memory and start do not grow with them."""

    store: "FollowedStore | None"

    def diner(self, snapshot: Snapshot, user_id: str | None) -> Diner:
        if user_id is None or self.store is None:
            return Diner.user(snapshot, user_id, _UNCHANGED)
        return Diner.user(
            snapshot, user_id, live_changes(self.store, snapshot, user_id, snapshot.version.change)
        )

    def diners(self, snapshot: Snapshot, user_ids: Iterator[str]) -> Iterator[tuple[str, Diner]]:
        """Few users have changes, and one query finds those of a whole batch."""
        while batch := list(map(normalised_id, islice(user_ids, USERS_AT_ONCE))):
            changed = self._changed_among(snapshot, batch)
            for id_ in batch:
                yield (
                    id_,
                    self.diner(snapshot, id_) if id_ in changed else Diner.user(snapshot, id_, _UNCHANGED),
                )

    def _changed_among(self, snapshot: Snapshot, user_ids: list[str]) -> set[str]:
        if self.store is None:
            return set()
        keys = list(map(self.store.user_key, user_ids))
        changed = self.store.changed_among(keys, snapshot.version.change).union(snapshot.voided)
        return {user_id for user_id, key in zip(user_ids, keys, strict=True) if key in changed}

    def everyone(self, snapshot: Snapshot) -> Iterator[tuple[str, Diner]]:
        """With a review."""

        def user_ids() -> Iterator[str]:
            trained = snapshot.version.user_ids
            yield from trained
            if self.store is not None:
                yield from (user_id for user_id in self.store.user_ids() if trained.row(user_id) < 0)

        return (each for each in self.diners(snapshot, user_ids()) if each[1].is_known)
