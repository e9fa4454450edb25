"""Writes one change to the store."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, select

from megusta_common.errors import NotFound
from megusta_recommender.data.dataset import SECONDS_A_DAY, Restaurant
from megusta_recommender.data.precedence import LiveReview
from megusta_recommender.store.queries import REVIEW_COLUMNS
from megusta_recommender.store.records import LiveEvent, LivePhoto, RestaurantEdits, Tombstone
from megusta_recommender.store.schema import clock, events, photos, restaurants, tombstones, users
from megusta_recommender.store.user_keys import UserKeys

Pair = tuple[str, str]  # a user's key and a restaurant's id

PAIRS_PER_QUERY = 50  # it looks up each of their users with each of their restaurants
RESEND_DAYS = 600 / SECONDS_A_DAY  # within ten minutes, an equal event without a date is the same one
BATCH_BITS = 24  # an event's number is its change, and then this many bits for its position in the batch

_LOGS = (
    select(events.c.user_key, events.c.is_resend, *REVIEW_COLUMNS)
    .where(events.c.user_key.in_(bindparam("keys")), events.c.restaurant_id.in_(bindparam("restaurants")))
    .order_by(*events.primary_key)
)
_KNOWN_USERS = select(users.c.user_key).where(users.c.user_key.in_(bindparam("keys")))


def delete_covered(connection: Connection, tombstone: Tombstone, change: int) -> set[str]:
    """Deletes a tombstone's rows up to `change`, and returns the digests of the photos among them."""
    key = {name: value for name, value in tombstone._asdict().items() if value}
    covered = [restaurants] if tombstone.deletes_restaurant else []
    if tombstone.user_key:
        covered = [events, tombstones] if tombstone.is_erasure else [events]
    for table in covered:
        connection.execute(table.delete().filter_by(**key).where(table.c.change <= change))
    delete_photos = photos.delete().filter_by(**key).where(photos.c.change <= change)
    return set(connection.scalars(delete_photos.returning(photos.c.digest)))


class PairLog:
    """Replays one user's events at one restaurant, to tell what the next one changes."""

    def __init__(self) -> None:
        self.review: LiveReview | None = None  # the one that counts
        self._arrivals: dict[tuple[float | None, float | None], float] = {}  # by rating and date

    def is_resend(self, event: LiveReview) -> bool:
        """Tells whether the log has this event already. An event's kind follows from its rating."""
        arrived = self._arrivals.get((event.rating, event.day))
        return arrived is not None and (event.day is not None or event.arrived - arrived <= RESEND_DAYS)

    def add(self, event: LiveReview, is_resend: bool) -> None:
        self.review = self.review.followed_by(event) if self.review else event
        if not is_resend:
            self._arrivals[event.rating, event.day] = event.arrived


