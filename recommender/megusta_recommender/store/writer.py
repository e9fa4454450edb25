"""The statements of one change to the store."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, select

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.store.records import LivePhoto, LiveReview, Tombstone, user_key
from megusta_recommender.store.schema import clock, photos, restaurants, reviews, tombstones, users

REVIEW_COLUMNS = [reviews.c[name] for name in LiveReview._fields]

_TICK = clock.update().values(change=clock.c.change + 1).returning(clock.c.change)
_REVIEW = select(*REVIEW_COLUMNS).where(
    reviews.c.user_key == bindparam("key"), reviews.c.restaurant_id == bindparam("restaurant")
)
_KNOWN = select(users.c.user_key).where(users.c.user_key.in_(bindparam("keys")))


def tombstones_since(connection: Connection, change: int) -> set[Tombstone]:
    query = select(*(tombstones.c[name] for name in Tombstone._fields)).where(tombstones.c.change > change)
    return {Tombstone(*row) for row in connection.execute(query)}


class Writer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._change: int = connection.execute(_TICK).scalar_one()

    def put_reviews(self, sent: Sequence[tuple[str, LiveReview]]) -> None:
        """In order, each with its user's id. One that repeats or loses to the stored one changes nothing."""
        keys = {user_id: user_key(user_id) for user_id, _ in sent}
        winners: dict[tuple[str, str], LiveReview] = {}
        for user_id, new in sent:
            pair = keys[user_id], new.restaurant_id
            old = winners.get(pair) or self._review(*pair)
            if old is None:
                winners[pair] = new
            elif (new.rating, new.day) != (old.rating, old.day) and new.replaces(old.opinion):
                winners[pair] = new._replace(beats_data=new.beats_data or old.beats_data)
        rows = [
            {"user_key": key, "change": self._change, **new._asdict()} for (key, _), new in winners.items()
        ]
        self._put(reviews, rows)
        known = set(self._connection.scalars(_KNOWN, {"keys": list(keys.values())}))
        self._put(users, [{"user_key": key, "user_id": id_} for id_, key in keys.items() if key not in known])

    def put_restaurant(self, restaurant: Restaurant) -> None:
        record = msgspec.json.encode(restaurant).decode()
        self._put_in_catalogue(restaurants, restaurant_id=restaurant.restaurant_id, record=record)

    def add_photo(self, photo: LivePhoto) -> None:
        same = photos.select().filter_by(restaurant_id=photo.restaurant_id, photo_id=photo.photo_id)
        if not self._connection.execute(same).first():
            self._put_in_catalogue(photos, **photo._asdict())

    def bury(self, tombstone: Tombstone) -> set[str]:
        """Deletes the rows that it covers, and returns the digests of the photos among them."""
        named = {name: value for name, value in tombstone._asdict().items() if value}
        covered = [restaurants] if tombstone.is_of_restaurant else []
        if tombstone.user_key:
            covered = [reviews] if tombstone.restaurant_id else [reviews, users, tombstones]
        for table in covered:
            self._connection.execute(table.delete().filter_by(**named))
        if users in covered:
            self._connection.execute(clock.update().values(unscrubbed=True))
        self._put_in_catalogue(tombstones, **tombstone._asdict())
        return set(self._connection.scalars(photos.delete().filter_by(**named).returning(photos.c.digest)))

    def tombstones_since(self, change: int) -> set[Tombstone]:
        return tombstones_since(self._connection, change)

    def uploaded_among(self, digests: Collection[str]) -> Iterator[str]:
        listed = list(digests)
        for start in range(0, len(listed), 10_000):
            query = select(photos.c.digest).where(photos.c.digest.in_(listed[start : start + 10_000]))
            yield from self._connection.scalars(query)

    def _review(self, key: str, restaurant_id: str) -> LiveReview | None:
        row = self._connection.execute(_REVIEW, {"key": key, "restaurant": restaurant_id}).first()
        return LiveReview(*row) if row else None

    def _put_in_catalogue(self, table: Table, **row: str) -> None:
        self._put(table, [{**row, "change": self._change}])
        self._connection.execute(clock.update().values(catalogue=self._change))

    def _put(self, table: Table, rows: list[dict[str, Any]]) -> None:
        """Over any rows with the same keys. Unlike an upsert, this is the same in every database."""
        if rows:
            same = (column == bindparam(column.name) for column in table.primary_key)
            self._connection.execute(table.delete().where(*same), rows)
            self._connection.execute(table.insert(), rows)
