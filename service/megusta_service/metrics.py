"""Prometheus metrics. Each worker counts in a memory-mapped file, and any of them sums all the files."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from megusta_common.errors import MegustaError
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.monitoring import Health

_REQUESTS = Counter("megusta_requests", "Requests answered.", ["route", "status"])
_DURATION = Histogram(
    "megusta_request_duration_seconds",
    "Time in a worker.",
    ["route"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5),
)
_ANSWERS = Counter("megusta_answers", "Lists and sets of scores given.", ["version", "personalized"])
_EVENTS = Counter("megusta_feedback_events", "Reviews and visits stored.")
_VERSION = Gauge("megusta_model_version", "The current version's number.", multiprocess_mode="mostrecent")
_STALE = Gauge("megusta_stale", "1 while the live store is out of reach.", multiprocess_mode="mostrecent")
_AGE = Gauge(
    "megusta_model_age_seconds", "Since the current version's training.", multiprocess_mode="mostrecent"
)
_DROPPED = Counter("megusta_log_lines_dropped", "Lists that could not be logged, as on a full disk.")

# Fields of `Health`. They are read from the store, and so are the same on every replica.
_HEALTH = {
    "lists": "Recommendations logged in the last day.",
    "click_rate": "The share of them that led to a click.",
    "order_rate": "The share of them that led to an order, a booking or a visit.",
    "unknown_user_share": "Of those that named a user, the share for one of whom nothing is known.",
    "short_list_share": "The share of first pages that had fewer restaurants than were asked for.",
    "coverage": "The share of open restaurants that were shown.",
    "calibration_ratings": "Ratings of restaurants that a list of the last week led to.",
    "calibration_predicted": "Their mean score in that list.",
    "calibration_observed": "The share of them that are likes.",
}
QUICK_SECONDS = 0.1  # figures that are read within this time are read anew for each scrape
KEPT_SECONDS = 30  # for which slower ones are kept

# Looking labels up costs more than counting does.
_requests, _duration, _answers = cache(_REQUESTS.labels), cache(_DURATION.labels), cache(_ANSWERS.labels)


def count_request(route: str, status: int, seconds: float) -> None:
    _requests(route, status).inc()
    _duration(route).observe(seconds)


def count_reply(reply: object) -> None:
    if isinstance(reply, replies.Items | replies.Scores):
        _answers(reply.version, "true" if reply.personalized else "false").inc()
    elif isinstance(reply, replies.Accepted):
        _EVENTS.inc(reply.accepted)


def count_dropped_lines(count: int) -> None:
    _DROPPED.inc(count)


def set_version_state(stamp: replies.Stamp, age_seconds: float) -> None:
    _AGE.set(age_seconds)
    _VERSION.set(int(stamp["version"].removeprefix("v")))
    _STALE.set(stamp["stale"])


class HealthGauges(Collector):
    """Gives the figures of the log as gauges. One with no cases is NaN, on which no alert fires."""

    def __init__(self) -> None:
        self._health: Health | None = None
        self._due = 0.0

    def refresh(self, recommender: Recommender) -> None:
        if (began := time.monotonic()) >= self._due:
            health = None
            with suppress(MegustaError):  # the other metrics matter most while the store is down
                health = recommender.health()
            is_quick = time.monotonic() - began < QUICK_SECONDS
            self._health, self._due = health, 0 if is_quick else began + KEPT_SECONDS

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, meaning in _HEALTH.items():
            value = getattr(self._health, name, None)
            yield GaugeMetricFamily(f"megusta_{name}", meaning, float("nan") if value is None else value)


def collect(health: HealthGauges) -> bytes:
    """Returns the metrics, summed over all workers, in Prometheus' text format."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    registry.register(health)
    return generate_latest(registry)
