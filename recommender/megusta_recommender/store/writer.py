"""The statements of one change to the store."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, select

from megusta_common.errors import NotFound
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.store.queries import REVIEW_COLUMNS
from megusta_recommender.store.records import LivePhoto, LiveReview, RestaurantEdits, Tombstone
from megusta_recommender.store.schema import clock, photos, restaurants, reviews, tombstones, users
from megusta_recommender.store.user_keys import UserKeys

Pair = tuple[str, str]  # a user's key and a restaurant's id

PAIRS_A_QUERY = 50  # it looks up each of their users with each of their restaurants

_REVIEWS = select(reviews.c.user_key, *REVIEW_COLUMNS).where(
    reviews.c.user_key.in_(bindparam("keys")), reviews.c.restaurant_id.in_(bindparam("restaurants"))
)
_KNOWN = select(users.c.user_key).where(users.c.user_key.in_(bindparam("keys")))


def delete_covered(connection: Connection, tombstone: Tombstone, change: int) -> set[str]:
    """Deletes the rows up to `change` that it covers, and returns the digests of the photos among them."""
    named = {name: value for name, value in tombstone._asdict().items() if value}
    covered = [restaurants] if tombstone.is_of_restaurant else []
    if tombstone.user_key:
        covered = [reviews, tombstones] if tombstone.is_erasure else [reviews]
    for table in covered:
        connection.execute(table.delete().filter_by(**named).where(table.c.change <= change))
    shown = photos.delete().filter_by(**named).where(photos.c.change <= change)
    return set(connection.scalars(shown.returning(photos.c.digest)))


class Writer:
    def __init__(self, connection: Connection, change: int, user_key: UserKeys) -> None:
        self.connection, self.change, self._user_key = connection, change, user_key
        self.applied_tombstones: list[Tombstone] = []

    def put_reviews(self, sent: Sequence[tuple[str, LiveReview]]) -> None:
        """In order, each with its user's id. One that loses to the stored one changes nothing."""
        keys = {user_id: self._user_key(user_id) for user_id, _ in sent}
        stored = self._reviews([(keys[user_id], new.restaurant_id) for user_id, new in sent])
        winners: dict[Pair, LiveReview] = {}
        for user_id, new in sent:
            pair = keys[user_id], new.restaurant_id
            old = winners.get(pair) or stored.get(pair)
            if (kept := new.after(old) if old else new) != old:
                winners[pair] = kept
        rows = [
            {"user_key": key, "change": self.change, **new._asdict()} for (key, _), new in winners.items()
        ]
        self._delete(reviews, [row for pair, row in zip(winners, rows, strict=True) if pair in stored])
        self._insert(reviews, rows)
        known = set(self.connection.scalars(_KNOWN, {"keys": list(keys.values())}))
        self._insert(
            users, [{"user_key": key, "user_id": id_} for id_, key in keys.items() if key not in known]
        )

    def put_restaurant(self, restaurant: Restaurant) -> None:
        old = self._edits(restaurant.restaurant_id)
        if not old or not old.is_put:
            # Trainings passed over the reviews of a restaurant unknown to them, so these count as new.
            own = reviews.update().filter_by(restaurant_id=restaurant.restaurant_id)
            self.connection.execute(own.values(change=self.change))
        fields = (name for name in Restaurant.__struct_fields__ if name != "restaurant_id")
        self._put_edits(RestaurantEdits(restaurant, dict.fromkeys(fields, self.change), is_put=True))

    def patch_restaurant(self, restaurant_id: str, values: Mapping[str, Any]) -> None:
        if not (old := self._edits(restaurant_id)):
            if self._holds(tombstones, **Tombstone(restaurant_id=restaurant_id)._asdict()):
                raise NotFound(f"There is no restaurant {restaurant_id!r}.")  # it was deleted just now
            old = RestaurantEdits(Restaurant(restaurant_id), {}, is_put=False)
        changes = old.changes | dict.fromkeys(values, self.change)
        self._put_edits(RestaurantEdits(msgspec.structs.replace(old.values, **values), changes, old.is_put))

    def add_photo(self, photo: LivePhoto) -> None:
        same = {"restaurant_id": photo.restaurant_id, "digest": photo.digest, "user_key": photo.user_key}
        if not self._holds(photos, **same):
            self._put_in_catalogue(photos, **photo._asdict())

    def apply_tombstone(self, tombstone: Tombstone) -> set[str]:
        """Deletes the rows that it covers, and returns the digests of the photos among them."""
        digests = delete_covered(self.connection, tombstone, self.change)
        if tombstone.is_erasure:
            self._delete(users, [{"user_key": tombstone.user_key}])
            self.connection.execute(clock.update().values(unscrubbed=True))
        self._put_in_catalogue(tombstones, **tombstone._asdict())
        self.applied_tombstones.append(tombstone)
        return digests

    def number_after(self, change: int) -> None:
        self.change = max(self.change, change + 1)
        self.connection.execute(clock.update().values(last_change=self.change))

    def _reviews(self, pairs: list[Pair]) -> dict[Pair, LiveReview]:
        found = {}
        for start in range(0, len(pairs), PAIRS_A_QUERY):
            keys, restaurant_ids = zip(*pairs[start : start + PAIRS_A_QUERY], strict=True)
            for key, *review in self.connection.execute(
                _REVIEWS, {"keys": keys, "restaurants": restaurant_ids}
            ):
                found[key, review[0]] = LiveReview(*review)
        return found

    def _edits(self, restaurant_id: str) -> RestaurantEdits | None:
        record = self.connection.scalar(select(restaurants.c.record).filter_by(restaurant_id=restaurant_id))
        return None if record is None else msgspec.json.decode(record, type=RestaurantEdits)

    def _put_edits(self, edits: RestaurantEdits) -> None:
        record = msgspec.json.encode(edits).decode()
        self._put_in_catalogue(restaurants, restaurant_id=edits.restaurant_id, record=record)

    def _holds(self, table: Table, **key: str) -> bool:
        return self.connection.execute(table.select().filter_by(**key)).first() is not None

    def _put_in_catalogue(self, table: Table, **row: str) -> None:
        self._delete(table, [row])  # unlike an upsert, this is the same in every database
        self._insert(table, [{**row, "change": self.change}])
        self.connection.execute(clock.update().values(last_catalogue_change=self.change))

    def _delete(self, table: Table, rows: list[dict[str, Any]]) -> None:
        """Any rows with the same keys."""
        if rows:
            same = (column == bindparam(column.name) for column in table.primary_key)
            self.connection.execute(table.delete().where(*same), rows)

    def _insert(self, table: Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(table.insert(), rows)
