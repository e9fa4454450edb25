"""Makes the two kinds of insert that are written differently for SQLite and for PostgreSQL."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Table


def dialect_insert(dialect: str, table: Table) -> Any:
    """Returns an insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


def append_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Inserts tuples of all the table's columns on the bare driver, in a third of SQLAlchemy's time."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        driver.executemany(f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(table.c))})", rows)
        return
    with driver.cursor().copy(f"COPY {connection.schema_for_object(table)}.{table.name} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
