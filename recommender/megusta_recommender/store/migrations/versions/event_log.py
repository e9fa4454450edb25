"""Keep every event beside the review that counts. Each review so far becomes an event."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, SmallInteger, Text, text

revision = "4"
down_revision = "3"

BYTEWISE = Text().with_variant(Text(collation="C"), "postgresql")
SHARED = "user_key, restaurant_id, until, number, kind, rating, day, arrived, change"


def _shared_columns(*key: str) -> list[Column[Any]]:
    return [
        Column("user_key", BYTEWISE, primary_key=True),
        Column("restaurant_id", BYTEWISE, primary_key=True),
        Column("until", Double, nullable=False, primary_key="until" in key),
        Column("number", BigInteger, nullable=False, primary_key="number" in key),
        Column("kind", SmallInteger, nullable=False),
        Column("rating", Double),
        Column("day", Double),
        Column("utc_offset", Integer),
        Column("arrived", Double, nullable=False),
        Column("change", BigInteger, nullable=False),
        Column("text", BYTEWISE),
    ]


def upgrade() -> None:
    op.create_table(
        "events",
        *_shared_columns("until", "number"),
        Column("first_change", BigInteger, nullable=False),
        Column("is_resend", Boolean, nullable=False),
        Column("status", Text),
        Column("event_id", BYTEWISE),
        Column("request_id", BYTEWISE),
        Column("value", Double),
        sqlite_with_rowid=False,
    )
    op.execute(
        f"INSERT INTO events ({SHARED}, first_change, is_resend) SELECT user_key, restaurant_id, until, "
        "row_number() OVER (ORDER BY change, user_key, restaurant_id), "
        "CASE WHEN rating IS NULL THEN 1 ELSE 0 END, rating, day, arrived, change, change, FALSE FROM reviews"
    )
    op.drop_table("reviews")
    op.create_table("reviews", *_shared_columns(), sqlite_with_rowid=False)
    op.execute(f"INSERT INTO reviews ({SHARED}) SELECT {SHARED} FROM events")
    op.add_column("clock", Column("last_event", BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE clock SET last_event = (SELECT count(*) FROM events)")
    op.create_index("ix_events_change", "events", ["change"])
    op.create_index("ix_events_restaurant", "events", ["restaurant_id", "user_key"])
    op.create_index("ix_events_user", "events", ["user_key", "change"])
    has_id = text("event_id IS NOT NULL")
    op.create_index(
        "ix_events_id", "events", ["event_id", "user_key"], sqlite_where=has_id, postgresql_where=has_id
    )
    if op.get_bind().dialect.name == "postgresql":
        # The planner's statistics would keep a sample of these, out of an erasure's reach.
        for column in "text", "event_id", "request_id":
            op.execute(f"ALTER TABLE events ALTER {column} SET STATISTICS 0")
        op.execute("ALTER TABLE reviews ALTER text SET STATISTICS 0")
