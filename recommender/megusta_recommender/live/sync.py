"""Keeps one version in step with the live store."""

import threading
from copy import copy
from typing import TYPE_CHECKING, TypeAlias

from megusta_recommender.live.recent_visitors import WINDOW, VisitorCounter
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.uploads import embed_uploads
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version
from megusta_recommender.store import queries
from megusta_recommender.store.controls import Controls
from megusta_recommender.store.records import CatalogueChanges, StoreStatus
from megusta_recommender.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from megusta_recommender.store.replica import Replica

LiveStore: TypeAlias = "SqliteStore | Replica"


def open_live_store(home: Home) -> LiveStore:
    """Opens HOME's store for serving, with a mirror in front if it is in PostgreSQL."""
    store = home.open_store()
    if isinstance(store, SqliteStore):
        return store
    from megusta_recommender.store.replica import Replica

    return Replica(store, lambda: min((version.change for version in home.readable_versions()), default=0))


class LiveSync:
    """Holds one version's latest snapshot, and replays new changes onto it."""

    def __init__(self, home: Home, store: LiveStore, name: str) -> None:
        with home.folders.read_lock():
            change = Version(home.folder(name)).change
        store.recover(change)  # first, as in an outage each request comes this far
        version = home.version(name)
        self.name, self.version, self._files, self._store = name, version, home.photos, store
        self._replaying = threading.Lock()
        self._snapshot, self._counter = Snapshot.from_version(version), VisitorCounter(version)
        self._stale: tuple[object, Snapshot] | None = None
        with store.reading() as connection:
            # Training left out the uploads for restaurants unknown to it, or all if it used no photos.
            untrained = [
                photo
                for photo in queries.photos_up_to(connection, version.change)
                if not len(version.photo_table) or version.restaurant_ids.row(photo.restaurant_id) < 0
            ]
            since = queries.catalogue(connection, version.change)
            controls = self._snapshot.controls.caught_up(connection)
        self._replay(CatalogueChanges(version.change, set(), [], untrained), controls)
        self._replay(since, controls)
        self._take_in(store.catch_up())

    @property
    def change(self) -> int:
        """The last change to the catalogue that it has taken in, or a later one."""
        return max(self._snapshot.change, self._snapshot.last_change)

    def snapshot(self, as_of: Snapshot | None = None) -> Snapshot:
        """Returns one with every change acknowledged so far, or if it is stale with every deletion.

        `as_of` is another version's, just taken. One that is no older will then do.
        """
        if as_of and not as_of.stale and self._snapshot.last_change >= as_of.last_change:
            return self._snapshot
        status = self._store.catch_up()
        if status.change > self._snapshot.last_change:
            with self._replaying:
                self._take_in(status)
        if status.stale:
            return self._with_later_deletions()
        self._stale = None
        return self._snapshot

    def _take_in(self, status: StoreStatus) -> None:
        if status.catalogue_change > self._snapshot.change:
            with self._store.reading() as connection:
                changes = queries.catalogue(connection, self._snapshot.change)
                controls = self._snapshot.controls.caught_up(connection)
            self._replay(changes, controls)
        counter = self._counter
        if status.change > counter.change:
            after = max(status.last_event, counter.last_event) - WINDOW
            rows = self._store.fetch(queries.RECENT, since=counter.change, after=after)
            counter.take_in(rows, status.change, status.last_event, self._snapshot.row)
        if not (has_feedback := self._snapshot.has_feedback):
            has_feedback = bool(self._store.fetch(queries.ANY_FEEDBACK, since=self.version.change))
        self._snapshot = self._snapshot.with_feedback(
            counter.change,
            counter.visitors,
            has_feedback=has_feedback,
            has_preferences=status.preference_change > 0,
        )

    def _replay(self, changes: CatalogueChanges, controls: Controls) -> None:
        old = self._snapshot
        self._snapshot = old.with_changes(
            changes, embed_uploads(changes.photos, old.version, self._files), controls
        )

    def _with_later_deletions(self) -> Snapshot:
        """Adds the deletions in HOME's log, which other replicas may have made around an outage."""
        deletions, last = self._store.deletions, self._snapshot
        state, cached = (last.change, last.last_change, deletions.stamp()), self._stale
        if not cached or cached[0] != state:
            tombstones = {deletion.tombstone for deletion in deletions.after(last.change)}
            with self._replaying:
                counter = copy(self._counter)
            counter.forget((tombstone[:2] for tombstone in tombstones), last.row)
            stale = last.as_stale(tombstones).with_feedback(last.last_change, counter.visitors)
            cached = self._stale = state, stale
        return cached[1]
