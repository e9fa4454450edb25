"""The live store in a SQLite file."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import Connection, Engine, Pool, QueuePool, create_engine, event, select
from sqlalchemy.exc import DBAPIError

from megusta_recommender.store import queries
from megusta_recommender.store.deletions import Deletions
from megusta_recommender.store.migrating import migrate
from megusta_recommender.store.records import Standing, UserChanges
from megusta_recommender.store.schema import clock
from megusta_recommender.store.store import Store, home_failure
from megusta_recommender.store.writer import Writer

PATIENCE = 30  # seconds that a write waits for another


def connect(uri: str, *settings: str) -> Any:
    connection = sqlite3.connect(uri, PATIENCE, isolation_level=None, check_same_thread=False, uri=True)
    for setting in *settings, "secure_delete = ON":
        connection.execute(f"PRAGMA {setting}")
    return connection


def engine_of(pool: Pool) -> Engine:
    engine = create_engine(
        "sqlite://", pool=pool, hide_parameters=True
    )  # they are ids, and errors get logged
    # Left to itself, the driver begins no transaction for a read, and two reads would see two states.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


class Lookups:
    """The two queries that precede every answer. Straight to the driver, they take a tenth of the time."""

    def __init__(self, engine: Engine, connection: sqlite3.Connection) -> None:
        self.lock, self._cursor = threading.Lock(), connection.cursor()
        self._standing = str(select(clock.c.catalogue, clock.c.identity).compile(engine))
        self._user = str(queries.USER.compile(engine))

    def standing(self) -> Standing:
        catalogue, identity = self._ask(self._standing)[0]
        return Standing(catalogue, bool(identity))

    def user(self, key: str, since: int) -> UserChanges:
        return queries.user_changes(self._ask(self._user, key, since, key, since))

    def _ask(self, query: str, *parameters: object) -> list[Any]:
        try:
            with self.lock:
                return self._cursor.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise home_failure(error) from error


class SqliteStore(Store):
    """Its identity is empty, as its place in HOME tells whose it is."""

    def __init__(self, file: Path, deletions: Deletions) -> None:
        """The file must exist, if only empty: one that was lost or moved is never made anew."""
        super().__init__("", deletions)

        def connected() -> Any:
            return connect(f"{file.absolute().as_uri()}?mode=rw", "journal_mode = WAL", "synchronous = FULL")

        self._engine = engine_of(QueuePool(connected, max_overflow=-1))
        self._closers = [weakref.finalize(self, self._engine.dispose)]
        with _failures_explained(), FileLock(file.with_suffix(".lock")):
            with self._engine.begin() as connection:
                migrate(connection)
            own = connected()
        self._closers.append(weakref.finalize(self, own.close))
        self._lookups = Lookups(self._engine, own)

    def close(self) -> None:
        for close in self._closers:
            close()

    def catch_up(self) -> Standing:
        """Stale once it has been moved."""
        return self._lookups.standing()

    def user(self, key: str, since: int) -> UserChanges:
        return self._lookups.user(key, since)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _failures_explained(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        with super().writing() as writer:
            yield writer
        if any(tombstone.user_key for tombstone in writer.buried):
            self._empty_journal()

    def mark_moved(self, moved: bool) -> None:
        """While it is marked, no process can write to it. A write under way ends first."""
        with self._transaction() as connection:
            connection.execute(clock.update().values(identity="moved" if moved else ""))

    def copy_to(self, file: Path) -> None:
        self._outside_transaction("VACUUM INTO ?", str(file))
        with closing(SqliteStore(file, self.deletions)) as copy:
            copy.mark_moved(False)

    def _transaction(self) -> AbstractContextManager[Connection]:
        return self.reading()

    def _rewrite(self) -> bool:
        # `secure_delete` zeroes a deleted row, but not a stale copy left behind when its page was split.
        self._outside_transaction("VACUUM")
        return self._empty_journal()

    def _empty_journal(self) -> bool:
        """Deleted text stays in the write-ahead log until this succeeds. A long read can prevent that."""
        return not self._outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")[0]

    def _outside_transaction(self, statement: str, *parameters: str) -> Any:
        with (
            _failures_explained(),
            closing(self._engine.raw_connection()) as connection,
            closing(connection.cursor()) as cursor,
        ):
            cursor.execute(statement, parameters)
            return cursor.fetchone()


def remove(file: Path) -> None:
    """With its journal, which would be replayed into the next file of that name."""
    for suffix in "", "-wal", "-shm":
        file.with_name(file.name + suffix).unlink(missing_ok=True)


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise home_failure(error.orig) from error
    except (sqlite3.Error, OSError) as error:
        raise home_failure(error) from error
