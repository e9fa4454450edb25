"""Locks across machines, with PostgreSQL's advisory locks. A lock ends with its connection."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from megusta_common.errors import StoreUnavailable
from megusta_recommender.store.postgres import SCHEMA, Address

# The server frees the lock of a machine that has vanished within a minute, and leaves an idle holder alone.
_SETTINGS = """
SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
    ('tcp_keepalives_idle', '20'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
    ('idle_session_timeout', '0'), ('statement_timeout', '0'), ('lock_timeout', %s)
) AS wanted (name, value) USING (name)
"""


class AdvisoryLock:
    """One holding of a lock. Entering raises TimeoutError after `patience` seconds, if that is given."""

    def __init__(self, address: Address, name: str, patience: float | None = None) -> None:
        self._address, self._name = address, f"{SCHEMA} {name}"
        self._milliseconds = 0 if patience is None else max(round(patience * 1000), 1)
        self._connection: psycopg.Connection[Any]

    def __enter__(self) -> "AdvisoryLock":
        with self._worded():
            self._connection = psycopg.connect(**self._address.parameters, autocommit=True)
            try:
                self._connection.execute(_SETTINGS, [str(self._milliseconds)])
                self._connection.execute("SELECT pg_advisory_lock(hashtext(%s))", [self._name])
            except BaseException:
                self._connection.close()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def require_held(self) -> None:
        with self._worded():
            self._connection.execute("SELECT 1")

    def renew(self) -> None:
        """Takes the lock again if it was lost, as when the database was restarted."""
        try:
            self.require_held()
        except StoreUnavailable:
            self._connection.close()
            self.__enter__()

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except psycopg.errors.LockNotAvailable:
            raise TimeoutError(f"another process holds the lock {self._name!r}") from None
        except psycopg.Error as error:
            raise self._address.failure(error) from None
