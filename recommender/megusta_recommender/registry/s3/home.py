"""The registry of a HOME in a bucket. It reads from its cache, and sends each change to the bucket first."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from megusta_common.errors import (
    Conflict,
    DamagedVersion,
    MegustaError,
    NotFound,
    StoreUnavailable,
)
from megusta_common.progress import log
from megusta_recommender.registry.home import Home, Pointer, Result, Serving, StoreAccess
from megusta_recommender.registry.photo_files import digests_deleted_by, unreferenced_digests
from megusta_recommender.registry.s3.bucket import Bucket
from megusta_recommender.registry.s3.deletions import SharedDeletions
from megusta_recommender.registry.s3.follower import Follower
from megusta_recommender.registry.s3.mirror import Mirror
from megusta_recommender.registry.s3.photos import BucketPhotos
from megusta_recommender.registry.s3.version_files import fingerprint
from megusta_recommender.registry.version import Version
from megusta_recommender.registry.version_folders import CHECKSUMS, number_of
from megusta_recommender.store import queries
from megusta_recommender.store.deletions import Deletion
from megusta_recommender.store.store import Store
from megusta_recommender.store.user_keys import SECRET

if TYPE_CHECKING:
    from megusta_recommender.registry.s3.locks import AdvisoryLock

SPARING_PATIENCE = 5.0  # seconds that starting an A/B test waits for a pruning, and then for the index
PUBLISHING_PATIENCE, RETRY_SECONDS = 600.0, 5.0
SECOND_LOOK = 10.0  # seconds after a deletion, by when any picture that was on its way has arrived


class BucketHome(Home):
    """A HOME that machines share through a bucket and PostgreSQL. Its `path` is this machine's cache."""

    photos: BucketPhotos

    def __init__(self, url: str, cache: Path, database: str | None) -> None:
        super().__init__(cache, database)
        self.location = self.stores.location = url
        self._bucket = Bucket(url)
        self._mirror = Mirror(self._bucket, self)
        self._deletions = SharedDeletions(self._bucket, self._mirror, self.stores)
        self.photos, self.stores.share = BucketPhotos(self.path, self._bucket), self._mirror.share
        self._follower: Follower | None = None
        self._training: AdvisoryLock | None = None
        self._rewriting: AdvisoryLock | None = None
        self._tidied: tuple[StoreAccess | None, int] = None, 0  # with its last deletion that was looked at
        self._tidy_at = 0.0

    def refresh(self, versions: bool = True) -> None:
        self._mirror.pull(versions=versions)
        self._deletions.exchange()

    def follow(self, serving: Callable[[], Serving]) -> None:
        self._follower = Follower(
            [self._mirror.poll, lambda: self._fill_gaps(serving)],
            [self._poll_deletions, lambda: self._tidy(serving().store)],
        )

    def close(self) -> None:
        if follower := self._follower:
            self._follower = None
            follower.close()

    def after_deletion(self) -> None:
        super().after_deletion()
        if follower := self._follower:
            follower.wake()

    def names(self) -> list[str]:
        return sorted(self._mirror.cached().versions, key=number_of)

    def open_verified(self, name: str, on_use: tuple[str, ...] = ()) -> Version:
        """Fetches a version again if its copy in the cache is damaged."""
        try:
            return super().open_verified(name, on_use)
        except DamagedVersion as error:
            if (
                type(error) is not DamagedVersion
                or not (listing := self._versions / name / CHECKSUMS).exists()
            ):
                raise
            log.warning("%s That is the copy in the cache, so it is fetched again.", error)
            listing.unlink(missing_ok=True)
        self._mirror.pull()
        return super().open_verified(name, on_use)

    def add_version(self, folder: Path) -> None:
        """Waits out a short outage, as the version may have taken hours to train."""
        deadline = time.monotonic() + PUBLISHING_PATIENCE
        while True:
            try:
                if self._training:
                    self._training.renew()
                with self._advisory_lock("rewriting") as lock:
                    return self._send(folder, lock, is_new=True)
            except TimeoutError:
                raise Conflict(f"The database was cut off, and another training began in {self}.") from None
            except StoreUnavailable as error:
                if time.monotonic() > deadline:
                    raise
                log.warning("%s Trying again to publish %s.", error, folder.name)
                time.sleep(RETRY_SECONDS)

    def start_at(self, promoted: list[str]) -> None:
        self._deletions.exchange()  # before any replica can serve
        super().start_at(promoted)

    @contextmanager
    def sparing(self, name: str) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(self._advisory_lock("choosing", SPARING_PATIENCE))
            except TimeoutError:
                raise StoreUnavailable("Versions are being pruned. Try again.") from None
            began = time.monotonic()
            while self._mirror.latest[0] < began:  # the follower reads it
                self._bucket.require_reachable()
                if time.monotonic() > began + SPARING_PATIENCE:
                    raise StoreUnavailable(f"Versions are still being fetched from {self}. Try again.")
                time.sleep(0.02)
            if name not in self._mirror.latest[1].versions:
                raise NotFound(f"Version {name} has just been pruned.")
            yield

    @contextmanager
    def rewrite_lock(self, patience: float | None = None) -> Iterator[None]:
        """Waits for no replica, as each has its own copy. At the end, old files leave the bucket."""
        with self._advisory_lock("rewriting") as lock, self._mirror.locked():
            self._rewriting = lock
            self.refresh()
            yield
            lock.require_held()
            if (index := self._mirror.read()[1]).binding:
                self._mirror.files.remove_unlisted(index.versions.values())
            self._deletions.exchange()

    @contextmanager
    def _sole_training(self) -> Iterator[None]:
        # A process that has just ended may hold it for a moment more.
        with self._advisory_lock("training", patience=0.5) as self._training:
            try:
                self.refresh()
                self.refuse_newer()
                if not self.stores.binding():
                    self._require_usable()
                yield
            finally:
                self._training = None

    def _require_usable(self) -> None:
        """Checks a prefix before its first use. One with a HOME's records in it may be restored into."""
        records = SECRET, self.stores.deletions.file.name
        if not (self._bucket.is_empty() or any(map(self._bucket.get, records))):
            raise Conflict(f"{self} holds other objects, which pruning could delete. Name an empty prefix.")
        self._bucket.probe()

    def _choosing_lock(self) -> AbstractContextManager[object]:
        return self._advisory_lock("choosing")

    def _transaction(self, operation: Callable[[], Result]) -> Result:
        return self._mirror.transaction(operation)

    def _point_at(self, promoted: list[str]) -> None:
        self._mirror.commit(pointer=Pointer.of(promoted))

    def _remove_versions(self, names: list[str]) -> list[str]:
        """Removes even those that replicas have loaded, as each has its own copy until it lets go."""
        if names:
            index = self._mirror.cached()
            kept = {name: key for name, key in index.versions.items() if name not in names}
            self._mirror.commit(versions=kept, pointer=_renewed(index.pointer))
        return names

    def _replace_version(self, draft: Path) -> None:
        assert self._rewriting
        self._send(draft, self._rewriting, is_new=False)

    def _note_sweep(self) -> None:
        self._transaction(lambda: self._mirror.commit(swept=datetime.now(UTC)))

    def _remove_erased(self, store: Store) -> None:
        """First finishes the deletions of any replica that was lost before it had told the bucket."""
        self._log_deletions(store, 0)
        with self.folders.read_lock():
            trained = {
                digest
                for version in self.readable_versions()
                for digest in digests_deleted_by(store.tombstones(version.change), [version])
            }
        self._remove_unreferenced(trained | self.photos.uploaded(), store, self.photos.remove)
        super()._remove_erased(store)

    def _send(self, folder: Path, lock: "AdvisoryLock", is_new: bool) -> None:
        """Uploads a version and lists it. The lock keeps its files from being removed in between."""

        def commit() -> None:
            index, key = self._mirror.cached(), fingerprint(folder)
            if is_new and not self.lacks(folder.name) and index.versions.get(folder.name) != key:
                raise Conflict(f"Another training has published {folder.name} in {self} meanwhile.")
            lock.require_held()
            # On a new pointer, workers load a version again, and replicas try one that was damaged.
            pointer = _renewed(index.pointer) if folder.name in index.versions else index.pointer
            self._mirror.commit(folder, versions=index.versions | {folder.name: key}, pointer=pointer)

        self._mirror.files.upload(folder)
        self._transaction(commit)

    def _advisory_lock(self, name: str, patience: float | None = None) -> "AdvisoryLock":
        if not self.stores.address:
            raise Conflict(
                f"{self} is in a bucket, and so keeps its live store in PostgreSQL. "
                "Give its URL as --database or MEGUSTA_DATABASE."
            )
        from megusta_recommender.registry.s3.locks import AdvisoryLock

        return AdvisoryLock(self.stores.address, name, patience)

    def _poll_deletions(self) -> None:
        try:
            self._deletions.exchange()
        except MegustaError as error:
            self._bucket.outage = str(error)
            raise
        if self._bucket.outage:
            log.info("The bucket answers again.")
        self._bucket.outage = ""

    def _log_deletions(self, store: StoreAccess, since: int) -> int:
        """Logs the store's deletions after `since`, and returns the number of the last."""
        with store.reading() as connection:
            stored = {
                Deletion(change, each) for each, change in queries.tombstones_since(connection, since).items()
            }
        if stored and (unlogged := stored.difference(self.stores.deletions.after(since))):
            self.stores.deletions.add(sorted(unlogged))
        return max((deletion.change for deletion in stored), default=since)

    def _tidy(self, store: StoreAccess) -> None:
        """Removes deleted photos from the cache, and those that were deleted here from the bucket too."""
        tidied = store, self._log_deletions(store, self._tidied[1] if store is self._tidied[0] else 0)
        if tidied != self._tidied or time.monotonic() >= self._tidy_at:
            self._remove_unreferenced(self.photos.cached(), store, self.photos.remove_cached)
            self.photos.scrub()
            self._tidy_at = time.monotonic() + SECOND_LOOK if tidied != self._tidied else math.inf
            self._tidied = tidied
        self.photos.trim()
        while not self._bucket.outage and (pending := self.photos.pending_removals()):
            self._mirror.poll()  # a new version may have one of them
            versions = self.readable_versions()
            with store.writing() as writer:
                self.photos.remove(unreferenced_digests(pending, versions, writer.connection))
                self.photos.forget_removals(pending)

    def _fill_gaps(self, serving: Callable[[], Serving]) -> None:
        """Takes in again the uploads whose vectors an outage had kept back."""
        if self.photos.has_gaps and not self._bucket.outage:
            self.photos.has_gaps = False
            try:
                serving().reload()
            except StoreUnavailable:
                self.photos.has_gaps = True
                raise


def _renewed(pointer: Pointer | None) -> Pointer | None:
    return pointer and Pointer.of(pointer.promoted)
