"""Sums up what the logged lists led to, for A/B tests, for monitoring and for exploration."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Double, and_, case, cast, distinct, func, select

from megusta_recommender.data.dataset import BOOKING, CLICK, ORDER, VISIT
from megusta_recommender.store.attribution import OF_EVENT
from megusta_recommender.store.list_log import decode_ids, id_prefix
from megusta_recommender.store.schema import (
    ID_BATCH,
    ab_users,
    attributions,
    events,
    exploration,
    lists,
    reviews,
)

COVERAGE_LISTS = 10_000  # the latest, whose restaurants are counted

_COUNTED = attributions.join(events, and_(OF_EVENT, events.c.status.is_(None)))
_IS_CONVERSION = events.c.kind.in_([VISIT, ORDER, BOOKING])


def _total(condition: ColumnElement[bool], value: Any = 1) -> ColumnElement[float]:
    return cast(func.coalesce(func.sum(case((condition, value))), 0), Double)


class Sums(NamedTuple):
    """Holds what a mean over users and its variance are worked out from."""

    users: int
    total: float
    squares: float


class ArmSums(NamedTuple):
    converted: Sums
    clicks: Sums
    orders: Sums
    value: Sums


def arm_sums(connection: Connection, test: int) -> tuple[ArmSums, ArmSums]:
    """Returns the sums of the control arm, and of the tested one."""
    is_order = events.c.kind == ORDER
    figures = (
        func.sign(_total(_IS_CONVERSION)),
        _total(events.c.kind == CLICK),
        _total(is_order),
        _total(is_order, events.c.value),
    )
    by_user = (
        select(attributions.c.user_key, *map(ColumnElement.label, figures, ArmSums._fields))
        .select_from(_COUNTED)
        .where(attributions.c.test == test)
        .group_by(attributions.c.user_key)
        .subquery()
    )
    own = [func.coalesce(by_user.c[name], 0) for name in ArmSums._fields]
    by_arm = (
        select(ab_users.c.is_tested, func.count(), *map(func.sum, own), *(func.sum(x * x) for x in own))
        .outerjoin_from(ab_users, by_user, by_user.c.user_key == ab_users.c.user_key)
        .where(ab_users.c.test == test)
        .group_by(ab_users.c.is_tested)
    )
    arms = [ArmSums(*[Sums(0, 0, 0)] * len(own))] * 2
    for is_tested, users, *sums in connection.execute(by_arm):
        pairs = zip(sums[: len(own)], sums[len(own) :], strict=True)
        arms[is_tested] = ArmSums(*(Sums(users, total, squares) for total, squares in pairs))
    return arms[0], arms[1]


def attributed_to(connection: Connection, request_ids: Collection[str]) -> Sequence[Any]:
    """Returns the events that these lists led to, in the order of their arrival."""
    query = select(
        *attributions.c["request_id", "restaurant_id", "position"], *events.c["kind", "value"]
    ).select_from(_COUNTED)
    return connection.execute(
        query.where(attributions.c.request_id.in_(request_ids)).order_by(events.c.number)
    ).all()


class ListCounts(NamedTuple):
    """Counts recommendations."""

    lists: float
    for_users: float
    for_unknown_users: float
    first_pages: float
    short: float
    clicked: float
    converted: float


def _recommendations_since(day: float) -> ColumnElement[bool]:
    return and_(lists.c.request_id >= id_prefix(day), lists.c.kind == "recommendations")


def list_counts(connection: Connection, since: float, until: float) -> ListCounts:
    has_user, is_first = lists.c.user_key.is_not(None), lists.c.depth == 0
    conditions = has_user, has_user & ~lists.c.is_personalized, is_first, is_first & lists.c.is_short
    shown = select(func.count(), *map(_total, conditions)).where(
        _recommendations_since(since), lists.c.request_id < id_prefix(until)
    )
    led_to = (
        select(
            *(
                func.count(distinct(case((condition, attributions.c.request_id))))
                for condition in (events.c.kind == CLICK, _IS_CONVERSION)
            )
        )
        .select_from(_COUNTED.join(lists, lists.c.request_id == attributions.c.request_id))
        .where(attributions.c.request_id >= id_prefix(since), attributions.c.request_id < id_prefix(until))
        .where(lists.c.kind == "recommendations")
    )
    return ListCounts._make([*connection.execute(shown).one(), *connection.execute(led_to).one()])


def restaurants_shown(connection: Connection, since: float) -> set[str]:
    query = select(lists.c.restaurant_ids).where(_recommendations_since(since))
    latest = connection.scalars(query.order_by(lists.c.request_id.desc()).limit(COVERAGE_LISTS))
    return set().union(*map(decode_ids, latest))


def calibration(connection: Connection, since: float, like_from: float) -> tuple[int, float, float]:
    """Counts the ratings that followed a list, and returns that with their mean score and share of likes."""
    of_pair = and_(*(column == attributions.c[column.name] for column in reviews.primary_key))
    rated = (
        select(func.avg(attributions.c.score).label("score"), func.max(reviews.c.rating).label("rating"))
        .join_from(attributions, reviews, of_pair)
        .where(attributions.c.request_id >= id_prefix(since), attributions.c.score.is_not(None))
        .where(reviews.c.rating.is_not(None), reviews.c.arrived >= attributions.c.shown)
        .group_by(*reviews.primary_key)
        .subquery()
    )
    query = select(func.count(), func.sum(rated.c.score), _total(rated.c.rating >= like_from))
    count, scores, likes = connection.execute(query).one()
    return count, (scores or 0) / max(count, 1), likes / max(count, 1)


class Evidence(NamedTuple):
    """Holds what is known of a restaurant that is being explored."""

    shown: int = 0  # in slots for exploration
    responses: int = 0  # by users who clicked, saved or went because of such a slot
    diners: int = 0  # in the live store, however they came


def exploration_evidence(connection: Connection, new_ids: Sequence[str]) -> dict[str, Evidence]:
    """Returns the evidence by restaurant. Diners are counted only for `new_ids`."""
    evidence = {id_: Evidence(*counts) for id_, *counts in connection.execute(exploration.select())}
    diners = select(events.c.restaurant_id, func.count(distinct(events.c.user_key))).where(
        events.c.kind <= BOOKING, events.c.status.is_(None)
    )
    for start in range(0, len(new_ids), ID_BATCH):
        some = diners.where(events.c.restaurant_id.in_(new_ids[start : start + ID_BATCH]))
        for id_, count in connection.execute(some.group_by(events.c.restaurant_id)):
            evidence[id_] = evidence.get(id_, Evidence())._replace(diners=count)
    return evidence
