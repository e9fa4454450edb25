"""The versions that a process has loaded, kept in step with HOME's pointer and with the store."""

import threading

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_recommender.errors import Conflict, DamagedVersion, NotFound, StoreUnavailable
from megusta_recommender.home import Home
from megusta_recommender.serving.following import Follower, followed_store
from megusta_recommender.serving.snapshot import Snapshot
from megusta_recommender.store.store import REPLACED
from megusta_recommender.version import Version

MOST_NAMED = 4  # versions kept loaded, beside the current one, for requests that name them


class Shelf:
    def __init__(self, home: Home) -> None:
        self.home = home
        home.require_current_name()  # before a store is made in an empty HOME
        self.store = followed_store(home)
        self._released = False
        self._loading = threading.Lock()
        self._named: dict[str, Follower] = {}
        try:
            self._pointer = home.pointer_bytes()
            self._current = self._first(home.require_current_name())
        except BaseException:
            self.store.close()
            raise

    def is_replaced(self) -> bool:
        """Whether HOME has lost the store that this one has open. Nothing may then be answered from it."""
        return self._released or self.store.is_replaced()

    def reopened(self) -> "Shelf":
        """Returns one of HOME as it now is, or raises StoreUnavailable."""
        self.home.stores.require_settled(self.home.pointer)
        if not self._released:
            self.store.release()
            self._released = True
        try:
            shelf = Shelf(self.home)
        except (Conflict, NotFound) as error:
            raise StoreUnavailable(f"{REPLACED} {error}") from error
        log.warning("%s The new one is now in use.", REPLACED)
        return shelf

    def snapshot(self, name: str | None) -> Snapshot:
        """Of the version named, or of the current one."""
        pointer = self.home.pointer_bytes()
        # One thread loads, while the others answer from the old version.
        if pointer != self._pointer and self._loading.acquire(blocking=False):
            try:
                self._swap()
                self._pointer = pointer
            except StoreUnavailable:  # it is tried again, and the old version goes on meanwhile
                pass
            finally:
                self._loading.release()
        current = self._current
        if name is None or name == current.name:
            return current.snapshot()
        return (self._named.get(name) or self._load_named(name)).snapshot()

    def loaded_versions(self) -> list[Version]:
        return [follower.version for follower in (self._current, *self._named.values())]

    def writable(self) -> Snapshot:
        """To check a write against. A stale one could tell a deletion that there is nothing to delete."""
        while (snapshot := self.snapshot(None)).stale:
            with self.store.writing():  # it fails with the cause, unless the store is back this instant
                pass
        return snapshot

    def _first(self, name: str) -> Follower:
        try:
            return Follower(self.home, self.store, name)
        except (DamagedVersion, NotFound) as error:
            # Running workers have kept the version before it. One that starts now does the same.
            if not (earlier := self.home.promoted()[-2:-1]):
                raise
            log.error("%s Serving %s instead.", error, earlier[0])
            return Follower(self.home, self.store, earlier[0])

    def _swap(self) -> None:
        try:
            name = self.home.require_current_name()
            if name != self._current.name or self._current.version.is_rewritten():
                loaded = self._named.get(name)
                if not loaded or loaded.version.is_rewritten():
                    loaded = Follower(self.home, self.store, name)
                self._current = loaded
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
