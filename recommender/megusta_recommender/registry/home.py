"""The model registry in HOME: versions, promotion and rollback, and the paths of the store and photos."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

import msgspec
from filelock import FileLock
from sqlalchemy import Connection

from megusta_common.errors import Conflict, DamagedVersion, NewerVersion, NotFound
from megusta_common.files import atomic_write, flush
from megusta_common.progress import log
from megusta_recommender.registry.encoder_cache import EncoderCache
from megusta_recommender.registry.photo_files import PhotoFiles, unreferenced_digests
from megusta_recommender.registry.rewriting import DeletedParts
from megusta_recommender.registry.unfinished_backups import UnfinishedBackups
from megusta_recommender.registry.upgrading import ids_in, sources_of, write_upgraded
from megusta_recommender.registry.version import (
    FORMAT,
    PHOTO_ENCODER,
    REPORT,
    TEXT_ENCODERS,
    UNREADABLE,
    Version,
)
from megusta_recommender.registry.version_folders import VersionFolders, number_of, seal, verify
from megusta_recommender.schemas.replies import VersionSummary
from megusta_recommender.store.binding import Stores
from megusta_recommender.store.records import Tombstone
from megusta_recommender.store.store import Store
from megusta_recommender.store.writer import Writer

if TYPE_CHECKING:
    from megusta_recommender.store.postgres import PostgresStore
    from megusta_recommender.store.sqlite import SqliteStore

NEWEST_KEPT = 3
REPLICAS_PATIENCE = 10.0  # seconds that workers on other machines get to take up a rewritten version

Result = TypeVar("Result")


class Pointer(msgspec.Struct, frozen=True):
    """The content of current.json, which says which version is current."""

    promoted: list[str]  # the current version last, and before it those that rollbacks lead back through
    at: datetime  # so that promoting a repaired version again is a change, which workers notice

    @classmethod
    def of(cls, promoted: list[str]) -> Self:
        return cls(promoted[-100:], datetime.now(UTC))


class StoreAccess(Protocol):
    """A store, or a replica of one."""

    def reading(self) -> AbstractContextManager[Connection]: ...

    def writing(self) -> AbstractContextManager[Writer]: ...


class Serving(Protocol):
    """What a process answers from."""

    @property
    def store(self) -> StoreAccess: ...

    def reload(self) -> None: ...


class Home:
    """The model registry: a folder into which training publishes versions, and from which they are served."""

    def __init__(self, path: Path, database: str | None = None) -> None:
        """Opens nothing yet. `database` is the URL of the live store, if that is in PostgreSQL."""
        self.path = Path(path).absolute()
        self.location = str(self.path)  # as --home takes it
        self.verifies_encoders_on_use = False  # and not as their version is opened
        self.photos = PhotoFiles(self.path)
        self.vector_cache = self.photos.vectors
        self.stores = Stores(self.path, database, lambda: ids_in(self.readable_versions()))
        self.folders = VersionFolders(self.path)
        self.unfinished_backups = UnfinishedBackups(self.path)
        self.pointer = self.path / "current.json"
        self.last_erasure_sweep = self.path / "erased.stamp"  # its time tells when
        self._pointer_name = os.fsencode(self.pointer)
        self._versions = self.folders.path
        self._unfinished = self.path / "unfinished"
        self._training_lock = FileLock(self.path / "training.lock", blocking=False)
        self._pointer_lock = FileLock(self.path / "current.lock")

    def __str__(self) -> str:
        return self.location

    def refresh(self) -> None:
        """Takes in what other machines have changed. A folder shows that by itself."""

    def follow(self, serving: Callable[[], Serving]) -> None:
        """Goes on taking in other machines' changes, in the background, until `close`."""

    def close(self) -> None:
        """Ends what `follow` began."""

    def open_store(self) -> "SqliteStore | PostgresStore":
        """Opens the live store, and migrates whatever an earlier release wrote."""
        store = self.stores.open()
        try:
            self.photos.migrate()
            if self._outdated_names():
                with self.rewrite_lock(patience=0):
                    sources = sources_of(self.readable_versions(), store)
                    for name in self._outdated_names():
                        self._rewrite(name, partial(write_upgraded, store=store, sources=sources))
        except BaseException:
            store.close()
            raise
        return store

    def names(self) -> list[str]:
        """Returns the name of every version, oldest first."""
        return self.folders.names()

    def pointer_bytes(self) -> bytes:
        """Reads the pointer with as few system calls as it takes, since every request does so."""
        try:
            descriptor = os.open(self._pointer_name, os.O_RDONLY)
        except FileNotFoundError:
            return b""
        try:
            return os.read(descriptor, 8192)
        finally:
            os.close(descriptor)

    def promoted(self) -> list[str]:
        """Returns the versions that rollbacks lead back through, with the current one last."""
        text = self.pointer_bytes()
        try:
            return msgspec.json.decode(text, type=Pointer).promoted if text else []
        except ValueError as error:
            raise Conflict(
                f"{self.pointer} is damaged ({error}). Delete it and promote a version."
            ) from error

    def current_name(self) -> str | None:
        return next(reversed(self.promoted()), None)

    def current(self) -> Version:
        return self.version(self.require_current_name())

    def version(self, name: str) -> Version:
        """Opens a version, verified and migrated. It stays fit to use even if it is rewritten meanwhile."""
        on_use = (PHOTO_ENCODER, TEXT_ENCODERS) if self.verifies_encoders_on_use else ()
        if (version := self.open_verified(name, on_use)).manifest.format < FORMAT:
            self.open_store().close()
            return self.open_verified(name, on_use)
        return version

    def open_verified(self, name: str, on_use: tuple[str, ...] = ()) -> Version:
        """Opens a version and verifies its checksums, but leaves it in whichever format it has.

        The encoders whose folders `on_use` names are verified only as they are opened.
        """
        with self.folders.read_lock():
            version = Version(self.folder(name))
            verify(version.folder, lambda file: not file.startswith(on_use))
            version.checks = {part: partial(self._verify_part, version.folder, part) for part in on_use}
            if version.manifest.format == FORMAT:
                version.open_personal_parts()
        return version

    def folder(self, name: str) -> Path:
        if name not in (names := self.names()):
            raise NotFound(f"There is no version {name!r}. There are: {', '.join(names) or 'none'}.")
        return self._versions / name

    def readable_versions(self) -> list[Version]:
        """Returns the versions whose manifests can be read. Their other files are not checked.

        Read those within `folders.read_lock`, or a rewrite may come between two of them.
        """
        return [version for version in map(self._try_open, self.names()) if isinstance(version, Version)]

    def refuse_newer(self) -> None:
        """Raises if a later release wrote a version, which this one would pass over or damage."""
        for version in map(self._try_open, self.names()):
            if isinstance(version, NewerVersion):
                raise version

    def summaries(self) -> list[VersionSummary]:
        """Returns a summary of each version, newest first."""
        promoted = self.promoted()
        return [_summary(name, self._try_open(name), promoted) for name in reversed(self.names())]

    @contextmanager
    def training_lock(self) -> Iterator[None]:
        """Holds the lock that lets one process train at a time. The process's death frees it."""
        self.refuse_newer()
        self._versions.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(self._training_lock)
                if self._training_lock.lock_counter == 1:
                    stack.enter_context(self._sole_training())
                    shutil.rmtree(self._unfinished, ignore_errors=True)
            except TimeoutError:
                raise Conflict(f"Another training is running in {self}. Wait for it to end.") from None
            yield

    def rewrite_lock(self, patience: float | None = None) -> AbstractContextManager[None]:
        """Holds the lock on rewriting and removing versions. Replicas get `patience` seconds at its end."""
        if patience is None:
            patience = REPLICAS_PATIENCE if self.stores.address else 0
        return self.folders.rewrite_lock(patience)

    @contextmanager
    def workspace(self, name: str) -> Iterator[Path]:
        """Yields a scratch folder under the training lock. The next training clears one that a kill left."""
        with self.training_lock():
            folder = self._unfinished / name
            folder.mkdir(parents=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def new_version(self) -> Iterator[Path]:
        """Yields a folder to fill, which becomes the version of its name if the block succeeds."""
        with self.training_lock(), self.workspace(self._next_name()) as folder:
            yield folder
            seal(folder)
            self.add_version(folder)

    def add_version(self, folder: Path) -> None:
        """Makes a sealed folder the version of its name, which HOME lacks. The folder may be gone after."""
        folder.rename(self._versions / folder.name)
        flush(self._versions)

    def lacks(self, name: str) -> bool:
        """Returns whether there is no such version, or in a bucket only a damaged one."""
        return not (self._versions / name).exists()

    def promote(self, name: str) -> None:
        """Makes a version the current one, once its checksums are verified."""
        version = self.open_verified(name)

        def point() -> None:
            kept = set(self.names()) - {self.folder(version.name).name}
            self._point_at([*(earlier for earlier in self.promoted() if earlier in kept), version.name])

        self._transaction(point)

    def start_at(self, promoted: list[str]) -> None:
        """Takes over another HOME's promotions, unless this one has its own."""
        self._transaction(lambda: self._point_at(promoted) if promoted and not self.promoted() else None)

    @contextmanager
    def sparing(self, name: str) -> Iterator[None]:
        """Keeps pruning from choosing its versions during the block, and checks that this one is there."""
        with self._pointer_lock:
            self.folder(name)
            yield

    def rollback(self) -> str:
        """Goes back to the version that was current before this one, and returns its name."""
        current = self.require_current_name()

        def point() -> str:
            kept = self.names()
            earlier = [name for name in self.promoted()[:-1] if name in kept]
            if not earlier:
                raise Conflict(f"No version that was current before {current} is left to roll back to.")
            version = self.open_verified(earlier[-1])
            self._point_at(earlier)
            return version.name

        return self._transaction(point)

    def prune(self, keep: int = NEWEST_KEPT) -> list[str]:
        """Removes old versions and what only they needed, and returns their names.

        It spares the `keep` newest, the current one, the rollback target, any in an A/B test and any that a
        process has loaded. The others are rewritten without the users who were erased since their training.
        """

        def remove() -> list[str]:
            # The newest always stays, so that its name is never given to another.
            spared = {*self.names()[-max(keep, 1) :], *self.promoted()[-2:], *store.tested_versions()}
            return self._remove_versions([name for name in self.names() if name not in spared])

        with self.training_lock(), closing(self.open_store()) as store, self.rewrite_lock():
            with self._choosing_lock():
                removed = self._transaction(remove)
            self._remove_erased(store)
            EncoderCache(self.path).clear(self.readable_versions())
            self._remove_unreferenced(self.photos.digests(), store, self.photos.remove)
        return removed

    def after_deletion(self) -> None:
        """Clears what else may hold the rows that a request has just deleted."""
        self.unfinished_backups.clear()

    def remove_erased(self) -> None:
        """Does the part of pruning that erasure needs. It removes no version, and lets trainings run."""
        self.stores.require_settled()
        self.refuse_newer()
        if any(self._unfinished.glob("*")):
            with suppress(Conflict), self.training_lock():  # taking it clears what a killed training left
                pass
        with closing(self.open_store()) as store, self.rewrite_lock():
            self._remove_erased(store)

    def _verify_part(self, folder: Path, part: str) -> None:
        with self.folders.read_lock():
            verify(folder, lambda file: file.startswith(part))

    def _next_name(self) -> str:
        return f"v{max(map(number_of, self.names()), default=0) + 1}"

    def _try_open(self, name: str) -> Version | DamagedVersion:
        try:
            with self.folders.read_lock():
                return Version(self._versions / name)
        except DamagedVersion as error:
            return error

    def _outdated_names(self) -> list[str]:
        return [version.name for version in self.readable_versions() if version.manifest.format < FORMAT]

    def _sole_training(self) -> AbstractContextManager[object]:
        """Keeps out the trainings that the lock file does not, or raises TimeoutError."""
        return nullcontext()

    def _choosing_lock(self) -> AbstractContextManager[object]:
        """Keeps out `sparing` while pruning chooses its versions."""
        return self._pointer_lock

    def _transaction(self, operation: Callable[[], Result]) -> Result:
        """Runs an operation that reads and changes the pointer or the list of versions, as one step."""
        with self._pointer_lock:
            return operation()

    def _remove_versions(self, names: list[str]) -> list[str]:
        return [name for name in names if self.folders.remove(name)]

    def _replace_version(self, draft: Path) -> None:
        self.folders.install(draft)
        with self._pointer_lock, suppress(Conflict):
            if promoted := self.promoted():
                self._point_at(promoted)  # on which workers load it again

    def _note_sweep(self) -> None:
        self.last_erasure_sweep.touch()

    def _remove_unreferenced(
        self, digests: set[str], store: StoreAccess, remove: Callable[[Collection[str]], None]
    ) -> None:
        versions, step = self.readable_versions(), self.photos.removed_at_once
        with store.reading() as connection:
            unneeded = list(unreferenced_digests(digests, versions, connection))
        for start in range(0, len(unneeded), step):
            with store.writing() as writer:  # one may have been uploaded since
                remove(unreferenced_digests(set(unneeded[start : start + step]), versions, writer.connection))

    def _remove_erased(self, store: Store) -> None:
        self._note_sweep()
        self.unfinished_backups.clear()
        for name, change in [(version.name, version.change) for version in self.readable_versions()]:
            if of_users := {tombstone for tombstone in store.tombstones(change) if tombstone.user_key}:
                self._rewrite_without(name, of_users, store)
        store.scrub()
        self.photos.scrub()

    def _rewrite_without(self, name: str, tombstones: set[Tombstone], store: Store) -> None:
        try:
            deleted = DeletedParts.of(Version(self._versions / name), tombstones, store.user_key)
        except UNREADABLE as error:
            log.warning("Version %s is damaged (%s), and may hold erased users. Delete it.", name, error)
            return
        if deleted.needs_rewrite and self._rewrite(name, deleted.remove):
            log.info("Rewrote %s without its erased users and texts.", name)

    def _rewrite(self, name: str, write: Callable[[Version, Path], None]) -> bool:
        try:
            version = self.open_verified(name)
        except DamagedVersion as error:  # new checksums would hide the damage
            log.warning("%s It cannot be rewritten, and may hold erased users. Restore or delete it.", error)
            return False
        write(version, draft := self.folders.copy_of(name))
        seal(draft)
        self._replace_version(draft)
        return True

    def require_current_name(self) -> str:
        if name := self.current_name():
            return name
        if staged := self.names():
            raise NotFound(f"No version is current. Run `megusta promote {staged[-1]} --home {self}`.")
        raise NotFound(f"There is no model in {self}. Run `megusta train DATA --home {self}`.")

    def _point_at(self, promoted: list[str]) -> None:
        with atomic_write(self.pointer) as draft:
            draft.write_bytes(msgspec.json.encode(Pointer.of(promoted)))


def _summary(name: str, version: Version | DamagedVersion, promoted: list[str]) -> VersionSummary:
    if isinstance(version, DamagedVersion):
        return VersionSummary(name, version.state, None, False, {})
    has_report = (version.folder / REPORT).exists()
    summary = VersionSummary(name, "retired", version.manifest.created, has_report, version.facts)
    if name in promoted[-2:]:
        summary.state = "current" if name == promoted[-1] else "rollback target"
    elif not promoted or number_of(name) > number_of(promoted[-1]):
        summary.state = "staged"
    return summary
