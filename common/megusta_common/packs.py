"""Keeps many small contents, each named by its SHA-256, in sixteen SQLite files.

The files have a rollback journal, which is deleted at each commit. So they need nothing of a shared folder
but its locks, and a kill or a power cut leaves each one as it was before a write or after it. A removal
zeroes the content and shrinks the file.
"""

import errno
import os
import re
import shutil
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from megusta_common.files import file_lock
from megusta_common.progress import log, track

SHARDS = "0123456789abcdef"  # a digest's first digit names its file
PATIENCE = 30  # seconds that a read or a write waits for a write
WRITTEN_AT_ONCE, WRITE_INTERVAL = 4096, 1.0  # contents, and seconds

_TABLES = (
    "CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, padding BLOB, content BLOB)",
    "CREATE TABLE IF NOT EXISTS digests (digest BLOB PRIMARY KEY, id INTEGER) WITHOUT ROWID",
)
_DIGEST = re.compile("[0-9a-f]{64}")
_creating = threading.Lock()


class Pack:
    """Maps digests, in hex, to bytes. Any number of threads and processes may use one folder at once.

    Every failure is an `OSError` that names the file.
    """

    def __init__(self, folder: Path, page_bytes: int = 4096) -> None:
        """Opens nothing yet. Each content fills whole pages, so small ones want small pages."""
        self.folder = folder
        self._shards = {name: _Shard(folder / f"{name}.db", page_bytes) for name in SHARDS}

    def get(self, digest: str) -> bytes | None:
        query = "SELECT content FROM digests JOIN contents USING (id) WHERE digest = ?"
        rows = self._shards[digest[0]].read(query, bytes.fromhex(digest))
        return rows[0][0] if rows else None

    def has(self, digest: str) -> bool:
        query = "SELECT 1 FROM digests WHERE digest = ?"
        return bool(_DIGEST.fullmatch(digest) and self._shards[digest[0]].read(query, bytes.fromhex(digest)))

    def digests(self) -> Iterator[str]:
        for shard in self._shards.values():
            yield from (digest.hex() for (digest,) in shard.read("SELECT digest FROM digests"))

    def put(self, contents: Mapping[str, bytes]) -> None:
        """Adds or replaces these contents, durably. It waits for the disk, so give it many at once."""
        insert = "INSERT INTO contents VALUES (NULL, zeroblob(?), ?)"
        for shard, digests in self._by_shard(contents):
            with shard.writing() as connection:
                (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
                _delete(connection, digests)
                for digest in digests:
                    content = contents[digest]
                    row = connection.execute(insert, [_padding(len(content), page_bytes), content]).lastrowid
                    connection.execute("INSERT INTO digests VALUES (?, ?)", [bytes.fromhex(digest), row])

    def remove(self, digests: Iterable[str]) -> None:
        """Removes those that are there, and leaves no byte of their contents."""
        for shard, held in self._by_shard(filter(self.has, digests)):
            with shard.writing() as connection:
                _delete(connection, held)
                connection.execute("PRAGMA user_version = 1")  # for `scrub`

    def scrub(self) -> None:
        """Writes anew the indexes that had removals, as a copy of a removed digest may lie in their pages."""
        for shard in self._shards.values():
            if shard.read("PRAGMA user_version") == [(1,)]:
                with shard.writing() as connection:
                    rows = connection.execute("SELECT * FROM digests").fetchall()
                    connection.execute("DELETE FROM digests")
                    connection.executemany("INSERT INTO digests VALUES (?, ?)", rows)
                    connection.execute("PRAGMA user_version = 0")

    def take_in_files(self) -> None:
        """Moves in the files of release 0.1.0, which kept each content in FOLDER/ab/abcdef….

        A file is deleted only once its content is durable here, so after a kill the next call goes on.
        """
        if not any(self.folder.glob("??/")):
            return
        with file_lock(self.folder / "moving.lock"):
            if folders := sorted(self.folder.glob("??/")):
                log.info("Packing the files in %s. This is done once.", self.folder)
            for folder in track(folders, "Packing files"):
                with PackWriter(self) as writer:
                    for file in folder.iterdir():
                        if _DIGEST.fullmatch(digest := file.name.removesuffix(".jpg")):  # and is no draft
                            writer.add(digest, file.read_bytes())
                shutil.rmtree(folder)

    def _by_shard(self, digests: Iterable[str]) -> Iterable[tuple["_Shard", list[str]]]:
        groups: dict[_Shard, list[str]] = {}
        for digest in digests:
            groups.setdefault(self._shards[digest[0]], []).append(digest)
        return groups.items()


class PackWriter:
    """Gathers what a long run makes, and puts it in a pack each second and as the block ends."""

    def __init__(self, pack: Pack) -> None:
        self._pack, self._due = pack, time.monotonic() + WRITE_INTERVAL
        self._contents: dict[str, bytes] = {}
        self._sources: dict[str, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write()

    def add(self, digest: str, content: bytes, source: Path | None = None) -> None:
        """Adds a content, which is not kept if the file that it was made from is erased meanwhile."""
        self._contents[digest] = content
        if source:
            self._sources[digest] = source
        if len(self._contents) >= WRITTEN_AT_ONCE or time.monotonic() >= self._due:
            self._write()

    def _write(self) -> None:
        contents, sources, self._contents, self._sources = self._contents, self._sources, {}, {}
        try:
            self._pack.put(contents)
        finally:
            # An erasure deletes the source first. So either it finds the content, or this finds no source.
            self._pack.remove(digest for digest, source in sources.items() if not source.exists())
        self._due = time.monotonic() + WRITE_INTERVAL


class _Shard:
    """One file. Reads share a connection, which holds no lock between them, and each write opens its own."""

    def __init__(self, file: Path, page_bytes: int) -> None:
        self._file, self._name, self._page_bytes = file, os.fspath(file), page_bytes
        self._lock = threading.Lock()
        self._reader: _Reader | None = None

    def read(self, query: str, *parameters: bytes) -> list[Any]:
        """Returns the rows, or none if nothing was ever written."""
        with self._lock:
            try:
                status = os.stat(self._name)  # noqa: PTH116
                if not self._reader or not os.path.samestat(status, self._reader.status):  # HOME was replaced
                    self._reader = None
                    reader = _Reader(self._connect(), status)
                    if reader.connection.execute("PRAGMA schema_version").fetchall() == [(0,)]:
                        return []
                    self._reader = reader
                return self._reader.connection.execute(query, parameters).fetchall()
            except FileNotFoundError:
                self._reader = None
                return []
            except sqlite3.Error as error:
                self._reader = None
                raise self._failure(error) from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Opens a transaction, which is durable when the block ends."""
        self._file.parent.mkdir(parents=True, exist_ok=True)
        # SQLite would not let the group write. Closing a file drops the process's locks on it, so no other
        # thread may begin a write meanwhile.
        with _creating, suppress(FileExistsError):
            self._file.touch(exist_ok=False)
        try:
            with closing(self._connect()) as connection:
                if connection.execute("PRAGMA page_count").fetchall() == [(0,)]:
                    connection.execute(f"PRAGMA page_size = {self._page_bytes}")
                    connection.execute("PRAGMA auto_vacuum = FULL")
                # With EXTRA, the journal's deletion is synced too, and so a power cut undoes no removal.
                for statement in "PRAGMA secure_delete = ON", "PRAGMA synchronous = EXTRA", "BEGIN IMMEDIATE":
                    connection.execute(statement)
                for statement in _TABLES:
                    connection.execute(statement)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._file.absolute().as_uri()}?mode=rw"
        return sqlite3.connect(uri, timeout=PATIENCE, isolation_level=None, check_same_thread=False, uri=True)

    def _failure(self, error: sqlite3.Error) -> OSError:
        if type(error) is sqlite3.DatabaseError:
            return OSError(errno.EIO, f"{self._file} is damaged ({error}). Delete it, and train again")
        return OSError(errno.EIO, f"Cannot use {self._file}: {error}")


class _Reader:
    """A connection, with the file that it was opened on. It is closed when it is dropped."""

    def __init__(self, connection: sqlite3.Connection, status: os.stat_result) -> None:
        self.connection, self.status = connection, status
        weakref.finalize(self, connection.close)
        connection.execute("PRAGMA cache_size = 256")  # pages; the system caches the rest for all workers


def _padding(length: int, page_bytes: int) -> int:
    """Returns how many zeros must come before a content for all of it to lie in overflow pages.

    Even with `secure_delete`, SQLite leaves copies of rows behind as it balances a tree, though never of
    their overflow pages. Each of those holds four bytes less than a page. A row that fills them exactly keeps
    the rest in the tree, if that is an eighth of a page or more ("B-tree Pages", in its file format).
    """
    return page_bytes // 8 + -length % (page_bytes - 4)


def _delete(connection: sqlite3.Connection, digests: list[str]) -> None:
    keys = [[bytes.fromhex(digest)] for digest in digests]
    connection.executemany("DELETE FROM contents WHERE id = (SELECT id FROM digests WHERE digest = ?)", keys)
    connection.executemany("DELETE FROM digests WHERE digest = ?", keys)