class Writer:
    """Makes the statements of one change, within the transaction that `Store.writing` holds."""

    def __init__(self, connection: Connection, change: int, user_key: UserKeys) -> None:
        self.connection, self.change, self._user_key = connection, change, user_key
        self.applied_tombstones: list[Tombstone] = []

    def append_events(self, sent: Sequence[LiveEvent]) -> None:
        """Appends a batch in order. One that was sent before is appended only if it changes the review."""
        keys = {event.user_id: self._user_key(event.user_id) for event in sent}
        logs = self._logs(sorted({(keys[event.user_id], event.review.restaurant_id) for event in sent}))
        rows = []
        for number, (user_id, event, utc_offset, _) in enumerate(sent, self.change << BATCH_BITS):
            log = logs[keys[user_id], event.restaurant_id]
            before, is_resend = log.review, log.is_resend(event)
            log.add(event, is_resend)
            if not is_resend or log.review != before:
                kind = "visit" if event.rating is None else "review"
                row = {"user_key": keys[user_id], "number": number, "kind": kind, "utc_offset": utc_offset}
                rows.append(row | event._asdict() | {"is_resend": is_resend, "change": self.change})
        self._insert(events, rows)
        known = set(self.connection.scalars(_KNOWN_USERS, {"keys": list(keys.values())}))
        new_users = [{"user_key": key, "user_id": id_} for id_, key in keys.items() if key not in known]
        self._insert(users, new_users)

    def put_restaurant(self, restaurant: Restaurant) -> None:
        """Sets every field of a restaurant, and adds the restaurant if it is new."""
        old = self._read_edits(restaurant.restaurant_id)
        if not old or not old.is_put:
            # Trainings passed over the events of a restaurant unknown to them, so these count as new.
            waiting = events.update().filter_by(restaurant_id=restaurant.restaurant_id)
            self.connection.execute(waiting.values(change=self.change))
        fields = (name for name in Restaurant.__struct_fields__ if name != "restaurant_id")
        self._put_edits(RestaurantEdits(restaurant, dict.fromkeys(fields, self.change), is_put=True))

    def patch_restaurant(self, restaurant_id: str, values: Mapping[str, Any]) -> None:
        """Sets only the given fields of a restaurant."""
        if not (old := self._read_edits(restaurant_id)):
            if self._has_row(tombstones, **Tombstone(restaurant_id=restaurant_id)._asdict()):
                raise NotFound(f"There is no restaurant {restaurant_id!r}.")  # it was deleted just now
            old = RestaurantEdits(Restaurant(restaurant_id), {}, is_put=False)
        changes = old.changes | dict.fromkeys(values, self.change)
        self._put_edits(RestaurantEdits(msgspec.structs.replace(old.values, **values), changes, old.is_put))

    def add_photo(self, photo: LivePhoto) -> None:
        """Records an upload, unless its user has sent the same content for that restaurant before."""
        same = {"restaurant_id": photo.restaurant_id, "digest": photo.digest, "user_key": photo.user_key}
        if not self._has_row(photos, **same):
            self._put_in_catalogue(photos, **photo._asdict())

    def apply_tombstone(self, tombstone: Tombstone) -> set[str]:
        """Stores a tombstone, deletes its rows, and returns the digests of the photos among them."""
        digests = delete_covered(self.connection, tombstone, self.change)
        if tombstone.is_erasure:
            self.connection.execute(users.delete().filter_by(user_key=tombstone.user_key))
            self.connection.execute(clock.update().values(unscrubbed=True))
        self._put_in_catalogue(tombstones, **tombstone._asdict())
        self.applied_tombstones.append(tombstone)
        return digests

    def number_after(self, change: int) -> None:
        """Moves this change to a number after `change`, if it does not have one already."""
        self.change = max(self.change, change + 1)
        self.connection.execute(clock.update().values(last_change=self.change))

    def _logs(self, pairs: list[Pair]) -> dict[Pair, PairLog]:
        """Replays the stored events of these pairs."""
        logs = {}
        for start in range(0, len(pairs), PAIRS_PER_QUERY):
            keys, restaurant_ids = zip(*(chunk := pairs[start : start + PAIRS_PER_QUERY]), strict=True)
            found = {pair: PairLog() for pair in chunk}
            for row in self.connection.execute(_LOGS, {"keys": keys, "restaurants": restaurant_ids}):
                if log := found.get((row[0], row[2])):
                    log.add(LiveReview._make(row[2:]), is_resend=row[1])
            logs.update(found)
        return logs

    def _read_edits(self, restaurant_id: str) -> RestaurantEdits | None:
        record = self.connection.scalar(select(restaurants.c.record).filter_by(restaurant_id=restaurant_id))
        return None if record is None else msgspec.json.decode(record, type=RestaurantEdits)

    def _put_edits(self, edits: RestaurantEdits) -> None:
        record = msgspec.json.encode(edits).decode()
        self._put_in_catalogue(restaurants, restaurant_id=edits.restaurant_id, record=record)

    def _has_row(self, table: Table, **key: str) -> bool:
        return self.connection.execute(table.select().filter_by(**key)).first() is not None

    def _put_in_catalogue(self, table: Table, **row: str) -> None:
        key = {column.name: row[column.name] for column in table.primary_key}
        self.connection.execute(table.delete().filter_by(**key))  # an upsert differs between databases
        self._insert(table, [{**row, "change": self.change}])
        self.connection.execute(clock.update().values(last_catalogue_change=self.change))

    def _insert(self, table: Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(table.insert(), rows)
