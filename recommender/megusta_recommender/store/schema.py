"""The store's tables. A change here needs a new file in migrations/versions/, and `REVISION` set to it."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "3"


class Escaped(TypeDecorator[str]):
    """An id may hold any character, and PostgreSQL's text cannot hold NUL."""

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
    Column("last_catalogue_change", BigInteger, nullable=False),  # the last that was more than a review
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

reviews = Table(
    "reviews",
    metadata,
    Column("user_key", KEY, primary_key=True),
    Column("restaurant_id", ID, primary_key=True),
    Column("rating", Double),
    Column("day", Double),
    Column("arrived", Double, nullable=False),
    Column("until", Double, nullable=False, server_default="0"),
    Column("change", BigInteger, nullable=False, index=True),
    Index("ix_reviews_restaurant", "restaurant_id", "user_key"),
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
