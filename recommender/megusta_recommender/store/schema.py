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
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
    text,
)

REVISION = "5"
ID_BATCH = 10_000  # ids in one statement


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
    Column("last_preference_change", BigInteger, nullable=False, server_default="0"),
    Column("logged_bytes", BigInteger, nullable=False, server_default="0"),  # of all lists ever logged
    Column("last_attributed", BigInteger),  # the change whose events were; null before the first list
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
    # The migration makes it partial in PostgreSQL too. To say so here would import that dialect for SQLite.
    Index("ix_events_id", "event_id", "user_key", sqlite_where=_HAS_ID),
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

preferences = Table(
    "preferences",
    metadata,
    Column("user_key", KEY, primary_key=True),
    Column("record", Text, nullable=False),  # Preferences as JSON
    Column("change", BigInteger, nullable=False, index=True),
    sqlite_with_rowid=False,
)

# See controls.py. A deleted one keeps its row, with no record, so that readers learn of that.
controls = Table(
    "controls",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", ID, primary_key=True),
    Column("record", Text),
    Column("change", BigInteger, nullable=False, index=True),
)

# The log of lists. This table and those below are written outside the numbered changes, and not mirrored.
lists = Table(
    "lists",
    metadata,
    Column("request_id", ID, primary_key=True),
    Column("user_key", KEY),
    Column("kind", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("test", BigInteger),  # the number of the A/B test that it was part of
    Column("day", Double, nullable=False),  # when it was asked for
    Column("moment", Double, nullable=False),  # its `at`, or else the same
    Column("session", Double),  # for a user's recommendations, the moment of the first in that session
    Column("depth", Integer, nullable=False),  # how many restaurants the pages before it held
    Column("is_short", Boolean, nullable=False),
    Column("is_personalized", Boolean, nullable=False),
    Column("restaurant_ids", Text, nullable=False),  # as JSON
    Column("scores", LargeBinary, nullable=False),  # as float32
    Column("explored", Text),  # those of the ids that were, as JSON
    Column("logged_bytes", BigInteger, nullable=False),  # the clock's, once it was written
    Index("ix_lists_user", "user_key", "moment"),
    sqlite_with_rowid=False,
)

# The list that led to an event. Its key is the event's.
attributions = Table(
    "attributions",
    metadata,
    Column("user_key", KEY, primary_key=True),
    Column("restaurant_id", ID, primary_key=True),
    Column("until", Double, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("request_id", ID, nullable=False, index=True),
    Column("test", BigInteger),
    Column("shown", Double, nullable=False),  # the list's day
    Column("position", Integer),  # null if the list did not hold the restaurant
    Column("score", Double),
    sqlite_with_rowid=False,
)

# Who was given a list in an A/B test. Unlike the lists, they stay for as long as the test does.
ab_users = Table(
    "ab_users",
    metadata,
    Column("user_key", KEY, primary_key=True),
    Column("test", BigInteger, primary_key=True),
    Column("is_tested", Boolean, nullable=False),
    sqlite_with_rowid=False,
)

# How often a restaurant was given a slot to be explored in, and how many users responded to that.
exploration = Table(
    "exploration",
    metadata,
    Column("restaurant_id", ID, primary_key=True),
    Column("shown", BigInteger, nullable=False),
    Column("responses", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
