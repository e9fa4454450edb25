"""Holds `Recommender`'s methods that read the log of lists."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from megusta_recommender.api.base import RecommenderBase
from megusta_recommender.data.dataset import KINDS, SECONDS_A_DAY, today
from megusta_recommender.schemas.monitoring import (
    AttributedEvent,
    DailyRates,
    DailyRatesRequest,
    DayRates,
    Health,
    LoggedList,
    LoggedLists,
    LogRequest,
)
from megusta_recommender.store import list_log, outcomes

RATE_DAYS, CALIBRATION_DAYS = 1, 7


class MonitoringMethods(RecommenderBase):
    def logged_lists(self, request: LogRequest | None = None, /, **fields: Any) -> LoggedLists:
        """Returns what was shown, where and by which version, with the events that it led to."""
        request, stamp = LogRequest.of(request, fields), self.catch_up()
        self._request_log().catch_up()
        key = request.user_id and self._user_key(request.user_id)
        with self._model_cache().store.primary().reading() as connection:
            rows = list_log.read_lists(connection, key, request.request_id, request.before, request.limit)
            events = defaultdict(list)
            for each in outcomes.attributed_to(connection, [row.request_id for row in rows]):
                event = AttributedEvent(each.restaurant_id, KINDS[each.kind], each.position, each.value)
                events[each.request_id].append(event)
        items = [
            LoggedList(
                row.request_id,
                datetime.fromtimestamp(row.day * SECONDS_A_DAY, UTC),
                row.kind,
                row.version,
                row.depth + 1,
                list_log.decode_ids(row.restaurant_ids),
                events[row.request_id],
            )
            for row in rows
        ]
        return LoggedLists(**stamp, items=items)

    def health(self) -> Health:
        """Returns how the last day's recommendations fared, over every process that serves this HOME."""
        snapshot, now = self._snapshot(), today()
        self._request_log().catch_up()
        with self._model_cache().store.primary().reading() as connection:
            counts = outcomes.list_counts(connection, now - RATE_DAYS, now + RATE_DAYS)
            shown = outcomes.restaurants_shown(connection, now - RATE_DAYS)
            like_from = snapshot.version.scale.like_from
            ratings, predicted, observed = outcomes.calibration(connection, now - CALIBRATION_DAYS, like_from)
        still_open = snapshot.listed.holds(list(map(snapshot.row, shown)))
        return Health(
            **snapshot.stamp,
            lists=round(counts.lists),
            click_rate=_share(counts.clicked, counts.lists),
            order_rate=_share(counts.converted, counts.lists),
            unknown_user_share=_share(counts.for_unknown_users, counts.for_users),
            short_list_share=_share(counts.short, counts.first_pages),
            coverage=_share(int(still_open.sum()), snapshot.listed.count()) if counts.lists else None,
            model_age_seconds=self.model_age(),
            calibration_ratings=ratings,
            calibration_predicted=predicted if ratings else None,
            calibration_observed=observed if ratings else None,
        )

    def daily_rates(self, request: DailyRatesRequest | None = None, /, **fields: Any) -> DailyRates:
        """Returns how each of the latest days' recommendations fared."""
        request, stamp, end = DailyRatesRequest.of(request, fields), self.catch_up(), int(today()) + 1
        self._request_log().catch_up()
        items = []
        with self._model_cache().store.primary().reading() as connection:
            for day in range(end - request.days, end):
                counts = outcomes.list_counts(connection, day, day + 1)
                rates = (_share(part, counts.lists) for part in (counts.clicked, counts.converted))
                date = datetime.fromtimestamp(day * SECONDS_A_DAY, UTC).date()
                items.append(DayRates(date, round(counts.lists), *rates))
        return DailyRates(**stamp, items=items)

    def model_age(self) -> float:
        """Returns the seconds since the current version was trained."""
        return (datetime.now(UTC) - self._snapshot().version.manifest.created).total_seconds()

    def dropped_log_lines(self) -> int:
        """Counts the lists that this recommender could not log, as on a full disk."""
        return self._feed.log.dropped if self._feed else 0


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
