"""The routes that an operator's tools call."""

from typing import Annotated, Any, Literal

import msgspec
from werkzeug.exceptions import ServiceUnavailable

from megusta_recommender.schemas.replies import Stale
from megusta_service import metrics, openapi
from megusta_service.access import Access
from megusta_service.routing import ROUTES, Media, route
from megusta_service.worker import Worker

PrometheusText = Annotated[bytes, Media("text/plain; version=0.0.4; charset=utf-8")]


class Alive(msgspec.Struct):
    status: Literal["ok"]


class Ready(Alive, omit_defaults=True):
    version: str
    stale: Stale = False


@route("GET", "/healthz", Access.OPEN)
def health() -> Alive:
    """Whether the process answers."""
    return Alive("ok")


@route("GET", "/readyz", Access.OPEN)
def readiness(worker: Worker) -> Ready:
    """Whether a model is loaded, and HOME's live store is there and has been read."""
    if (stamp := worker.stamp) is None:
        raise ServiceUnavailable("This worker cannot read HOME or its live store. Its log says why.")
    return Ready("ok", **stamp)


@route("GET", "/metrics", Access.FULL)
def prometheus_metrics() -> PrometheusText:
    """Prometheus metrics, summed over the workers."""
    return metrics.summed()


@route("GET", "/openapi.json", Access.READ)
def description() -> dict[str, Any]:
    """This document."""
    return openapi.document(ROUTES)
