"""Keeps a local folder, laid out like any HOME, in step with the bucket's index.

The index is the one object that says what HOME is. It is replaced only if nobody has changed it since it was
read, and only once all that it names is there, so a kill at any point leaves the old HOME or the new.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from megusta_common.errors import Conflict, DamagedVersion
from megusta_common.files import atomic_write, set_time
from megusta_common.progress import log
from megusta_recommender.registry.home import Home, Pointer
from megusta_recommender.registry.s3.bucket import Bucket, Object, Overtaken
from megusta_recommender.registry.s3.version_files import VersionFiles, fingerprint
from megusta_recommender.store.binding import Binding
from megusta_recommender.store.user_keys import SECRET, UserKeys

INDEX = "home.json"
Result = TypeVar("Result")


class Index(msgspec.Struct, frozen=True):
    """The content of home.json."""

    binding: Binding | None = None  # None stands for a bucket without an index
    pointer: Pointer | None = None
    versions: dict[str, str] = {}  # by name, the SHA-256 of the version's checksums.json
    swept: datetime | None = None  # when erased users were last looked for


class Mirror:
    def __init__(self, bucket: Bucket, home: Home) -> None:
        self.files = VersionFiles(bucket, home.folders)
        self.latest = 0.0, Index()  # the last that was read, with the time at which that began
        self._bucket, self._home = bucket, home
        self._copy, self._lock = home.path / INDEX, FileLock(home.path / "mirror.lock")
        self._seen: Object | None = None
        self._pulled: Object | None = None  # what a commit replaces; it changes only under the lock
        self._damaged: dict[str, Pointer | None] = {}  # each is tried again after a promotion

    def cached(self) -> Index:
        """Returns the index that the folder is in step with. It asks the bucket nothing."""
        try:
            return msgspec.json.decode(self._copy.read_bytes(), type=Index)
        except (FileNotFoundError, ValueError):
            return Index()

    def read(self) -> tuple[Object | None, Index]:
        """Reads the bucket's index, and leaves the folder alone."""
        began = time.monotonic()
        self._seen = found = self._bucket.get(INDEX, self._seen)
        try:
            index = msgspec.json.decode(found.content, type=Index) if found else Index()
        except ValueError as error:
            raise Conflict(
                f"{self._bucket.url}/{INDEX} is damaged ({error}). Delete it and restore a backup."
            ) from error
        self.latest = began, index
        return found, index

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps this machine's other threads and processes from changing the folder. It may be nested."""
        self._home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock, ExitStack() as stack:
            if self._lock.lock_counter == 1:
                stack.enter_context(self._home.folders.rewrite_lock())
            yield

    def poll(self) -> None:
        """Pulls if the folder differs from the bucket."""
        index, stores = self.read()[1], self._home.stores
        is_bound = index.binding == stores.binding() and (stores.secret.exists() or not index.binding)
        if not is_bound or index != self.cached() or self._missing(index) or self._outdated(index):
            self.pull()

    def pull(self, source: Path | None = None, versions: bool = True) -> None:
        """Brings the folder in step. Files that the version in `source` has are not downloaded."""
        with self.locked():
            self._pulled, index = self.read()
            self._pull_binding(index.binding)
            if not (versions and index.binding):
                return
            for name in self._missing(index):
                try:
                    self.files.download(name, index.versions[name], source)
                except DamagedVersion as error:
                    if self.read()[1].versions.get(name) == index.versions[name]:  # not just pruned
                        log.error("%s That is the copy in %s.", error, self._bucket.url)
                    self._damaged[index.versions[name]] = index.pointer
            _write_if_changed(self._copy, index)
            if index.pointer:
                _write_if_changed(self._home.pointer, index.pointer)
            if index.swept:
                set_time(self._home.last_erasure_sweep, index.swept.timestamp())
            for name in self._outdated(index):
                self._home.folders.remove(name)  # one that is loaded goes at a later poll

    def transaction(self, operation: Callable[[], Result]) -> Result:
        """Runs an operation on a folder that is in step, and again if another's commit overtakes its own."""
        with self.locked():
            while True:
                self.pull()
                with suppress(Overtaken):
                    return operation()

    def commit(self, source: Path | None = None, **changes: Any) -> None:
        """Changes fields of the index, within `transaction`."""
        index = msgspec.structs.replace(self.cached(), **changes)
        if not index.binding:
            raise Conflict(f"{self._bucket.url} has lost its {INDEX}. Restore a backup.")
        self._bucket.replace(INDEX, self._pulled, msgspec.json.format(msgspec.json.encode(index)))
        self.pull(source)

    def share(self, binding: Binding) -> None:
        """Gives the bucket this folder's secret, and binds it to a store."""
        secret = self._home.stores.secret.read_bytes()
        try:
            self._bucket.replace(SECRET, None, secret)
        except Overtaken:
            raise Conflict(f"{self._bucket.url} holds another HOME's {SECRET}. Name a new prefix.") from None
        self.transaction(lambda: self.commit(binding=binding))

    def _pull_binding(self, binding: Binding | None) -> None:
        stores = self._home.stores
        if (own := stores.binding()) and (not binding or binding.lineage != own.lineage):
            self._clear()
        elif own and stores.secret.exists():
            _write_if_changed(stores.record, binding)
            return
        if secret := self._bucket.get(SECRET):
            user_keys = UserKeys.parse(secret.content, f"{self._bucket.url}/{SECRET}")
            if (old := UserKeys.read(stores.secret)) and old.secret_id != user_keys.secret_id:
                self._clear()
            user_keys.write(stores.secret)
        if binding:
            _write_if_changed(stores.record, binding)

    def _clear(self) -> None:
        """Empties the cache of a HOME that is gone. Its processes notice, as with any HOME."""
        paths = [path for path in self._home.path.iterdir() if path.suffix != ".lock"]
        for path in sorted(paths, key=lambda path: path == self._home.stores.record):  # so a kill is mended
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)

    def _missing(self, index: Index) -> list[str]:
        return [
            name
            for name, wanted in index.versions.items()
            if fingerprint(self._home.folders.path / name) != wanted
            and (wanted, index.pointer) not in self._damaged.items()
        ]

    def _outdated(self, index: Index) -> list[str]:
        folders = self._home.folders
        return [
            name
            for name in folders.names()
            if fingerprint(folders.path / name) != index.versions.get(name, "")
        ]


def _write_if_changed(file: Path, record: object) -> None:
    content = msgspec.json.encode(record)
    if not file.exists() or file.read_bytes() != content:
        with atomic_write(file) as draft:
            draft.write_bytes(content)
