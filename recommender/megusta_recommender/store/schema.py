"""Defines the store's tables. A change needs a new file in migrations/versions/, and a new `REVISION`."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
    text,
)

REVISION = "4"


class Escaped(TypeDecorator[str]):
    """Escapes NUL, which an id or a review may hold and PostgreSQL's text cannot."""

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
    Column("last_event", BigInteger, nullable=False, server_default="0"),  # the last `number` given out
)

# The only table that holds a user's id. The others hold its key.
users = Table(
    "users",
    metadata,
    Column("user_key", KEY, primary_key=True),
    Column("user_id", ID, nullable=False),
    sqlite_with_rowid=False,
)


def _review_columns(*key: str) -> list[Column[Any]]:
    """Returns the columns of a `LiveReview` and its user. `key` follows the pair in the primary key."""
    return [
        Column("user_key", KEY, primary_key=True),
        Column("restaurant_id", ID, primary_key=True),
        Column("until", Double, nullable=False, primary_key="until" in key),
        Column("number", BigInteger, nullable=False, primary_key="number" in key),
        Column("kind", SmallInteger, nullable=False),
        Column("rating", Double),
        Column("day", Double),
        Column("utc_offset", Integer),
        Column("arrived", Double, nullable=False),
        Column("change", BigInteger, nullable=False),
        Column("text", ID),
    ]


_HAS_ID = text("event_id IS NOT NULL")

# The log. Readers take in the rows after some change, so an old row's `change` is raised whenever they must
# see it again: when it is cancelled, when its restaurant is put, or with another row of its pair and moment.
events = Table(
    "events",
    metadata,
    *_review_columns("until", "number"),
    Column("first_change", BigInteger, nullable=False),
    Column("is_resend", Boolean, nullable=False),  # it counts as no new event, but it changed the review
    Column("status", Text),  # "cancelled" or "refunded", or null while it counts
    Column("event_id", ID),
    Column("request_id", ID),
    Column("value", Double),
    Index("ix_events_change", "change"),
    Index("ix_events_restaurant", "restaurant_id", "user_key"),
    Index("ix_events_user", "user_key", "change"),
    Index("ix_events_id", "event_id", "user_key", sqlite_where=_HAS_ID, postgresql_where=_HAS_ID),
    sqlite_with_rowid=False,
)

# What each pair's events come to, so that nobody has to replay a regular's thousands. A row changes only
# together with one of its pair's events, and readers find it through that.
reviews = Table("reviews", metadata, *_review_columns(), sqlite_with_rowid=False)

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
