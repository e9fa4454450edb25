"""Tells whether the SQLite files in HOME are still the ones that this process has open."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from megusta_common.files import file_lock

JOURNAL_CHECK_SECONDS = 0.25  # between a reader's checks of the journal's files; a writer always checks

Inode = tuple[int, int]


def journal_of(file: Path) -> list[Path]:
    """Returns the write-ahead log and its index."""
    return [file.with_name(file.name + suffix) for suffix in ("-wal", "-shm")]


def remove(file: Path) -> None:
    """Removes a database with its journal, which would be replayed into the next file of that name."""
    for path in file, *journal_of(file):
        path.unlink(missing_ok=True)


class StoreFiles:
    """Detects that another program has removed, replaced or overwritten the store's files.

    A file that is removed or renamed over has another inode. One that is copied over keeps it. But only a
    checkpoint changes the database file, and each leaves the file's new time in the lock file.
    """

    def __init__(self, file: Path) -> None:
        self.file, self._journal, self._lock = file, journal_of(file), file.with_suffix(".lock")
        self._name = os.fsencode(file)
        self._inode = _inode(file)
        self._journal_inodes: list[Inode | None] = []
        self._modified, self._journal_checked = 0, 0.0
        self.is_overwritten = False

    def locked(self, patience: float) -> AbstractContextManager[None]:
        """Keeps out every other writer, in any process."""
        return file_lock(self._lock, patience=patience)

    def note_journal(self) -> None:
        """Records the journal's inodes. A connection must hold it open, so that they cannot be reused."""
        self._journal_inodes = [(status.st_dev, status.st_ino) for status in map(Path.stat, self._journal)]

    @contextmanager
    def modifying(self) -> Iterator[None]:
        """Wraps whatever writes to the database file, within the lock."""
        os.truncate(self._lock, 0)
        try:
            yield
        finally:
            with suppress(OSError):  # as on a full disk; without a time on record, any passes
                self._lock.write_text(f"{self.file.stat().st_mtime_ns}\n")

    def are_in_place(self, thoroughly: bool = False) -> bool:
        """Checks the files. This precedes every answer, so most calls make one system call."""
        try:
            status = os.stat(self._name)  # noqa: PTH116
        except OSError:
            return False
        if (status.st_dev, status.st_ino) != self._inode or self.is_overwritten:
            return False
        now, modified = time.monotonic(), status.st_mtime_ns != self._modified
        if thoroughly or modified or now > self._journal_checked + JOURNAL_CHECK_SECONDS:
            self._journal_checked = 0
            if list(map(_inode, self._journal)) != self._journal_inodes:
                return False
            self._journal_checked = now
        if modified:
            with suppress(OSError):
                self._compare_times()
        return not self.is_overwritten

    @property
    def is_same_database(self) -> bool:
        return _inode(self.file) == self._inode

    @property
    def has_lock(self) -> bool:
        return self._lock.exists()

    @property
    def has_own_log(self) -> bool:
        return _inode(self._journal[0]) == self._journal_inodes[0]

    @property
    def has_other_journal(self) -> bool:
        return not {None, *self._journal_inodes}.issuperset(map(_inode, self._journal))

    @property
    def log_bytes(self) -> int:
        return self._journal[0].stat().st_size

    def _compare_times(self) -> None:
        recorded, modified = self._lock.read_text(), self.file.stat().st_mtime_ns
        if recorded.endswith("\n") and recorded == self._lock.read_text():  # so no checkpoint came between
            self._modified = modified
            self.is_overwritten |= recorded != f"{modified}\n"


def _inode(file: Path) -> Inode | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
