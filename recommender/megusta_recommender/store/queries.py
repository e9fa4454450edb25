"""Reads the store, with statements that are the same in every database."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    Table,
    bindparam,
    case,
    exists,
    false,
    literal_column,
    null,
    select,
    union_all,
)

from megusta_recommender.data.precedence import LiveReview
from megusta_recommender.data.preferences import Preferences
from megusta_recommender.store.records import (
    CatalogueChanges,
    LiveEvent,
    LivePhoto,
    RestaurantEdits,
    Tombstone,
)
from megusta_recommender.store.schema import (
    ID_BATCH,
    KEY,
    clock,
    events,
    photos,
    preferences,
    restaurants,
    reviews,
    tombstones,
    users,
)

# A row of these queries has its role, then `NUMERIC`, then a restaurant's id, and then whatever is added.
ROLES = COUNTED, RESENT, CANCELLED, COUNTING_REVIEW, DELETION = range(5)
NUMERIC = ("number", "kind", "rating", "day", "utc_offset", "arrived", "until", "first_change")
RESTAURANT_ID = len(NUMERIC) + 1  # its position
DETAILS = ("text", "event_id", "status", "request_id", "value")

_KEY, _SINCE = bindparam("key", type_=KEY), bindparam("since", type_=BigInteger)
_ROLE: list[ColumnElement[int]] = [literal_column(str(role)) for role in ROLES]
_EVENT_ROLE = case(
    (events.c.status.is_not(None), _ROLE[CANCELLED]),
    (events.c.is_resend, _ROLE[RESENT]),
    else_=_ROLE[COUNTED],
)


def _rows(table: Table, *added: str) -> Select[Any]:
    role = {events: _EVENT_ROLE, reviews: _ROLE[COUNTING_REVIEW], tombstones: _ROLE[DELETION]}[table]
    return select(role, *(table.c.get(name, null()) for name in (*NUMERIC, "restaurant_id", *added)))


def _of_user(*added: str) -> Any:
    is_new = events.c.user_key == _KEY, events.c.change > _SINCE
    touched = select(events.c.restaurant_id).where(*is_new)
    return union_all(
        _rows(events, *added).where(*is_new),
        _rows(reviews, *added).where(reviews.c.user_key == _KEY, reviews.c.restaurant_id.in_(touched)),
        _rows(tombstones, *added).where(tombstones.c.user_key == _KEY, tombstones.c.change > _SINCE),
    )


# One user's events and deletions after a change, with the reviews that count where those events are.
USER, USER_IN_DETAIL = _of_user(), _of_user(*DETAILS)
# Everyone's events and deletions after a change, with the user's key and id. Events come after a number too.
RECENT = union_all(
    _rows(events, "user_key")
    .add_columns(select(users.c.user_id).where(users.c.user_key == events.c.user_key).scalar_subquery())
    .where(events.c.change > _SINCE, events.c.number > bindparam("after", type_=BigInteger)),
    _rows(tombstones, "user_key", "user_id").where(tombstones.c.change > _SINCE),
)
# A row if there is any event after a change, and one if there is any deletion.
ANY_FEEDBACK = union_all(
    *(select(_ROLE[COUNTED]).where(exists().where(table.c.change > _SINCE)) for table in (events, tombstones))
)
EVERYTHING = _rows(events, "user_key").where(events.c.is_resend == false()), _rows(reviews, "user_key")
REVIEW_TEXTS = select(reviews.c.number, reviews.c.text).where(reviews.c.text.is_not(None))
PREFERENCES = select(preferences.c.record).where(preferences.c.user_key == _KEY)
decode_preferences = msgspec.json.Decoder(Preferences).decode
_CHANGED = union_all(
    *(
        select(table.c.user_key).where(table.c.user_key.in_(bindparam("keys")), table.c.change > _SINCE)
        for table in (events, tombstones)
    )
)


def user_ids(connection: Connection) -> dict[str, str]:
    """Returns the id of each user who has sent feedback, by key and in that order."""
    return dict(connection.execute(users.select().order_by(users.c.user_key)).all())


def changed_among(connection: Connection, keys: Sequence[str], since: int) -> set[str]:
    """Returns those of the user keys that have an event or a deletion after the change `since`."""
    return set(connection.scalars(_CHANGED, {"keys": keys, "since": since}))


def preferences_among(connection: Connection, keys: Sequence[str]) -> dict[str, Preferences]:
    query = select(preferences.c.user_key, preferences.c.record).where(preferences.c.user_key.in_(keys))
    return {key: decode_preferences(record) for key, record in connection.execute(query)}


def events_of(connection: Connection, key: str, user_id: str) -> list[LiveEvent]:
    """Returns the events of the user with this key in the order of their arrival, as sent by `user_id`."""
    query = select(*events.c[(*LiveReview._fields, *LiveEvent._fields[2:])]).filter_by(user_key=key)
    split = len(LiveReview._fields)
    return [
        LiveEvent(user_id, LiveReview._make(row[:split]), *row[split:])
        for row in connection.execute(query.order_by(events.c.number))
    ]


def visitors_of(
    connection: Connection, restaurant_ids: Sequence[str], since: int, limit: int
) -> Sequence[Any]:
    """Returns pairs of a user's id and one of these restaurants, where they have an event after `since`."""
    query = (
        select(users.c.user_id, events.c.restaurant_id)
        .join_from(events, users, users.c.user_key == events.c.user_key)
        .where(events.c.restaurant_id.in_(restaurant_ids), events.c.change > since)
    )
    return connection.execute(query.limit(limit)).all()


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
    for start in range(0, len(wanted), ID_BATCH):
        query = select(photos.c.digest).where(photos.c.digest.in_(wanted[start : start + ID_BATCH]))
        found.update(connection.scalars(query))
    return found


def _photos(connection: Connection, condition: ColumnElement[bool]) -> Iterator[LivePhoto]:
    query = select(*(photos.c[name] for name in LivePhoto._fields)).where(condition)
    return map(LivePhoto._make, connection.execute(query.order_by(photos.c.change, photos.c.photo_id)))
