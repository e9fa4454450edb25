"""Credits each event to the list that led to it: the one that it names, or else the last to show it.

A list reaches the log a moment after it is shown, perhaps later than a click on it. So an event is looked
at again until it has settled.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sqlalchemy import Connection, and_, exists, false, func, select

from megusta_recommender.data.dataset import DISMISS, REVIEW, SECONDS_A_DAY
from megusta_recommender.store.list_log import USUAL, USUAL_SLOTS, count_exploration, decode_ids, id_prefix
from megusta_recommender.store.schema import attributions, clock, events, lists

SETTLING = 5 / SECONDS_A_DAY  # days
ROUNDING = 60 / SECONDS_A_DAY  # an event's own date may have been cut to the minute
EVENTS_AT_ONCE = 1_000  # and the rest of the last one's change; writes wait meanwhile
USERS_AT_ONCE, LISTS_AT_ONCE = 50, 20_000

OF_EVENT = and_(*(column == events.c[column.name] for column in attributions.primary_key))
_IS_PENDING = events.c.change > select(clock.c.last_attributed).scalar_subquery()
_PENDING = select(events.c.change, events.c.arrived).where(_IS_PENDING).order_by(events.c.change)
_FIRST_PENDING = _PENDING.limit(1)
_OF_PAIR = attributions.alias()
_CANDIDATES = select(
    *events.c["user_key", "restaurant_id", "until", "number", "kind", "day", "arrived", "request_id"],
    exists()
    .where(_OF_PAIR.c.user_key == events.c.user_key, _OF_PAIR.c.restaurant_id == events.c.restaurant_id)
    .label("has_responded"),
).where(_IS_PENDING, events.c.is_resend == false(), events.c.kind != DISMISS, ~exists().where(OF_EVENT))


def first_pending(connection: Connection) -> float | None:
    """Returns the day on which the first event arrived that is still to be looked at."""
    first = connection.execute(_FIRST_PENDING).first()
    return first.arrived if first else None


def attribute(connection: Connection, window: float, now: float, after: int = 0) -> int | None:
    """Attributes a batch of pending events, and returns its last change, or None if there was none.

    `window` is in days. The batch begins after the change `after`.
    """
    pending = connection.execute(_PENDING.where(events.c.change > after).limit(EVENTS_AT_ONCE)).all()
    if not pending:
        return None
    last: int = pending[-1].change
    found = connection.execute(_CANDIDATES.where(events.c.change.between(pending[0].change, last))).all()
    rows, responders = [], set()
    for event, shown, ids in _matches(connection, found, window):
        at = ids.index(event.restaurant_id) if event.restaurant_id in ids else None
        score = math.nan if at is None else np.frombuffer(shown.scores, "<f4").item(at)
        rows.append(
            {name: getattr(event, name) for name in ("user_key", "restaurant_id", "until", "number")}
            | {"request_id": shown.request_id, "test": shown.test, "shown": shown.day}
            | {"position": None if at is None else shown.depth + at + 1}
            | {"score": None if math.isnan(score) else score}
        )
        if event.kind != REVIEW and not event.has_responded:  # a review may be a dislike
            if shown.explored and event.restaurant_id in decode_ids(shown.explored):
                responders.add((event.user_key, event.restaurant_id, event.restaurant_id))
            if shown.session is not None and not shown.depth and at in USUAL_SLOTS:
                responders.add((event.user_key, event.restaurant_id, USUAL))
    if rows:
        connection.execute(attributions.insert(), rows)
    count_exploration(connection, "responses", Counter(counted for *_, counted in responders))
    unsettled = select(func.min(events.c.change)).where(_IS_PENDING, events.c.arrived > now - SETTLING)
    first_unsettled = connection.scalar(unsettled.where(events.c.change <= last))
    connection.execute(clock.update().values(last_attributed=(first_unsettled or last + 1) - 1))
    return last


def _matches(
    connection: Connection, found: Sequence[Any], window: float
) -> Iterator[tuple[Any, Any, list[str]]]:
    """Yields each event that has a list, with that list's row and its restaurants."""
    by_user, ids_of = defaultdict(list), cache(decode_ids)
    for event in found:
        by_user[event.user_key].append(event)
    keys = list(by_user)
    for start in range(0, len(keys), USERS_AT_ONCE):
        batch = [event for key in keys[start : start + USERS_AT_ONCE] for event in by_user[key]]
        named, unnamed = _named_lists(connection, batch), []
        for event in batch:
            shown = named.get(event.request_id)
            if shown and shown.user_key in (None, event.user_key):
                yield event, shown, ids_of(shown.restaurant_ids)
            elif window:
                unnamed.append(event)
        recent = _recent_lists(connection, unnamed, window) if unnamed else {}
        for event in unnamed:
            for shown in recent.get(event.user_key, ()):
                if _precedes(shown, event, window) and event.restaurant_id in ids_of(shown.restaurant_ids):
                    yield event, shown, ids_of(shown.restaurant_ids)
                    break


def _named_lists(connection: Connection, batch: Sequence[Any]) -> dict[str, Any]:
    named = {event.request_id for event in batch if event.request_id}
    rows = connection.execute(lists.select().where(lists.c.request_id.in_(named))) if named else ()
    return {row.request_id: row for row in rows}


def _recent_lists(connection: Connection, batch: Sequence[Any], window: float) -> dict[str, list[Any]]:
    """Returns the lists that may have led to these events, by user and newest first."""
    earliest = id_prefix(min(event.day or event.arrived for event in batch) - window)
    query = lists.select().where(
        lists.c.user_key.in_({event.user_key for event in batch}),
        lists.c.request_id.concat("") >= earliest,  # in this form, so that the index by user is taken
    )
    recent = defaultdict(list)
    for row in connection.execute(query.order_by(lists.c.day.desc()).limit(LISTS_AT_ONCE)):
        recent[row.user_key].append(row)
    return recent


def _precedes(shown: Any, event: Any, window: float) -> bool:
    """Tells whether a list came shortly before an event, by the server's clock or by its own `at`."""
    first, last = (event.day or event.arrived) - window, event.until + ROUNDING
    return bool(shown.day <= event.arrived and (first <= shown.day <= last or first <= shown.moment <= last))
