"""Bringing a store's tables up to this release's."""

from sqlalchemy import Connection, inspect, text

from megusta_common.errors import Conflict
from megusta_recommender.store.rekeying import Rekeying
from megusta_recommender.store.schema import REVISION


def revision(connection: Connection) -> str | None:
    """None for a database without the tables."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def refuse_newer(found: str | None) -> None:
    if found and int(found) > int(REVISION):
        raise Conflict("The live store was written by a newer megusta. Upgrade this one.")


def migrate(connection: Connection, rekeying: Rekeying | None = None) -> None:
    """A store that has rows needs `rekeying`."""
    if revision(connection) == REVISION:
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "rekeying": rekeying})
    config.set_main_option("script_location", "megusta_recommender.store:migrations")
    command.upgrade(config, REVISION)
