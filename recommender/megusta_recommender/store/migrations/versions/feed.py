"""Keep users' preferences, the operator's controls, and the log of lists with all that follows from it."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

revision = "5"
down_revision = "4"

BYTEWISE = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("clock", Column("last_preference_change", BigInteger, nullable=False, server_default="0"))
    op.add_column("clock", Column("logged_bytes", BigInteger, nullable=False, server_default="0"))
    op.add_column("clock", Column("last_attributed", BigInteger))
    op.create_table(
        "preferences",
        Column("user_key", BYTEWISE, primary_key=True),
        Column("record", Text, nullable=False),
        Column("change", BigInteger, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "controls",
        Column("kind", Text, primary_key=True),
        Column("name", BYTEWISE, primary_key=True),
        Column("record", Text),
        Column("change", BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "lists",
        Column("request_id", BYTEWISE, primary_key=True),
        Column("user_key", BYTEWISE),
        Column("kind", Text, nullable=False),
        Column("version", Text, nullable=False),
        Column("test", BigInteger),
        Column("day", Double, nullable=False),
        Column("moment", Double, nullable=False),
        Column("session", Double),
        Column("depth", Integer, nullable=False),
        Column("is_short", Boolean, nullable=False),
        Column("is_personalized", Boolean, nullable=False),
        Column("restaurant_ids", Text, nullable=False),
        Column("scores", LargeBinary, nullable=False),
        Column("explored", Text),
        Column("logged_bytes", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_lists_user", "lists", ["user_key", "moment"])
    op.create_table(
        "attributions",
        Column("user_key", BYTEWISE, primary_key=True),
        Column("restaurant_id", BYTEWISE, primary_key=True),
        Column("until", Double, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("request_id", BYTEWISE, nullable=False, index=True),
        Column("test", BigInteger),
        Column("shown", Double, nullable=False),
        Column("position", Integer),
        Column("score", Double),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ab_users",
        Column("user_key", BYTEWISE, primary_key=True),
        Column("test", BigInteger, primary_key=True),
        Column("is_tested", Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "exploration",
        Column("restaurant_id", BYTEWISE, primary_key=True),
        Column("shown", BigInteger, nullable=False),
        Column("responses", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        # The planner's statistics would keep a sample of these, out of an erasure's reach.
        op.execute("ALTER TABLE preferences ALTER record SET STATISTICS 0")
        op.execute("ALTER TABLE lists ALTER restaurant_ids SET STATISTICS 0")
