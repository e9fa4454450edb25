"""Keeps one version in step with the live store's changes to the catalogue."""

import threading
from typing import TYPE_CHECKING, TypeAlias

from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.uploads import embed_uploads
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version
from megusta_recommender.store import queries
from megusta_recommender.store.records import CatalogueChanges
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
        self._snapshot = Snapshot.from_version(version)
        self._stale: tuple[object, Snapshot] | None = None
        with store.reading() as connection:
            # Training left out the uploads for restaurants unknown to it, or all if it used no photos.
            untrained = [
                photo
                for photo in queries.photos_up_to(connection, version.change)
                if not len(version.photo_table) or version.restaurant_ids.row(photo.restaurant_id) < 0
            ]
            since = queries.catalogue(connection, version.change)
        self._replay(CatalogueChanges(version.change, set(), [], untrained))
        self._replay(since)

    def snapshot(self) -> Snapshot:
        """Returns one with every change acknowledged so far, or if it is stale with every deletion."""
        latest, stale = self._store.catch_up()
        if latest > self._snapshot.change:
            with self._replaying:
                if latest > self._snapshot.change:
                    with self._store.reading() as connection:
                        changes = queries.catalogue(connection, self._snapshot.change)
                    self._replay(changes)
        if stale:
            return self._with_later_deletions(self._snapshot)
        self._stale = None
        return self._snapshot

    def _replay(self, changes: CatalogueChanges) -> None:
        old = self._snapshot
        self._snapshot = old.with_changes(changes, embed_uploads(changes.photos, old.version, self._files))

    def _with_later_deletions(self, last: Snapshot) -> Snapshot:
        """Adds the deletions in HOME's log, which other replicas may have made around an outage."""
        deletions = self._store.deletions
        state, cached = (last.change, deletions.stamp()), self._stale
        if not cached or cached[0] != state:
            tombstones = {deletion.tombstone for deletion in deletions.after(last.change)}
            cached = self._stale = state, last.as_stale(tombstones)
        return cached[1]
