"""Writes, trims and reads the log of the lists that were shown.

Its writes take no change number, so no worker has to take them in.
"""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Select, bindparam, func, literal_column, select

from megusta_recommender.data.dataset import SECONDS_A_DAY
from megusta_recommender.store.bulk_writes import append_rows, dialect_insert
from megusta_recommender.store.controls import read_controls
from megusta_recommender.store.schema import ab_users, attributions, clock, exploration, lists, tombstones

ROW_BYTES = 230  # what a row takes beside its ids and scores, with its index and the pages' slack
IN_TREE_BYTES, PAGE_BYTES = 1_000, 4_096
TRIMMED_AT_ONCE = 5_000  # rows; writes wait meanwhile
LATEST_LISTS = 100  # of a user, from which their impressions are counted
USUAL = ""  # the row of `exploration` that counts ordinary slots
USUAL_SLOTS = range(4, 10)  # their indices
_MICROSECONDS = SECONDS_A_DAY * 1e6  # a day
_random_bits = random.Random().getrandbits


class LogLine(NamedTuple):
    """Holds one list as it was shown. The fields up to `explored` give the columns of `lists`."""

    request_id: str
    user_key: str | None
    kind: str
    version: str
    test: int | None
    day: float
    moment: float
    session: float | None
    depth: int
    is_short: bool
    is_personalized: bool
    restaurant_ids: list[str]
    scores: bytes
    explored: Sequence[str]
    is_tested: bool  # the user's arm, if there is a test
    change: int  # the last that the list allowed for


decode_ids = msgspec.json.Decoder(list[str]).decode
_AS_GIVEN = LogLine._fields.index("restaurant_ids")  # the fields before it
_ERASURES = select(tombstones.c.user_key, tombstones.c.change).where(
    tombstones.c.change > bindparam("since"), tombstones.c.restaurant_id == ""
)
_PROGRESS = clock.update().values(
    logged_bytes=clock.c.logged_bytes + bindparam("size"),
    last_attributed=func.coalesce(clock.c.last_attributed, bindparam("since")),  # no earlier event has a list
)
_PROGRESS = _PROGRESS.returning(clock.c.logged_bytes)
_USER_LISTS = select(lists.c.moment, lists.c.session, lists.c.restaurant_ids).where(
    lists.c.user_key == bindparam("key"), lists.c.moment < bindparam("before"), lists.c.session.is_not(None)
)
# A user's latest recommendations before a moment. The limit is literal, for the bare driver.
IMPRESSIONS = (
    _USER_LISTS.order_by(lists.c.moment.desc())
    .limit(literal_column(str(LATEST_LISTS)))
    .offset(literal_column("0"))
)


def encode_ids(restaurant_ids: Sequence[str]) -> str:
    return msgspec.json.encode(restaurant_ids).decode()


def id_prefix(day: float) -> str:
    """Returns how the ids of that moment begin. Ids sort by time, so the log needs no index on its dates."""
    return f"{max(int(day * _MICROSECONDS), 0):014x}"


def new_request_id(day: float) -> str:
    return f"{int(day * _MICROSECONDS) << 40 | _random_bits(40):024x}"


def append_lines(connection: Connection, lines: Sequence[LogLine]) -> None:
    """Logs these lists, less those of users who were erased since, and counts them where they count."""
    since = min(line.change for line in lines)
    if erased := dict(connection.execute(_ERASURES, {"since": since}).all()):
        lines = [line for line in lines if erased.get(line.user_key, 0) <= line.change]
    ids = [encode_ids(line.restaurant_ids) for line in lines]
    size = sum(_stored_bytes(len(own) + len(line.scores)) for line, own in zip(lines, ids, strict=True))
    total = connection.execute(_PROGRESS, {"size": size, "since": since}).scalar_one()
    rows = [
        (*line[:_AS_GIVEN], own, line.scores, encode_ids(line.explored) if line.explored else None, total)
        for line, own in zip(lines, ids, strict=True)
    ]
    append_rows(connection, lists, sorted(rows))
    _enrol(connection, lines)
    shown = Counter(id_ for line in lines for id_ in line.explored)
    usual = (line for line in lines if line.session is not None and not line.depth)
    shown[USUAL] = sum(len(line.restaurant_ids[USUAL_SLOTS.start : USUAL_SLOTS.stop]) for line in usual)
    count_exploration(connection, "shown", +shown)


def _stored_bytes(content: int) -> int:
    """Estimates a row's room. What SQLite cannot keep in the tree takes whole pages."""
    if (size := ROW_BYTES + content) <= IN_TREE_BYTES:
        return size
    return IN_TREE_BYTES + math.ceil((size - IN_TREE_BYTES) / PAGE_BYTES) * PAGE_BYTES


def _enrol(connection: Connection, lines: Sequence[LogLine]) -> None:
    if arms := {(line.user_key, line.test): line.is_tested for line in lines if line.test}:
        kept = {test.number for test in read_controls(connection, "ab_test").values()}
        rows = [
            {"user_key": key, "test": test, "is_tested": is_tested}
            for (key, test), is_tested in arms.items()
            if test in kept
        ]
        if rows:
            connection.execute(
                dialect_insert(connection.dialect.name, ab_users).on_conflict_do_nothing(), rows
            )


def count_exploration(connection: Connection, column: str, counts: Mapping[str, int]) -> None:
    """Adds to the `shown` or the `responses` of some restaurants."""
    if counts:
        rows = [{"restaurant_id": id_, "shown": 0, "responses": 0, column: n} for id_, n in counts.items()]
        connection.execute(_addition(connection.dialect.name), rows)


@cache
def _addition(dialect: str) -> Any:
    insert = dialect_insert(dialect, exploration)
    sums = {name: exploration.c[name] + insert.excluded[name] for name in ("shown", "responses")}
    return insert.on_conflict_do_update(index_elements=["restaurant_id"], set_=sums)


def _last_past_bounds(count: int) -> Select[Any]:
    first = (
        select(*lists.c["request_id", "day", "logged_bytes"]).order_by("request_id").limit(count).subquery().c
    )
    least = select(clock.c.logged_bytes).scalar_subquery() - bindparam("most_bytes")
    return select(func.max(first.request_id)).where(
        (first.day < bindparam("oldest_day")) | (first.logged_bytes <= least)
    )


# The first list is tried alone, as most often even that may stay.
_LAST_TO_TRIM = _last_past_bounds(1), _last_past_bounds(TRIMMED_AT_ONCE)


def last_to_trim(connection: Connection, oldest_day: float, most_bytes: int) -> str | None:
    """Returns the id up to which lists are past either bound, or None. It looks only a batch ahead."""
    for query in _LAST_TO_TRIM:
        if not (last := connection.scalar(query, {"oldest_day": oldest_day, "most_bytes": most_bytes})):
            return None
    return str(last)


def trim(connection: Connection, last: str) -> None:
    """Deletes the lists up to this id with their attributions, but for those that a test's result needs."""
    connection.execute(lists.delete().where(lists.c.request_id <= last))
    connection.execute(
        attributions.delete().where(attributions.c.request_id <= last, attributions.c.test.is_(None))
    )


def read_lists(
    connection: Connection, user_key: str | None, request_id: str | None, before: str | None, limit: int
) -> Sequence[Any]:
    """Returns rows of the log, newest first. A filter that is None lets all through."""
    equal = {"user_key": user_key, "request_id": request_id}
    query = lists.select().filter_by(**{name: value for name, value in equal.items() if value})
    if before:
        query = query.where(lists.c.request_id < before)
    return connection.execute(query.order_by(lists.c.request_id.desc()).limit(limit)).all()
