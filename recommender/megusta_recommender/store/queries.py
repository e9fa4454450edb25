"""The reads that are the same in every database."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, Table, bindparam, null, select, union_all

from megusta_recommender.store.records import (
    CatalogueChanges,
    LivePhoto,
    LiveReview,
    RestaurantEdits,
    Tombstone,
    UserChanges,
)
from megusta_recommender.store.schema import clock, photos, restaurants, reviews, tombstones

REVIEW_COLUMNS = [reviews.c[name] for name in LiveReview._fields]


def _of_user(table: Table, *columns: ColumnElement[Any]) -> Select[Any]:
    return select(*columns).where(table.c.user_key == bindparam("key"), table.c.change > bindparam("since"))


# A tombstone comes as a review that never arrived.
USER = union_all(
    _of_user(reviews, *REVIEW_COLUMNS),
    _of_user(tombstones, tombstones.c.restaurant_id, *(null() for _ in REVIEW_COLUMNS[1:])),
)
_CHANGED = union_all(
    *(
        select(table.c.user_key).where(
            table.c.user_key.in_(bindparam("keys")), table.c.change > bindparam("since")
        )
        for table in (reviews, tombstones)
    )
)


def user_changes(rows: Sequence[Any]) -> UserChanges:
    """From the rows of `USER`."""
    written = [LiveReview(*row) for row in rows if row[3] is not None]
    return UserChanges(written, {row[0] for row in rows if row[3] is None})


def changed_among(connection: Connection, keys: Sequence[str], since: int) -> set[str]:
    """The keys for which `USER` has rows."""
    return set(connection.scalars(_CHANGED, {"keys": keys, "since": since}))


def last_change(connection: Connection) -> int:
    return int(connection.execute(select(clock.c.last_change)).scalar_one())


def catalogue(connection: Connection, since: int) -> CatalogueChanges:
    edited = select(restaurants.c.record).where(restaurants.c.change > since).order_by(restaurants.c.change)
    return CatalogueChanges(
        last_change(connection),
        set(tombstones_since(connection, since)),
        [msgspec.json.decode(record, type=RestaurantEdits) for record in connection.scalars(edited)],
        list(_photos(connection, photos.c.change > since)),
    )


def photos_until(connection: Connection, change: int) -> Iterator[LivePhoto]:
    return _photos(connection, photos.c.change <= change)


def tombstones_since(connection: Connection, change: int) -> dict[Tombstone, int]:
    """Each with its change."""
    query = select(*(tombstones.c[name] for name in ("change", *Tombstone._fields)))
    return {
        Tombstone(*row[1:]): row[0] for row in connection.execute(query.where(tombstones.c.change > change))
    }


def uploaded_among(connection: Connection, digests: set[str]) -> set[str]:
    listed, found = list(digests), set[str]()
    for start in range(0, len(listed), 10_000):
        query = select(photos.c.digest).where(photos.c.digest.in_(listed[start : start + 10_000]))
        found.update(connection.scalars(query))
    return found


def _photos(connection: Connection, condition: ColumnElement[bool]) -> Iterator[LivePhoto]:
    query = select(*(photos.c[name] for name in LivePhoto._fields)).where(condition)
    return map(LivePhoto._make, connection.execute(query.order_by(photos.c.change, photos.c.photo_id)))
