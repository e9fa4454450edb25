"""Appends events to the log once each, takes back the cancelled, and keeps the reviews that count in step.

It reads only the rows that a new event may equal, so its work does not grow with a user's history.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, Executable, Select, Table, bindparam, select

from megusta_recommender.data.dataset import SECONDS_A_DAY, is_visit
from megusta_recommender.data.precedence import LiveReview, end_of_day, reviews_that_count
from megusta_recommender.store.bulk_writes import dialect_insert
from megusta_recommender.store.records import LiveEvent
from megusta_recommender.store.schema import clock, events, reviews, users
from megusta_recommender.store.user_keys import UserKeys

Pair = tuple[str, str]  # a user's key, and a restaurant's or an event's id
Moment = tuple[str, str, float]  # a user's key, a restaurant's id and an event's `until`

PER_QUERY = 50  # pairs. A query looks up each of their users with each of their restaurants.
RESEND_DAYS = 600 / SECONDS_A_DAY  # within ten minutes, an equal event without a date is the same one


def _of_pair(table: Table, column: str = "restaurant_id") -> tuple[Any, Any]:
    return table.c.user_key == bindparam("key"), table.c[column] == bindparam("id")


class _PairQuery(NamedTuple):
    """Holds a query for one pair and for several, as SQLAlchemy writes one with lists anew on each use."""

    of_one: Executable
    of_several: Executable

    @classmethod
    def of(cls, query: Select[Any], table: Table, column: str = "restaurant_id") -> Self:
        among = table.c.user_key.in_(bindparam("keys")), table.c[column].in_(bindparam("ids"))
        return cls(query.where(*_of_pair(table, column)), query.where(*among))

    def rows(self, connection: Connection, keys: set[str], ids: set[str], **more: float) -> Sequence[Any]:
        if len(keys) == len(ids) == 1:
            return connection.execute(self.of_one, {"key": min(keys), "id": min(ids), **more}).all()
        return connection.execute(self.of_several, {"keys": list(keys), "ids": list(ids), **more}).all()


@cache
def _add_user(dialect: str) -> Any:
    return dialect_insert(dialect, users).on_conflict_do_nothing()


_REVIEW = LiveReview._fields
_KNOWN_IDS = _PairQuery.of(select(*events.c["user_key", "event_id"]), events, "event_id")
_REVIEWS = _PairQuery.of(select(*reviews.c["user_key", *_REVIEW]), reviews)
_IN_SPAN = select(
    *events.c["user_key", "restaurant_id", "kind", "rating", "day", "until", "is_resend", "status"]
).where(events.c.until.between(bindparam("first"), bindparam("last")))
_AROUND = _PairQuery.of(_IN_SPAN, events)
_LOG = select(*events.c[_REVIEW]).where(*_of_pair(events), events.c.status.is_(None)).order_by("number")
_CANCEL = events.update().where(*_of_pair(events, "event_id"), events.c.status.is_(None))
_CANCEL = _CANCEL.returning(*events.c["user_key", "restaurant_id", "until"])
_RENEW = events.update().where(*_of_pair(events), events.c.until == bindparam("moment"))
_SET_REVIEW, _DROP_REVIEW = (
    reviews.update().where(*_of_pair(reviews)),
    reviews.delete().where(*_of_pair(reviews)),
)
_LAST_EVENT, _SET_CLOCK = select(clock.c.last_event), clock.update()
# Built once, as SQLAlchemy would otherwise work out each statement's cache key again.
_ADD_EVENT, _ADD_REVIEW = events.insert(), reviews.insert()


class EventWriter:
    """Writes one batch of events, within a change."""

    def __init__(self, connection: Connection, change: int, user_key: UserKeys) -> None:
        self._connection, self._change, self._user_key = connection, change, user_key
        self._keys: dict[str, str] = {}  # by user id
        self._moments: set[Moment] = set()  # at which the log has events from before this change
        self._latest: dict[tuple[Any, ...], float] = {}  # the `until` of events, by all that makes them equal
        self._cancelled: set[tuple[Any, ...]] = set()  # the keys of those among them that do not count

    def write(self, sent: Sequence[LiveEvent]) -> None:
        """Cancellations go last, so that it makes no difference whether one comes before its event."""
        self._keys = {user_id: self._user_key(user_id) for user_id in {event.user_id for event in sent}}
        cancellations = [event for event in sent if event.status]
        if new := self._with_new_ids([*(event for event in sent if not event.status), *cancellations]):
            self._append(new)
        moments = {moment for event in cancellations if (moment := self._cancel(event))}
        self._renew(moments)
        for key, restaurant_id in {moment[:2] for moment in moments}:
            pair = {"key": key, "id": restaurant_id}
            log = map(LiveReview._make, self._connection.execute(_LOG, pair))
            counting = [self._row(key, review) for review in reviews_that_count(log)]
            self._connection.execute(_DROP_REVIEW, pair)
            self._execute(_ADD_REVIEW, counting)

    def _with_new_ids(self, sent: list[LiveEvent]) -> list[LiveEvent]:
        """Leaves out each event whose `event_id` its user has sent before."""
        ids = {(self._keys[event.user_id], event.event_id) for event in sent if event.event_id}
        known, new = {tuple(row) for row in self._look_up(_KNOWN_IDS, ids)}, []
        for event in sent:
            if not event.event_id or (self._keys[event.user_id], event.event_id) not in known:
                known.add((self._keys[event.user_id], event.event_id))
                new.append(event)
        return new

    def _append(self, sent: list[LiveEvent]) -> None:
        """An event without an id that equals an earlier one is appended only if it changes the review."""
        moments = [(self._keys[each.user_id], each.review.restaurant_id, each.review.until) for each in sent]
        self._read_around((*moment[:2], *_span(each)) for moment, each in zip(moments, sent, strict=True))
        found = self._look_up(_REVIEWS, {moment[:2] for moment in moments})
        stored = {(row[0], row[1]): LiveReview._make(row[1:]) for row in found}
        changed: dict[Pair, LiveReview] = {}
        number, rows, renewed = self._connection.execute(_LAST_EVENT).scalar_one(), [], set()
        for event, moment in zip(sent, moments, strict=True):
            pair, review = moment[:2], event.review._replace(number=number + 1)
            same = (*pair, review.kind, review.rating, review.day)
            is_resend = not event.event_id and self._is_resend(same, review)
            if is_resend and (same in self._cancelled or (review.rating is None and not review.text)):
                continue
            before = after = changed.get(pair) or stored.get(pair)
            if is_visit(review.kind) and not event.status:
                after = before.followed_by(review) if before else review
            if after and after != before:
                changed[pair] = after
            elif is_resend:
                continue
            if not is_resend:
                self._latest[same] = review.until
            if event.event_id and moment in self._moments:
                renewed.add(moment)
            number += 1
            details = dict(zip(LiveEvent._fields[2:], event[2:], strict=True))
            rows.append(self._row(pair[0], review, first_change=self._change, is_resend=is_resend, **details))
        self._renew(renewed)
        self._execute(_ADD_EVENT, rows)
        self._write_reviews(changed, stored)
        if rows:
            self._connection.execute(_SET_CLOCK, {"last_event": number})
            self._add_users()

    def _is_resend(self, same: tuple[Any, ...], event: LiveReview) -> bool:
        latest = self._latest.get(same)
        return latest is not None and (event.day is not None or event.until - latest <= RESEND_DAYS)

    def _read_around(self, spans: Iterable[tuple[str, str, float, float]]) -> None:
        """Reads the stored events of each pair, at least within its span."""
        for chunk in _chunks(spans):
            keys, ids, firsts, lasts = map(set, zip(*chunk, strict=True))
            for row in _AROUND.rows(self._connection, keys, ids, first=min(firsts), last=max(lasts)):
                same, (until, is_resend, status) = row[:5], row[5:]
                self._moments.add((row[0], row[1], until))
                if not is_resend and until >= self._latest.get(same, until):
                    self._latest[same] = until
                    (self._cancelled.add if status else self._cancelled.discard)(same)

    def _cancel(self, event: LiveEvent) -> Moment | None:
        """Marks the event with this id, and returns its moment unless it was marked already."""
        values = {"key": self._keys[event.user_id], "id": event.event_id, "status": event.status}
        row = self._connection.execute(_CANCEL, values).first()
        return (row[0], row[1], row[2]) if row else None

    def _renew(self, moments: set[Moment]) -> None:
        """Shows readers all the events of these moments again.

        A version has no ids, so they can tell which of several equal events it holds only by counting them.
        """
        change = self._change
        self._execute(
            _RENEW, [{"key": key, "id": id_, "moment": day, "change": change} for key, id_, day in moments]
        )

    def _write_reviews(self, changed: dict[Pair, LiveReview], stored: dict[Pair, LiveReview]) -> None:
        new, replaced = [], []
        for (key, restaurant_id), review in changed.items():
            if (key, restaurant_id) in stored:
                replaced.append(self._row(key, review) | {"key": key, "id": restaurant_id})
            else:
                new.append(self._row(key, review))
        self._execute(_ADD_REVIEW, new)
        self._execute(_SET_REVIEW, replaced)

    def _add_users(self) -> None:
        senders = [{"user_key": key, "user_id": id_} for id_, key in self._keys.items()]
        self._execute(_add_user(self._connection.dialect.name), senders)

    def _row(self, key: str, review: LiveReview, **more: Any) -> dict[str, Any]:
        return {"user_key": key, "change": self._change, **review._asdict(), **more}

    def _look_up(self, query: _PairQuery, pairs: Iterable[Pair]) -> Iterator[Any]:
        """Yields the rows of these pairs, and perhaps of other pairings of their halves."""
        for chunk in _chunks(pairs):
            keys, ids = map(set, zip(*chunk, strict=True))
            yield from query.rows(self._connection, keys, ids)

    def _execute(self, statement: Executable, rows: list[dict[str, Any]]) -> None:
        if rows:
            self._connection.execute(statement, rows)


def _span(event: LiveEvent) -> tuple[float, float]:
    """Returns the least and the greatest `until` of the stored events that bear on a new one."""
    day, until = event.review.day, event.review.until
    if day is None:
        return (until, until) if event.event_id else (until - RESEND_DAYS, until + RESEND_DAYS)
    return day, end_of_day(day) if day.is_integer() else day  # a date alone equals its midnight


def _chunks(keys: Iterable[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    ordered = sorted(keys)
    return (ordered[start : start + PER_QUERY] for start in range(0, len(ordered), PER_QUERY))
