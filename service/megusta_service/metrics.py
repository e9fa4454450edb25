"""Prometheus metrics. Each worker counts in a memory-mapped file, and any of them sums all the files."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from megusta_recommender.schemas import replies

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


def set_version_state(stamp: replies.Stamp) -> None:
    _VERSION.set(int(stamp["version"].removeprefix("v")))
    _STALE.set(stamp["stale"])


def collect() -> bytes:
    """Returns the metrics, summed over all workers, in Prometheus' text format."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
