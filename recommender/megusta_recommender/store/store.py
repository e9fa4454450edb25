"""Implements the live store, as far as it is the same in SQLite and in PostgreSQL."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import CompoundSelect, Connection, Select, Table, bindparam, func, select

from megusta_common.errors import Conflict, StoreUnavailable
from megusta_recommender.store import queries
from megusta_recommender.store.controls import read_controls
from megusta_recommender.store.deletions import Deletion, DeletionLog
from megusta_recommender.store.migrating import Rekeying, migrate
from megusta_recommender.store.records import Tombstone
from megusta_recommender.store.schema import REVISION, clock, metadata, restaurants, tombstones, users
from megusta_recommender.store.user_keys import UserKeys
from megusta_recommender.store.writer import Writer

TableRows = tuple[Table, Sequence[Any]]  # each row a mapping

ROW_BATCH = 2_000
SUPERSEDED = (
    "HOME's live store was moved or restored after this process opened it, or a move is unfinished. "
    "Start it again with the store's --database, or finish the move."
)
REPLACED = "HOME or its live store was removed or replaced under this process."

_NEXT_CHANGE = (
    clock.update()
    .where(clock.c.identity == bindparam("expected"))
    .values(last_change=clock.c.last_change + 1)
    .returning(clock.c.last_change)
)
_HOLD_CLOCK = (
    clock.update().where(clock.c.identity == bindparam("expected")).values(identity=clock.c.identity)
)


class Store(ABC):
    """Holds the events, restaurant edits, uploads and deletions of one HOME, as numbered changes.

    Threads may share one. A process must open its own, after any fork.
    """

    user_key: UserKeys  # `Stores.open` sets it

    def __init__(self, identity: str, deletions: DeletionLog) -> None:
        self.identity, self.deletions = identity, deletions
        self.revision: str | None = None  # of its tables, if it has any
        self._one_writer = threading.Lock()  # fairer than the database's own queue, and needs one connection

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def is_replaced(self) -> bool:
        """Tells whether HOME has lost this store. No later process would then see a write to it."""

    def release(self) -> None:
        """Closes a store that is replaced, or raises StoreUnavailable if opening the new one is unsafe."""
        self.close()

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """Opens a transaction that sees the store as of one moment."""

    @abstractmethod
    def look_up(self, query: Select[Any], **parameters: Any) -> Sequence[Any]:
        """Returns the rows of one small query, outside any transaction, for a request that waits."""

    @abstractmethod
    def copy_to(self, file: Path) -> None:
        """Copies the store as of one moment into a new SQLite file, while others write."""

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def _rewrite(self) -> bool:
        """Rewrites the database's files without erased users' ids and words, and tells whether it could."""

    def _migrating(self) -> AbstractContextManager[Connection]:
        return self._transaction()

    def migrate(self, rekeying: Rekeying | None = None) -> None:
        with self._migrating() as connection:
            migrate(connection, rekeying)
        self.revision = REVISION

    def fetch(self, query: CompoundSelect[Any], **parameters: Any) -> Sequence[Any]:
        """Returns the rows of one of `queries`, whose parameter `since` is the change to read after."""
        with self.reading() as connection:
            return connection.execute(query, parameters).all()

    def changed_among(self, keys: Sequence[str], since: int) -> set[str]:
        with self.reading() as connection:
            return queries.changed_among(connection, keys, since)

    def user_ids(self) -> list[str]:
        """Returns the ids of the users who have sent feedback."""
        with self.reading() as connection:
            return list(queries.user_ids(connection).values())

    def restaurant_ids(self) -> list[str]:
        """Returns the ids of the restaurants that were put or patched."""
        with self.reading() as connection:
            return list(connection.scalars(select(restaurants.c.restaurant_id)))

    def tombstones(self, since: int = 0) -> set[Tombstone]:
        with self.reading() as connection:
            return set(queries.tombstones_since(connection, since))

    def tested_versions(self) -> list[str]:
        """Returns the names of the versions in a running A/B test."""
        with self.reading() as connection:
            return [
                test.version for test in read_controls(connection, "ab_test").values() if not test.stopped
            ]

    def sample_keys(self) -> list[str]:
        """Returns enough users' keys to tell which secret they were made with."""
        with self.reading() as connection:
            last = [connection.scalar(select(func.max(table.c.user_key))) for table in (users, tombstones)]
        return list(filter(None, last))

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """Opens one change, which is durable when the block ends. No process makes another meanwhile."""
        self._require_in_place()
        with self._one_writer, self._transaction() as connection:
            if (change := connection.scalar(_NEXT_CHANGE, {"expected": self.identity})) is None:
                raise StoreUnavailable(SUPERSEDED)
            yield (writer := Writer(connection, change, self.user_key))
        self._require_in_place()
        if writer.applied_tombstones:
            try:
                self.deletions.add(
                    Deletion(writer.change, tombstone) for tombstone in writer.applied_tombstones
                )
            except OSError as error:
                raise disk_failure(error) from error

    @contextmanager
    def logging(self) -> Iterator[Connection]:
        """Opens a transaction on the log of lists. It takes turns with the changes, but is none of them."""
        self._require_in_place()
        with self._one_writer, self._transaction() as connection:
            if not connection.execute(_HOLD_CLOCK, {"expected": self.identity}).rowcount:
                raise StoreUnavailable(SUPERSEDED)
            yield connection

    def record_deletions(self) -> None:
        """Writes HOME's deletion log if it is missing, so that a restore that finds one can rely on it."""
        if not self.deletions.file.exists():
            with self.reading() as connection:
                stored = queries.tombstones_since(connection, 0)
            self.deletions.add(Deletion(change, tombstone) for tombstone, change in stored.items())

    def recover(self, change: int = 0) -> None:
        """Repairs a store that has gone back in time, and so lacks some of HOME's deletions or `change`.

        It makes those deletions again, and skips the lost numbers, which versions would take for changes
        that they hold.
        """
        logged = self.deletions.after(0)  # first, so that a sound store has them all
        with self.reading() as connection:
            if queries.last_change(connection) >= change and not _missing_deletions(connection, logged):
                return
        with self.writing() as writer:
            lost = _missing_deletions(writer.connection, logged)
            writer.number_after(max([change, *(deletion.change for deletion in lost)]))
            for deletion in lost:
                writer.apply_tombstone(deletion.tombstone)

    def scrub(self) -> None:
        """Rewrites the database if a user was erased since the last time. Writes wait meanwhile."""
        with self.reading() as connection:
            before = connection.execute(clock.select()).one()
        if before.unscrubbed and self._rewrite():
            self.deletions.scrub()
            unchanged = clock.update().filter_by(last_catalogue_change=before.last_catalogue_change)
            with self._transaction() as connection:
                connection.execute(unchanged.values(unscrubbed=False))

    def dump(self) -> Generator[TableRows, None, None]:
        """Yields every row in batches, as of one moment. It holds a read open until it ends or is closed."""
        with self.reading() as connection:
            for table in metadata.sorted_tables:
                found = connection.execute(table.select().execution_options(yield_per=ROW_BATCH))
                yield from ((table, rows) for rows in found.mappings().partitions())

    def fill(self, dump: Iterable[TableRows], identity: str) -> None:
        """Gives a new store its identity and its rows, all or none."""
        with self._transaction() as connection:
            if not connection.execute(
                clock.update().filter_by(identity="").values(identity=identity)
            ).rowcount:
                raise Conflict("Another HOME has just taken this database. Give an empty one.")
            for table, rows in dump:
                if table is clock:
                    connection.execute(clock.update().values({**rows[0], "identity": identity}))
                else:
                    connection.execute(table.insert(), rows)
        self.identity = identity

    def _require_in_place(self) -> None:
        if self.is_replaced():
            raise StoreUnavailable(REPLACED)


def _missing_deletions(connection: Connection, deletions: list[Deletion]) -> list[Deletion]:
    stored = queries.tombstones_since(connection, 0)
    # An erasure takes the place of its user's other tombstones.
    return [
        Deletion(change, tombstone)
        for change, tombstone in deletions
        if max(stored.get(tombstone, 0), stored.get(Tombstone(tombstone.user_key), 0)) < change
    ]


def disk_failure(cause: object) -> StoreUnavailable:
    reason = cause.strerror if isinstance(cause, OSError) else cause
    return StoreUnavailable(
        f"The live store failed: {reason}. Check that HOME's disk has room and is writable."
    )
