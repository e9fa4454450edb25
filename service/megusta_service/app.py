"""The Flask app: admits a request, calls its route, and replies, counts and logs."""

import logging
import time
from collections.abc import Iterable
from functools import partial

import flask
import msgspec
from flask import Flask, Request, Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

import megusta_service.operations
import megusta_service.routes  # noqa: F401 (both fill ROUTES)
from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_service import metrics, parsing
from megusta_service.access import Access
from megusta_service.pages import Page, console_pages
from megusta_service.problems import PROBLEM_JSON, Problem
from megusta_service.routing import ROUTES, IdConverter, Media, Route
from megusta_service.settings import Settings
from megusta_service.worker import Worker

# No copy of a reply outlives an erasure in a cache, and no browser takes one for a page or a script.
_ALWAYS = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]


def create_app(settings: Settings) -> Flask:
    service = Service(settings)
    app = Flask(__name__, static_folder=None)
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    app.url_map.merge_slashes = False
    app.url_map.converters["id"] = IdConverter
    for route in ROUTES:
        app.add_url_rule(route.flask_rule, route.name, partial(service.answer, route), methods=[route.method])
    for path, page in console_pages().items():
        app.add_url_rule(path, path, partial(service.answer, _console_route(page)))
    app.register_error_handler(Exception, service.answer_unrouted)
    return app


class Service:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._worker = settings, Worker(settings)

    def answer(self, route: Route, /, **ids: str) -> Response:
        started, granted, failure = time.perf_counter(), Access.OPEN, None
        request: Request = flask.request._get_current_object()  # type: ignore[attr-defined]
        try:
            granted = self._settings.keys.grant(request.environ)
            granted.require(route.access)
            response = self._call(route, granted, request, ids)
        except Exception as error:
            failure, response = error, _refusal(error, request, drain=granted > Access.OPEN)
        self._record(route, response.status_code, time.perf_counter() - started, failure)
        return response

    def answer_unrouted(self, error: Exception) -> Response:
        def refuse() -> None:
            if isinstance(error, NotFound):
                raise NotFound("There is no such route. /openapi.json lists them.")
            raise error

        return self.answer(Route("ANY", "unknown", Access.OPEN, refuse))

    def _call(self, route: Route, granted: Access, request: Request, ids: dict[str, str]) -> Response:
        arguments = parsing.arguments(route, request, ids, keyed=bool(self._settings.keys.full))
        if "worker" in route.types:
            arguments["worker"] = self._worker
        if "granted" in route.types:
            arguments["granted"] = granted
        reply = route.answer(**arguments)
        metrics.count_reply(reply)
        if isinstance(reply, Page):
            return _response(200, reply.content, reply.media)
        return _response(200, reply if isinstance(reply, bytes) else _json_line(reply), route.media)

    def _record(self, route: Route, status: int, seconds: float, failure: Exception | None) -> None:
        metrics.count_request(route.name, status, seconds)
        if not failure and not self._settings.access_log:
            return
        fields = {"route": route.name, "status": status, "ms": round(seconds * 1000, 2)}
        # What a refusal says to its client may quote an id, and so stays out of the log.
        expected = isinstance(failure, MegustaError | HTTPException)
        if status >= 500 and expected:
            fields["cause"] = str(failure)
        level = logging.ERROR if status >= 500 else logging.INFO
        log.log(level, "request", exc_info=None if expected else failure, extra={"fields": fields})


def _console_route(page: Page) -> Route:
    def console() -> Page:
        return page

    return Route("GET", "/", Access.OPEN, console)


def _refusal(error: Exception, request: Request, drain: bool) -> Response:
    problem = Problem.of(error)
    content = _json_line(problem)
    response = _response(problem.status, content, Media(PROBLEM_JSON), problem.headers)
    if isinstance(error, MethodNotAllowed):
        response.allow.update(sorted(error.valid_methods or ()))
    if drain:  # not for a stranger, who could hold a thread by sending slowly
        response.response = parsing.after_draining(content, request)
    return response


def _json_line(reply: object) -> bytes:
    return msgspec.json.encode(reply) + b"\n"


def _response(status: int, content: bytes, media: Media, headers: Iterable[tuple[str, str]] = ()) -> Response:
    headers = [*_ALWAYS, *media.headers.items(), *headers]
    return Response(content, status, headers, content_type=media.content_type, direct_passthrough=True)
