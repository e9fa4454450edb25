"""The versions that a process has loaded, kept in step with HOME's pointer and with the store."""

import threading

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_recommender.errors import DamagedVersion, NotFound, StoreUnavailable
from megusta_recommender.home import Home
from megusta_recommender.serving.snapshot import Snapshot
from megusta_recommender.serving.uploads import embedded
from megusta_recommender.store.records import CatalogueChanges
from megusta_recommender.store.store import Store

MOST_NAMED = 4  # versions kept loaded, beside the current one, for requests that name them


class Follower:
    """One version, replaying the catalogue's changes."""

    def __init__(self, home: Home, store: Store, name: str) -> None:
        version = home.version(name)
        store.number_after(version.change)
        self.name, self._files, self._store = name, home.photos, store
        self._replaying = threading.Lock()
        self._snapshot = Snapshot.of(version)
        # Training passed over the uploads for places unknown to it, or over all if it used no photos.
        passed_over = [
            photo
            for photo in store.photos_until(version.change)
            if not len(version.gallery) or version.place_ids.row(photo.restaurant_id) < 0
        ]
        self._replay(CatalogueChanges(version.change, set(), [], passed_over))
        self._replay(store.catalogue(version.change))

    def snapshot(self) -> Snapshot:
        """With every change that was acknowledged before this call."""
        latest = self._store.catalogue_change()
        if latest > self._snapshot.change:
            with self._replaying:
                if latest > self._snapshot.change:
                    self._replay(self._store.catalogue(self._snapshot.change))
        return self._snapshot

    def _replay(self, changes: CatalogueChanges) -> None:
        old = self._snapshot
        self._snapshot = old.after(changes, embedded(changes.photos, old.version, self._files))


class Shelf:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._pointer = home.pointer_bytes()
        name = home.require_current_name()
        self.store = Store(home.database)
        self._loading = threading.Lock()
        self._named: dict[str, Follower] = {}
        try:
            self._current = Follower(home, self.store, name)
        except (DamagedVersion, NotFound) as error:
            # Running workers have kept the version before it. One that starts now does the same.
            if not (earlier := home.promoted()[-2:-1]):
                raise
            log.error("%s Serving %s instead.", error, earlier[0])
            self._current = Follower(home, self.store, earlier[0])

    def snapshot(self, name: str | None) -> Snapshot:
        """Of the version named, or of the current one."""
        pointer = self.home.pointer_bytes()
        # One thread loads, while the others answer from the old version.
        if pointer != self._pointer and self._loading.acquire(blocking=False):
            try:
                self._swap()
                self._pointer = pointer
            finally:
                self._loading.release()
        current = self._current
        if name is None or name == current.name:
            return current.snapshot()
        return (self._named.get(name) or self._load_named(name)).snapshot()

    def _swap(self) -> None:
        try:
            name = self.home.require_current_name()
            if name != self._current.name:
                self._current = self._named.get(name) or Follower(self.home, self.store, name)
                log.info("Now serving version %s.", name)
        except StoreUnavailable:
            raise
        except Exception as error:  # whatever is wrong with the new version, the old one can go on
            unforeseen = not isinstance(error, MegustaError)
            log.error("%s Still serving %s.", error, self._current.name, exc_info=unforeseen)
        else:
            self._named = {}  # lets them be pruned; one that is still asked for is loaded again

    def _load_named(self, name: str) -> Follower:
        with self._loading:
            follower = self._named.get(name) or Follower(self.home, self.store, name)
            self._named = dict([*self._named.items(), (name, follower)][-MOST_NAMED:])
            return follower
