"""Bringing a store's tables up to this release's."""

from sqlalchemy import Connection, inspect, text

from megusta_recommender.errors import Conflict
from megusta_recommender.store.schema import REVISION


def revision(connection: Connection) -> str | None:
    """None for a database without the tables."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def migrate(connection: Connection) -> None:
    if revision(connection) == REVISION:
        return
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "megusta_recommender.store:migrations")
    try:
        command.upgrade(config, REVISION)
    except CommandError as error:
        raise Conflict("The live store was written by a newer megusta. Upgrade this one.") from error
