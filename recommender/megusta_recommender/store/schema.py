"""Defines the store's tables. A change needs a new file in migrations/versions/, and a new `REVISION`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "4"


class Escaped(TypeDecorator[str]):
    """Escapes NUL, which an id may hold and PostgreSQL's text cannot."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\1", "\1\2").replace("\0", "\1\1")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\1\1", "\0").replace("\1\2", "\1")


# In SQLite's order, so that a training sees the same rows from either store.
KEY = Text().with_variant(Text(collation="C"), "postgresql")
ID = Text().with_variant(Escaped(collation="C"), "postgresql")

metadata = MetaData()

# One row. Every write begins by raising `last_change`, which locks out other writers until it commits: so
# change numbers are in commit order, and none is used twice.
clock = Table(
    "clock",
    metadata,
    Column("last_change", BigInteger, nullable=False),
    Column("last_catalogue_change", BigInteger, nullable=False),  # the last that was more than feedback
    Column("unscrubbed", Boolean, nullable=False),  # a user was erased since the file was last rewritten
    Column("identity", Text, nullable=False, server_default=""),  # a write needs the one that HOME recorded
)

# The only table that holds a user's id. The others hold its key.
users = Table(
    "users",
    metadata,
    Column("user_key", KEY, primary_key=True),
    Column("user_id", ID, nullable=False),
    sqlite_with_rowid=False,
)

# Feedback only appends to this log. Deletions remove rows, and a new restaurant raises their `change`.
events = Table(
    "events",
    metadata,
    Column("user_key", KEY, primary_key=True),
    Column("restaurant_id", ID, primary_key=True),
    Column("number", BigInteger, primary_key=True),  # rises with the order of arrival
    Column("kind", Text, nullable=False),  # "review" or "visit"
    Column("rating", Double),
    Column("day", Double),
    Column("utc_offset", Integer),  # in seconds, if the date was sent with one
    Column("arrived", Double, nullable=False),
    Column("until", Double, nullable=False),
    Column("is_resend", Boolean, nullable=False),  # it counts as no new event, but it changed the review
    Column("change", BigInteger, nullable=False, index=True),
    Index("ix_events_restaurant", "restaurant_id", "user_key"),
    Index("ix_events_user", "user_key", "change"),
    sqlite_with_rowid=False,
)

restaurants = Table(
    "restaurants",
    metadata,
    Column("restaurant_id", ID, primary_key=True),
    Column("record", Text, nullable=False),  # RestaurantEdits as JSON
    Column("change", BigInteger, nullable=False, index=True),
)

photos = Table(
    "photos",
    metadata,
    Column("restaurant_id", ID, primary_key=True),
    Column("photo_id", ID, primary_key=True),
    Column("digest", Text, nullable=False, index=True),
    Column("user_key", Text, nullable=False, index=True),
    Column("change", BigInteger, nullable=False, index=True),
)

tombstones = Table(
    "tombstones",
    metadata,
    Column("user_key", KEY, primary_key=True),
    Column("restaurant_id", ID, primary_key=True),
    Column("photo_id", ID, primary_key=True),
    Column("change", BigInteger, nullable=False, index=True),
    sqlite_with_rowid=False,
)
