"""Writes one change to the store."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, exists, select

from megusta_common.errors import NotFound
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.preferences import Preferences
from megusta_recommender.store.controls import Kind
from megusta_recommender.store.event_writer import EventWriter
from megusta_recommender.store.records import LiveEvent, LivePhoto, RestaurantEdits, Tombstone
from megusta_recommender.store.schema import (
    ab_users,
    attributions,
    clock,
    controls,
    events,
    exploration,
    lists,
    photos,
    preferences,
    restaurants,
    reviews,
    tombstones,
    users,
)
from megusta_recommender.store.user_keys import UserKeys


def delete_covered(connection: Connection, tombstone: Tombstone, change: int) -> set[str]:
    """Deletes a tombstone's rows up to `change`, and returns the digests of the photos among them."""
    key = {name: value for name, value in tombstone._asdict().items() if value}
    covered = [restaurants] if tombstone.deletes_restaurant else []
    if tombstone.user_key:
        covered = [events, reviews, tombstones, preferences] if tombstone.is_erasure else [events, reviews]
    for table in covered:
        connection.execute(table.delete().filter_by(**key).where(table.c.change <= change))
    if tombstone.user_key:
        for table in (attributions, lists, ab_users) if tombstone.is_erasure else (attributions,):
            connection.execute(table.delete().filter_by(**key))
    if tombstone.is_erasure:  # a mirror may have later events of theirs already
        has_events = exists().where(events.c.user_key == tombstone.user_key)
        connection.execute(users.delete().filter_by(**key).where(~has_events))
    delete_photos = photos.delete().filter_by(**key).where(photos.c.change <= change)
    return set(connection.scalars(delete_photos.returning(photos.c.digest)))


class Writer:
    """Makes the statements of one change, within the transaction that `Store.writing` holds."""

    def __init__(self, connection: Connection, change: int, user_key: UserKeys) -> None:
        self.connection, self.change, self._user_key = connection, change, user_key
        self.applied_tombstones: list[Tombstone] = []

    def append_events(self, sent: Sequence[LiveEvent]) -> None:
        """Appends a batch in order, and takes back the events that it cancels."""
        if sent:
            EventWriter(self.connection, self.change, self._user_key).write(sent)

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

    def put_preferences(self, user_id: str, stated: Preferences) -> None:
        key = self._user_key(user_id)
        self._put(preferences, user_key=key, record=msgspec.json.encode(stated).decode())
        self.connection.execute(clock.update().values(last_preference_change=self.change))
        if not self._has_row(users, user_key=key):
            self.connection.execute(users.insert(), {"user_key": key, "user_id": user_id})

    def put_control(self, kind: Kind, name: str, record: object) -> None:
        """Sets a rule, a test, the settings or an opening. A record of None deletes it."""
        text = None if record is None else msgspec.json.encode(record).decode()
        self._put_in_catalogue(controls, kind=kind, name=name, record=text)

    def mark_opened(self, restaurant_id: str, day: float) -> None:
        """Records that a restaurant is new, and forgets what exploring an earlier one of its id showed."""
        self.put_control("opening", restaurant_id, day)
        self.connection.execute(exploration.delete().filter_by(restaurant_id=restaurant_id))

    def forget_test(self, number: int) -> None:
        """Deletes what was counted for an A/B test."""
        self.connection.execute(ab_users.delete().filter_by(test=number))
        self.connection.execute(attributions.update().filter_by(test=number).values(test=None))

    def reassign(self, old_key: str, new_key: str) -> None:
        """Gives one user's lists and uploads to another, and their arm in tests that the other is not in."""
        self.connection.execute(lists.update().filter_by(user_key=old_key).values(user_key=new_key))
        joined = list(self.connection.scalars(select(ab_users.c.test).filter_by(user_key=new_key)))
        arms = ab_users.update().filter_by(user_key=old_key).where(ab_users.c.test.not_in(joined))
        self.connection.execute(arms.values(user_key=new_key))
        uploads = photos.update().filter_by(user_key=old_key)
        self.connection.execute(uploads.values(user_key=new_key, change=self.change))

    def apply_tombstone(self, tombstone: Tombstone) -> set[str]:
        """Stores a tombstone, deletes its rows, and returns the digests of the photos among them."""
        digests = delete_covered(self.connection, tombstone, self.change)
        if tombstone.is_erasure:
            self.connection.execute(clock.update().values(unscrubbed=True))
        self._put_in_catalogue(tombstones, **tombstone._asdict())
        self.applied_tombstones.append(tombstone)
        return digests

    def number_after(self, change: int) -> None:
        """Moves this change to a number after `change`, if it does not have one already."""
        self.change = max(self.change, change + 1)
        self.connection.execute(clock.update().values(last_change=self.change))

    def _read_edits(self, restaurant_id: str) -> RestaurantEdits | None:
        record = self.connection.scalar(select(restaurants.c.record).filter_by(restaurant_id=restaurant_id))
        return None if record is None else msgspec.json.decode(record, type=RestaurantEdits)

    def _put_edits(self, edits: RestaurantEdits) -> None:
        record = msgspec.json.encode(edits).decode()
        self._put_in_catalogue(restaurants, restaurant_id=edits.restaurant_id, record=record)

    def _has_row(self, table: Table, **key: str) -> bool:
        return self.connection.execute(table.select().filter_by(**key)).first() is not None

    def _put_in_catalogue(self, table: Table, **row: str | None) -> None:
        self._put(table, **row)
        self.connection.execute(clock.update().values(last_catalogue_change=self.change))

    def _put(self, table: Table, **row: str | None) -> None:
        key = {column.name: row[column.name] for column in table.primary_key}
        self.connection.execute(table.delete().filter_by(**key))  # an upsert differs between databases
        self.connection.execute(table.insert(), {**row, "change": self.change})
