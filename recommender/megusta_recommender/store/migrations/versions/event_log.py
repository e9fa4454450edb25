"""Keep every event in place of one review for each user and restaurant. Each review becomes an event."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

revision = "4"
down_revision = "3"

BYTEWISE = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "events",
        Column("user_key", BYTEWISE, primary_key=True),
        Column("restaurant_id", BYTEWISE, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("rating", Double),
        Column("day", Double),
        Column("utc_offset", Integer),
        Column("arrived", Double, nullable=False),
        Column("until", Double, nullable=False),
        Column("is_resend", Boolean, nullable=False),
        Column("change", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO events SELECT user_key, restaurant_id, change << 24, "
        "CASE WHEN rating IS NULL THEN 'visit' ELSE 'review' END, "
        "rating, day, NULL, arrived, until, FALSE, change FROM reviews"
    )
    op.drop_table("reviews")
    op.create_index("ix_events_change", "events", ["change"])
    op.create_index("ix_events_restaurant", "events", ["restaurant_id", "user_key"])
    op.create_index("ix_events_user", "events", ["user_key", "change"])
