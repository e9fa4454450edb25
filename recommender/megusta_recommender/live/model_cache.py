"""Keeps a process's loaded versions in step with HOME's pointer and with the store."""

import threading
import time

from megusta_common.errors import Conflict, DamagedVersion, MegustaError, NotFound, StoreUnavailable
from megusta_common.progress import log
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.sync import LiveSync, open_live_store
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version
from megusta_recommender.store.store import REPLACED

MAX_NAMED_VERSIONS = 4  # versions kept loaded, beside the current one, for requests that name them
RETRY_SECONDS = 60  # after a tested version has failed to load


class ModelCache:
    """Holds the open store, the current version, and a few others that requests have named."""

    def __init__(self, home: Home) -> None:
        self.home = home
        home.require_current_name()  # before a store is made in an empty HOME
        self.store = open_live_store(home)
        self._released = False
        self._loading = threading.Lock()
        self._named: dict[str, LiveSync] = {}
        self._failed_test: tuple[int, float] = 0, 0.0  # its number, and when to try its version again
        try:
            self._pointer = home.pointer_bytes()
            self._current = self._load_first(home.require_current_name())
        except BaseException:
            self.store.close()
            raise

    def is_replaced(self) -> bool:
        """Tells whether HOME has lost the store that is open here. Nothing may then be answered from it."""
        return self._released or self.store.is_replaced()

    def reopened(self) -> "ModelCache":
        """Returns a new cache of HOME as it now is, or raises StoreUnavailable."""
        self.home.stores.require_settled(self.home.pointer)
        if not self._released:
            self.store.release()
            self._released = True
        try:
            model_cache = ModelCache(self.home)
        except (Conflict, NotFound) as error:
            raise StoreUnavailable(f"{REPLACED} {error}") from error
        log.warning("%s The new one is now in use.", REPLACED)
        return model_cache

    def snapshot(self, name: str | None) -> Snapshot:
        """Returns the latest snapshot of the version that is named, or of the current one."""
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
            snapshot = current.snapshot()
            for sync in self._named.values():
                if (
                    sync.change < snapshot.change
                ):  # so that none keeps what was deleted until it is next named
                    sync.snapshot()
            return snapshot
        return (self._named.get(name) or self._load_named(name)).snapshot()

    def under_test(self, current: Snapshot) -> Snapshot | None:
        """Returns a snapshot of the version in the running A/B test, or None if it has none that loads."""
        test, (failed, retry_at) = current.controls.running_test, self._failed_test
        if not test or (test.number == failed and time.monotonic() < retry_at):
            return None
        if test.version == current.version.name:
            return current
        try:
            sync = self._named.get(test.version) or self._load_named(test.version)
        except MegustaError as error:
            log.error("%s The A/B test's users get %s, and are not counted.", error, current.version.name)
            self._failed_test = test.number, time.monotonic() + RETRY_SECONDS
            return None
        return sync.snapshot(current)

    def reload(self) -> None:
        """Loads the current version again, and lets go of the others. Answers go on meanwhile."""
        with self._loading:
            self._current, self._named = LiveSync(self.home, self.store, self._current.name), {}

    def loaded_versions(self) -> list[Version]:
        return [sync.version for sync in (self._current, *self._named.values())]

    def writable(self) -> Snapshot:
        """Returns a snapshot to check a write against. A stale one could miss what a deletion names."""
        while (snapshot := self.snapshot(None)).stale:
            with self.store.writing():  # it fails with the cause, unless the store is back this instant
                pass
        return snapshot

    def _load_first(self, name: str) -> LiveSync:
        try:
            return LiveSync(self.home, self.store, name)
        except (DamagedVersion, NotFound) as error:
            # Running workers have kept the version before it. One that starts now does the same.
            if not (earlier := self.home.promoted()[-2:-1]):
                raise
            log.error("%s Serving %s instead.", error, earlier[0])
            return LiveSync(self.home, self.store, earlier[0])

    def _swap(self) -> None:
        try:
            name = self.home.require_current_name()
            if name != self._current.name or self._current.version.is_rewritten():
                loaded = self._named.get(name)
                if not loaded or loaded.version.is_rewritten():
                    loaded = LiveSync(self.home, self.store, name)
                self._current = loaded
                log.info("Now serving version %s.", name)
        except StoreUnavailable:
            raise
        except Exception as error:  # whatever is wrong with the new version, the old one can go on
            unforeseen = not isinstance(error, MegustaError)
            log.error("%s Still serving %s.", error, self._current.name, exc_info=unforeseen)
        else:
            self._named = {}  # lets them be pruned; one that is still asked for is loaded again

    def _load_named(self, name: str) -> LiveSync:
        with self._loading:
            sync = self._named.get(name) or LiveSync(self.home, self.store, name)
            self._named = dict([*self._named.items(), (name, sync)][-MAX_NAMED_VERSIONS:])
            return sync
