"""The statements of one change to the store."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, select

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.store.queries import REVIEW_COLUMNS
from megusta_recommender.store.records import LivePhoto, LiveReview, Tombstone, user_key
from megusta_recommender.store.schema import clock, photos, restaurants, reviews, tombstones, users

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
    def __init__(self, connection: Connection, change: int) -> None:
        self.connection, self.change = connection, change
        self.buried: list[Tombstone] = []

    def put_reviews(self, sent: Sequence[tuple[str, LiveReview]]) -> None:
        """In order, each with its user's id. One that repeats or loses to the stored one changes nothing."""
        keys = {user_id: user_key(user_id) for user_id, _ in sent}
        stored = self._reviews([(keys[user_id], new.restaurant_id) for user_id, new in sent])
        winners: dict[Pair, LiveReview] = {}
        for user_id, new in sent:
            pair = keys[user_id], new.restaurant_id
            old = winners.get(pair) or stored.get(pair)
            if old is None:
                winners[pair] = new
            elif (new.rating, new.day) != (old.rating, old.day) and new.replaces(old.opinion):
                winners[pair] = new._replace(beats_data=new.beats_data or old.beats_data)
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
        named = {"restaurant_id": restaurant.restaurant_id}
        if not self._holds(restaurants, **named):
            # Trainings passed over the reviews of a restaurant unknown to them, so these count as new.
            self.connection.execute(reviews.update().filter_by(**named).values(change=self.change))
        self._put_in_catalogue(restaurants, **named, record=msgspec.json.encode(restaurant).decode())

    def add_photo(self, photo: LivePhoto) -> None:
        if not self._holds(photos, restaurant_id=photo.restaurant_id, photo_id=photo.photo_id):
            self._put_in_catalogue(photos, **photo._asdict())

    def bury(self, tombstone: Tombstone) -> set[str]:
        """Deletes the rows that it covers, and returns the digests of the photos among them."""
        digests = delete_covered(self.connection, tombstone, self.change)
        if tombstone.is_erasure:
            self._delete(users, [{"user_key": tombstone.user_key}])
            self.connection.execute(clock.update().values(unscrubbed=True))
        self._put_in_catalogue(tombstones, **tombstone._asdict())
        self.buried.append(tombstone)
        return digests

    def number_after(self, change: int) -> None:
        self.change = max(self.change, change + 1)
        self.connection.execute(clock.update().values(change=self.change))

    def _reviews(self, pairs: list[Pair]) -> dict[Pair, LiveReview]:
        found = {}
        for start in range(0, len(pairs), PAIRS_A_QUERY):
            keys, restaurant_ids = zip(*pairs[start : start + PAIRS_A_QUERY], strict=True)
            for key, *review in self.connection.execute(
                _REVIEWS, {"keys": keys, "restaurants": restaurant_ids}
            ):
                found[key, review[0]] = LiveReview(*review)
        return found

    def _holds(self, table: Table, **key: str) -> bool:
        return self.connection.execute(table.select().filter_by(**key)).first() is not None

    def _put_in_catalogue(self, table: Table, **row: str) -> None:
        self._delete(table, [row])  # unlike an upsert, this is the same in every database
        self._insert(table, [{**row, "change": self.change}])
        self.connection.execute(clock.update().values(catalogue=self.change))

    def _delete(self, table: Table, rows: list[dict[str, Any]]) -> None:
        """Any rows with the same keys."""
        if rows:
            same = (column == bindparam(column.name) for column in table.primary_key)
            self.connection.execute(table.delete().where(*same), rows)

    def _insert(self, table: Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(table.insert(), rows)
