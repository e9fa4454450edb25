"""The store's tables. A change here needs a new file in migrations/versions/, and `REVISION` set to it."""

from sqlalchemy import BigInteger, Boolean, Column, Double, MetaData, Table, Text

REVISION = "1"

metadata = MetaData()

# One row. Every write begins by raising `change`, which locks out other writers until it commits: so change
# numbers are in commit order, and none is used twice.
clock = Table(
    "clock",
    metadata,
    Column("change", BigInteger, nullable=False),
    Column("catalogue", BigInteger, nullable=False),  # the last change that was more than a review
    Column("unscrubbed", Boolean, nullable=False),  # a user was erased since the file was last rewritten
)

# The only table that holds a user's id. The others hold its key.
users = Table(
    "users",
    metadata,
    Column("user_key", Text, primary_key=True),
    Column("user_id", Text, nullable=False),
    sqlite_with_rowid=False,
)

reviews = Table(
    "reviews",
    metadata,
    Column("user_key", Text, primary_key=True),
    Column("restaurant_id", Text, primary_key=True),
    Column("rating", Double),
    Column("day", Double),
    Column("arrived", Double, nullable=False),
    Column("beats_data", Boolean, nullable=False),
    Column("change", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

restaurants = Table(
    "restaurants",
    metadata,
    Column("restaurant_id", Text, primary_key=True),
    Column("record", Text, nullable=False),  # a Restaurant as JSON
    Column("change", BigInteger, nullable=False, index=True),
)

photos = Table(
    "photos",
    metadata,
    Column("restaurant_id", Text, primary_key=True),
    Column("photo_id", Text, primary_key=True),
    Column("digest", Text, nullable=False, index=True),
    Column("user_key", Text, nullable=False, index=True),
    Column("change", BigInteger, nullable=False, index=True),
)

tombstones = Table(
    "tombstones",
    metadata,
    Column("user_key", Text, primary_key=True),
    Column("restaurant_id", Text, primary_key=True),
    Column("photo_id", Text, primary_key=True),
    Column("change", BigInteger, nullable=False, index=True),
    sqlite_with_rowid=False,
)
