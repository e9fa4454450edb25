"""Key users with HOME's secret, trim ids, and record the time of reviews and of each edit more exactly.

Whatever a padded id touched gets a new change number. Versions then lay it over what they learned.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from megusta_common.progress import log
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.data.precedence import LiveReview, end_of_day
from megusta_recommender.store.migrating import Rekeying, is_padded
from megusta_recommender.store.records import Tombstone
from megusta_recommender.store.schema import ID

revision = "3"
down_revision = "2"

Row = dict[str, Any]

KEYED = ("users", "reviews", "photos", "tombstones")
REVIEW_FIELDS = ("restaurant_id", "rating", "day", "arrived", "until")
PUT_FIELDS = ("name", "latitude", "longitude", "categories", "city", "price", "hours")


def upgrade() -> None:
    # The new names also stop a process of the earlier release, which would miss every erasure from now on.
    op.alter_column("clock", "change", new_column_name="last_change")
    op.alter_column("clock", "catalogue", new_column_name="last_catalogue_change")
    old = {name: _take_rows(name) for name in (*KEYED, "restaurants")}
    op.drop_column("reviews", "beats_data")
    op.add_column("reviews", sa.Column("until", sa.Double, nullable=False, server_default="0"))
    if not any(old.values()):
        return

    connection, clock = op.get_bind(), _table("clock")
    rekeying: Rekeying = context.config.attributes["rekeying"]
    change = max(connection.scalar(sa.select(clock.c.last_change)), rekeying.known.change) + 1
    new = Conversion(rekeying, change).convert(old)
    for name, rows in new.items():
        if rows:
            connection.execute(_table(name).insert(), rows)
    connection.execute(clock.update().values(unscrubbed=True))  # the plain hashes are still in free pages
    if any(row.get("change") == change for rows in new.values() for row in rows):
        connection.execute(clock.update().values(last_change=change, last_catalogue_change=change))


def _table(name: str) -> sa.TableClause:
    columns = sa.inspect(op.get_bind()).get_columns(name)
    return sa.table(
        name, *(sa.column(each["name"], ID if each["name"].endswith("_id") else None) for each in columns)
    )


def _take_rows(name: str) -> list[Row]:
    """Empties the table, and returns its rows in the order of their changes."""
    table, connection = _table(name), op.get_bind()
    rows = list(map(dict, connection.execute(table.select()).mappings()))
    if connection.dialect.name != "postgresql":
        connection.execute(table.delete())
    else:
        op.execute(f"TRUNCATE {name}")
        if name in KEYED:  # this drops the planner's sample of the column
            collation = "" if name == "photos" else 'COLLATE "C"'
            op.execute(f"ALTER TABLE {name} ALTER user_key TYPE text {collation}")
    return sorted(rows, key=lambda row: row.get("change", 0))


class Conversion:
    def __init__(self, rekeying: Rekeying, change: int) -> None:
        self._rekeying, self._change = rekeying, change
        self._tombstone_changes: dict[Tombstone, int] = {}  # each with the change that it had
        self._renumbered: set[Tombstone] = set()
        self._unpadded: set[str] = set()  # restaurants that were only known under a padded id

    def convert(self, old: dict[str, list[Row]]) -> dict[str, list[Row]]:
        put = {normalised_id(row["restaurant_id"]) for row in old["restaurants"]}
        self._unpadded = put - self._rekeying.known.restaurants
        tombstones = self._tombstones(old["tombstones"])
        reviews = self._reviews(old["reviews"])
        user_ids = {
            self._rekeying.key(row["user_key"]): normalised_id(row["user_id"]) for row in old["users"]
        }
        reviewers = {row["user_key"] for row in reviews}
        return {
            "tombstones": tombstones,
            "reviews": reviews,
            "users": [{"user_key": key, "user_id": id_} for key, id_ in user_ids.items() if key in reviewers],
            "photos": self._photos(old["photos"]),
            "restaurants": self._restaurants(old["restaurants"]),
        }

    def _tombstones(self, rows: list[Row]) -> list[Row]:
        for row in rows:
            old = Tombstone(*(row[name] for name in Tombstone._fields))
            if new := self._rekeying.tombstone(old):
                self._tombstone_changes[new] = row["change"]
                if old.user_key and self._had_padding(row):
                    self._renumbered.add(new)
        return [
            {**tombstone._asdict(), "change": self._change if tombstone in self._renumbered else change}
            for tombstone, change in self._tombstone_changes.items()
        ]

    def _reviews(self, rows: list[Row]) -> list[Row]:
        def later(old: Row, new: Row) -> Row:
            first, second = (LiveReview(*(row[name] for name in REVIEW_FIELDS)) for row in (old, new))
            review = dict(zip(REVIEW_FIELDS, first.followed_by(second), strict=False))
            return {**new, **review, "change": self._change}

        for row in rows:
            day, undated = row["day"], row.pop("beats_data")
            until = end_of_day(day) if day is not None and day.is_integer() else day
            row["until"] = (
                row["arrived"] if until is None else max(until, row["arrived"] if undated else until)
            )
        return _merge_rows(self._convert_rows(rows), ("user_key", "restaurant_id"), later)

    def _photos(self, rows: list[Row]) -> list[Row]:
        def first_seen(old: Row, new: Row) -> Row:
            return min(old, new, key=lambda row: row["change"])

        return _merge_rows(self._convert_rows(rows), ("restaurant_id", "digest", "user_key"), first_seen)

    def _restaurants(self, rows: list[Row]) -> list[Row]:
        converted: dict[str, Row] = {}
        for row in rows:
            if restaurant_id := normalised_id(row["restaurant_id"]):
                change = (
                    self._change if is_padded(row["restaurant_id"]) or restaurant_id in converted else None
                )
                record = {
                    "values": json.loads(row["record"]) | {"restaurant_id": restaurant_id},
                    "changes": dict.fromkeys(PUT_FIELDS, change or row["change"]),
                    "is_put": True,
                }
                converted[restaurant_id] = {
                    "restaurant_id": restaurant_id,
                    "record": json.dumps(record),
                    "change": change or row["change"],
                }
        return list(converted.values())

    def _convert_rows(self, rows: list[Row]) -> Iterator[Row]:
        """Yields reviews or photos, but none that its user deleted later under another spelling."""
        blank = 0
        for row in rows:
            key, restaurant_id = self._rekeying.key(row["user_key"]), normalised_id(row["restaurant_id"])
            if key is None or not restaurant_id:
                blank += 1
                continue
            covering = {Tombstone(key), Tombstone(key, restaurant_id)} if key else set()
            if all(self._tombstone_changes.get(tombstone, 0) <= row["change"] for tombstone in covering):
                touched = (
                    self._had_padding(row) or covering & self._renumbered or restaurant_id in self._unpadded
                )
                change = self._change if touched else row["change"]
                yield row | {"user_key": key, "restaurant_id": restaurant_id, "change": change}
        if blank:
            log.warning("Dropped from the live store, as an id was nothing but padding: %d rows.", blank)

    def _had_padding(self, row: Row) -> bool:
        return self._rekeying.was_padded(row["user_key"]) or is_padded(row["restaurant_id"])


def _merge_rows(rows: Iterator[Row], names: tuple[str, ...], choose: Callable[[Row, Row], Row]) -> list[Row]:
    merged: dict[tuple[str, ...], Row] = {}
    for row in rows:
        same = tuple(row[name] for name in names)
        merged[same] = choose(merged[same], row) if same in merged else row
    return list(merged.values())
