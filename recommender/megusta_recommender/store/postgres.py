"""Keeps the live store in PostgreSQL, in a schema of its own."""

import re
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, Select, create_engine, exc, select, text

from megusta_common.errors import Conflict, InvalidRequest, MegustaError, StoreUnavailable, StoreUnreachable
from megusta_recommender.store.deletions import DeletionLog
from megusta_recommender.store.migrating import revision
from megusta_recommender.store.schema import clock
from megusta_recommender.store.sqlite import SqliteStore
from megusta_recommender.store.store import SUPERSEDED, Store, disk_failure

SCHEMA = "megusta"

# A process that freezes in a change must not hold up all others for good, and a commit must be on disk.
_WRITE_SETTINGS = text(
    "SELECT set_config('idle_in_transaction_session_timeout', '30s', true), "
    "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)"
)
_LAST_CHANGE = select(clock.c.last_change, clock.c.identity)
_URL = re.compile(r"postgres(?:ql)?(?:\+psycopg)?://((?:[^@/]*@)?[^@]*)")
_CONNECTION_DEFAULTS = {
    "connect_timeout": 5,
    "application_name": "megusta",
    # So that a network which drops packets fails a statement within half a minute.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}


@dataclass(frozen=True)
class Address:
    """Holds a parsed PostgreSQL URL. Its password goes to the driver and nowhere else."""

    name: str  # fit to show
    parameters: dict[str, Any] = field(repr=False)  # libpq's

    @classmethod
    def parse(cls, url: str) -> Self:
        # libpq's own complaints quote the URL, and it would take part of a password with @ or / for a host.
        malformed = MegustaError(
            "The database must be given as postgresql://USER:PASSWORD@HOST:PORT/NAME. "
            "Within a part, write @ as %40, / as %2F and % as %25."
        )
        if not (match := _URL.fullmatch(url.strip())):
            raise malformed
        try:
            given = conninfo_to_dict(f"postgresql://{match[1]}")
        except (psycopg.ProgrammingError, UnicodeError):
            raise malformed from None
        if not re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):  # USER:PASSWORD with no host after it
            raise malformed
        server = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        return cls(
            f"{server}/{given.get('dbname', '')}",
            {**_CONNECTION_DEFAULTS, **given, "client_encoding": "utf8"},
        )

    def failure(self, cause: object) -> StoreUnavailable:
        reason = str(cause).partition("\n")[0]  # later lines may quote a row
        return StoreUnavailable(f"The database {self.name} failed: {reason}")


class PostgresStore(Store):
    """Keeps the store that replicas share. Its identity tells which HOME it belongs to."""

    def __init__(self, address: Address, deletions: DeletionLog) -> None:
        """Connects without changing anything. The identity is empty if the database has no store yet."""
        super().__init__("", deletions)
        self.address = address
        self.is_bound: Callable[[], bool] = lambda: True  # whether HOME still names this store
        self.patience: float | None = None  # seconds that a statement may take
        this = weakref.proxy(self)

        class ConnectionWithTimeout(psycopg.Connection[Any]):
            """No setting of libpq's ends the wait for a server that is connected and silent."""

            def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
                began, patience = time.monotonic(), timeout or this.patience
                try:
                    return super().wait(gen, interval, patience)
                except psycopg.Error:
                    if patience is None or time.monotonic() - began < patience:
                        raise
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer in {patience:g} seconds") from None

        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=lambda: ConnectionWithTimeout.connect(**address.parameters),
            isolation_level="AUTOCOMMIT",
            pool_size=3,
            max_overflow=2,
            hide_parameters=True,  # they are users' ids, and errors get logged
            execution_options={"schema_translate_map": {None: SCHEMA}},
        )
        self._close = weakref.finalize(self, self._engine.dispose)
        try:
            with self._in_schema() as connection:
                self.revision = revision(connection)
                if self.revision:
                    self.identity = str(connection.scalar(select(clock.c.identity)))
        except StoreUnavailable as error:
            if psycopg.pq.PGconn.ping(make_conninfo(**address.parameters).encode()) != psycopg.pq.Ping.OK:
                raise StoreUnreachable(str(error)) from None
            raise

    def create(self) -> None:
        """Makes the tables, for `fill`."""
        if self.identity:
            raise Conflict(f"{self.address.name} holds another live store already. Give an empty database.")
        with self._connected() as connection:
            if (encoding := connection.scalar(text("SHOW server_encoding"))) not in ("UTF8", "SQL_ASCII"):
                raise Conflict(f"{self.address.name} is in {encoding}. Create it with ENCODING 'UTF8'.")
            if not connection.scalar(text(f"SELECT to_regnamespace('{SCHEMA}')")):  # it needs a privilege
                connection.execute(text(f"CREATE SCHEMA {SCHEMA}"))
        self.migrate()

    def close(self) -> None:
        self._close()

    def is_replaced(self) -> bool:
        return not self.is_bound()

    def last_change(self) -> int:
        """Returns the number of the last change, in one round trip."""
        with self._connected() as connection:
            change, identity = connection.execute(_LAST_CHANGE).one()
        if identity != self.identity:
            raise StoreUnavailable(SUPERSEDED)
        return int(change)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connected() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    def look_up(self, query: Select[Any], **parameters: Any) -> Sequence[Any]:
        with self._connected() as connection:
            return connection.execute(query, parameters).all()

    def copy_to(self, file: Path) -> None:
        file.touch()
        with closing(SqliteStore(file, self.deletions)) as copy:
            copy.migrate()
            copy.fill(self.dump(), identity="")

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        # Each statement must see the changes that it waited behind, whatever the server's default is.
        with self._connected() as connection:
            connection.execution_options(isolation_level="READ COMMITTED").execute(_WRITE_SETTINGS)
            yield connection
            connection.commit()

    def _rewrite(self) -> bool:
        """Rewrites a few tables. PostgreSQL keeps, and counts, deleted rows that a reader may still see."""
        with self._connected() as connection:
            notices: list[str] = []
            driver: Any = connection.connection.driver_connection
            driver.add_notice_handler(lambda notice: notices.append(notice.message_detail or ""))
            tables = [f"{SCHEMA}.{name}" for name in ("users", "events", "reviews", "preferences")]
            connection.execute(text(f"VACUUM (FULL, VERBOSE) {', '.join(tables)}"))
            connection.invalidate()  # and the handler with it
        return sum(notice.startswith("0 ") for notice in notices) == len(tables)

    @contextmanager
    def _migrating(self) -> Iterator[Connection]:
        with self._in_schema() as connection:
            connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))  # rows pass Python
            connection.execute(text(f"SELECT pg_advisory_xact_lock(hashtext('{SCHEMA}'))"))
            yield connection

    @contextmanager
    def _in_schema(self) -> Iterator[Connection]:
        """Opens a transaction for Alembic, whose statements name no schema."""
        with self._transaction() as connection:
            connection.execute(text(f"SET LOCAL search_path = {SCHEMA}"))
            yield connection

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError, psycopg.Error) as error:
            cause = getattr(error, "orig", error)
            if isinstance(cause, psycopg.errors.ProgramLimitExceeded):
                raise InvalidRequest("An id is too long for PostgreSQL, which indexes 2,600 bytes.") from None
            raise self.address.failure(cause) from None
        except OSError as error:
            raise disk_failure(error) from error
