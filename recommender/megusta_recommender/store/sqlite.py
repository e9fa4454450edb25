"""All that the store needs of SQLite in particular."""

from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, text

from megusta_recommender.errors import StoreUnavailable
from megusta_recommender.store.schema import REVISION

PATIENCE = 30  # seconds that a write waits for another


def connect(file: Path) -> Engine:
    """Creates or migrates the database if that is due."""
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": PATIENCE, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,  # they are users' ids, and errors get logged
    )
    event.listen(engine, "connect", _configure)
    # Left to itself, the driver begins no transaction for a read, and two reads would see two states.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    with FileLock(file.with_suffix(".lock")), engine.begin() as connection:
        if _revision(connection) != REVISION:
            _migrate(connection, file)
    return engine


def empty_journal(engine: Engine) -> None:
    """Deleted text stays in the write-ahead log until this is done."""
    _outside_transaction(engine, "PRAGMA wal_checkpoint(TRUNCATE)")


def rewrite(engine: Engine) -> None:
    """`secure_delete` zeroes a deleted row, but not a stale copy left behind when its page was split."""
    _outside_transaction(engine, "VACUUM")
    empty_journal(engine)


def copy(engine: Engine, file: Path) -> None:
    """One file, whole without a journal, made while others write."""
    _outside_transaction(engine, "VACUUM INTO ?", str(file))


def _outside_transaction(engine: Engine, statement: str, *parameters: str) -> None:
    with closing(engine.raw_connection()) as connection, closing(connection.cursor()) as cursor:
        cursor.execute(statement, parameters)


def _configure(connection: Any, _: object) -> None:
    for setting in "journal_mode = WAL", "synchronous = FULL", "secure_delete = ON":
        connection.execute(f"PRAGMA {setting}")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def _migrate(connection: Connection, file: Path) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "megusta_recommender.store:migrations")
    try:
        command.upgrade(config, REVISION)
    except CommandError as error:
        raise StoreUnavailable(f"{file} was written by a newer megusta. Upgrade this one.") from error
