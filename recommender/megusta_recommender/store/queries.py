"""Reads the store, with statements that are the same in every database."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, null, select, union_all

from megusta_recommender.data.precedence import LiveReview, reviews_that_count
from megusta_recommender.store.records import (
    CatalogueChanges,
    LiveEvent,
    LivePhoto,
    RestaurantEdits,
    Tombstone,
    UserChanges,
)
from megusta_recommender.store.schema import KEY, clock, events, photos, restaurants, tombstones, users

REVIEW_COLUMNS = [events.c[name] for name in LiveReview._fields]
_KEY, _SINCE = bindparam("key", type_=KEY), bindparam("since", type_=BigInteger)
_later = events.alias("later")

# One user's events at each restaurant where they have a new one, as the earlier ones bear on which counts.
# A tombstone comes as an event without a number.
USER = union_all(
    select(events.c.number, *REVIEW_COLUMNS).where(
        events.c.user_key == _KEY,
        events.c.restaurant_id.in_(
            select(_later.c.restaurant_id).where(_later.c.user_key == _KEY, _later.c.change > _SINCE)
        ),
    ),
    select(null(), tombstones.c.restaurant_id, *(null() for _ in REVIEW_COLUMNS[1:])).where(
        tombstones.c.user_key == _KEY, tombstones.c.change > _SINCE
    ),
)
_CHANGED = union_all(
    *(
        select(table.c.user_key).where(table.c.user_key.in_(bindparam("keys")), table.c.change > _SINCE)
        for table in (events, tombstones)
    )
)


def user_changes(rows: Sequence[Any]) -> UserChanges:
    """Derives one user's reviews and deletions from the rows of `USER`."""
    if not rows:
        return UserChanges([], set())
    log = sorted((row for row in rows if row[0] is not None), key=itemgetter(1, 0))
    reviews = reviews_that_count([LiveReview._make(row[1:]) for row in log])
    return UserChanges(reviews, {row[1] for row in rows if row[0] is None})


def all_events(connection: Connection) -> list[LiveEvent]:
    """Returns the whole log, by user's key, restaurant and order of arrival."""
    query = select(users.c.user_id, events.c.utc_offset, events.c.is_resend, *REVIEW_COLUMNS)
    query = query.join(users, users.c.user_key == events.c.user_key).order_by(*events.primary_key)
    return [LiveEvent(row[0], LiveReview._make(row[3:]), *row[1:3]) for row in connection.execute(query)]


def changed_among(connection: Connection, keys: Sequence[str], since: int) -> set[str]:
    """Returns those of the user keys that have an event or a deletion after the change `since`."""
    return set(connection.scalars(_CHANGED, {"keys": keys, "since": since}))


def last_change(connection: Connection) -> int:
    return int(connection.execute(select(clock.c.last_change)).scalar_one())


def catalogue(connection: Connection, since: int) -> CatalogueChanges:
    """Returns the deletions, restaurant edits and uploads that came after the change `since`."""
    edited = select(restaurants.c.record).where(restaurants.c.change > since).order_by(restaurants.c.change)
    return CatalogueChanges(
        last_change(connection),
        set(tombstones_since(connection, since)),
        [msgspec.json.decode(record, type=RestaurantEdits) for record in connection.scalars(edited)],
        list(_photos(connection, photos.c.change > since)),
    )


def photos_up_to(connection: Connection, change: int) -> Iterator[LivePhoto]:
    return _photos(connection, photos.c.change <= change)


def tombstones_since(connection: Connection, change: int) -> dict[Tombstone, int]:
    """Returns the tombstones that came after `change`, each with its own change."""
    query = select(*(tombstones.c[name] for name in ("change", *Tombstone._fields)))
    return {
        Tombstone(*row[1:]): row[0] for row in connection.execute(query.where(tombstones.c.change > change))
    }


def uploaded_among(connection: Connection, digests: set[str]) -> set[str]:
    """Returns those of the digests that some uploaded photo still has."""
    wanted, found = list(digests), set[str]()
    for start in range(0, len(wanted), 10_000):
        query = select(photos.c.digest).where(photos.c.digest.in_(wanted[start : start + 10_000]))
        found.update(connection.scalars(query))
    return found


def _photos(connection: Connection, condition: ColumnElement[bool]) -> Iterator[LivePhoto]:
    query = select(*(photos.c[name] for name in LivePhoto._fields)).where(condition)
    return map(LivePhoto._make, connection.execute(query.order_by(photos.c.change, photos.c.photo_id)))
