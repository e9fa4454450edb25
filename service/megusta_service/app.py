"""Defines the Flask app, which admits a request, calls its route, and replies, counts and logs."""

import logging
import time
from collections.abc import Iterable
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple

import flask
import msgspec
from flask import Flask, Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

import megusta_service.routes  # noqa: F401 (it fills ROUTES)
from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_service import metrics, parsing
from megusta_service.access import Access
from megusta_service.admission import Admission
from megusta_service.bodies import Body, BodyReader
from megusta_service.pages import Page, console_pages
from megusta_service.problems import PROBLEM_JSON, Problem
from megusta_service.routing import ROUTES, IdConverter, Media, Route
from megusta_service.settings import Settings
from megusta_service.worker import Worker

# No copy of a reply outlives an erasure in a cache, and no browser takes one for a page or a script.
_COMMON_HEADERS = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]
_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}


class Reply(NamedTuple):
    """An HTTP reply, as WSGI takes it."""

    status: int
    headers: list[tuple[str, str]]
    body: Iterable[bytes]


class App(Flask):
    """The WSGI app. Flask finds a request's route, and `Service` handles it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(__name__, static_folder=None)
        self._service = Service(settings)
        self._by_path = {(route.method, route.path): route for route in ROUTES if not route.ids}
        self.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
        self.url_map.merge_slashes = False
        self.url_map.converters["id"] = IdConverter
        for route in ROUTES:
            view = partial(self._view, route)
            self.add_url_rule(route.flask_rule, route.name, view, methods=[route.method])
        for path, page in console_pages().items():
            self.add_url_rule(path, path, partial(self._view, _console_route(page)))
        self.register_error_handler(Exception, lambda error: self._view(_error_route(error)))

    def wsgi_app(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        """Skips Flask's router and contexts for a path with no id, saving a seventh of a list's time."""
        if not (route := self._by_path.get((environ["REQUEST_METHOD"], environ["PATH_INFO"]))):
            return super().wsgi_app(environ, start_response)
        status, headers, body = self._service.handle(route, environ, {})
        start_response(_STATUS_LINES[status], headers)
        return body

    def _view(self, route: Route, /, **ids: str) -> Response:
        status, headers, body = self._service.handle(route, flask.request.environ, ids)
        return Response(body, status, headers, direct_passthrough=True)


class Service:
    """Handles a request for a known route: checks its access, parses it, queues it and records it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._worker = settings, Worker(settings)
        self._body_reader, self._admission = BodyReader(), Admission()

    def handle(self, route: Route, environ: dict[str, Any], ids: dict[str, str]) -> Reply:
        started, access, body = time.perf_counter(), Access.OPEN, Body(self._body_reader, environ)
        try:
            access = self._settings.keys.grant(environ)
            access.require(route.access)
            reply = self._call(route, access, environ, body, ids)
        except Exception as error:  # kept in no variable, where its traceback would keep the body in memory
            reply = _problem_reply(error, body, drain=access > Access.OPEN)
            self._record(route, reply.status, time.perf_counter() - started, error)
        else:
            self._record(route, reply.status, time.perf_counter() - started, None)
        finally:
            body.release()
        return reply

    def _call(
        self, route: Route, access: Access, environ: dict[str, Any], body: Body, ids: dict[str, str]
    ) -> Reply:
        self._admission.check_capacity(route)
        arguments = parsing.arguments(route, environ, body, ids, has_key=bool(self._settings.keys.full))
        if "worker" in route.types:
            arguments["worker"] = self._worker
        if "access" in route.types:
            arguments["access"] = access
        result = self._admission.call(route, arguments)
        metrics.count_reply(result)
        if isinstance(result, Page):
            return _build_reply(200, result.content, result.media)
        return _build_reply(200, result if isinstance(result, bytes) else _json_line(result), route.media)

    def _record(self, route: Route, status: int, seconds: float, error: Exception | None) -> None:
        metrics.count_request(route.name, status, seconds)
        if not error and not self._settings.access_log:
            return
        fields = {"route": route.name, "status": status, "ms": round(seconds * 1000, 2)}
        # What a refusal says to its client may quote an id, and so stays out of the log.
        expected = isinstance(error, MegustaError | HTTPException)
        if status >= 500 and expected:
            fields["cause"] = str(error)
        level = logging.ERROR if status >= 500 else logging.INFO
        log.log(level, "request", exc_info=None if expected else error, extra={"fields": fields})


def _console_route(page: Page) -> Route:
    def console() -> Page:
        return page

    return Route("GET", "/", Access.OPEN, console)


def _error_route(error: Exception) -> Route:
    """Returns a route that raises Flask's error, so that it is answered and counted like any other."""

    def refuse() -> None:
        if isinstance(error, NotFound):
            raise NotFound("There is no such route. /openapi.json lists them.")
        raise error

    return Route("ANY", "unknown", Access.OPEN, refuse)


def _problem_reply(error: Exception, body: Body, drain: bool) -> Reply:
    problem = Problem.of(error)
    content, headers = _json_line(problem), problem.headers
    if isinstance(error, MethodNotAllowed):
        headers = [("Allow", ", ".join(sorted(error.valid_methods or ())))]
    if body.abandoned:
        headers, drain = [*headers, ("Connection", "close")], False
    reply = _build_reply(problem.status, content, Media(PROBLEM_JSON), headers)
    # Not for a stranger, who could hold a thread by sending slowly.
    return reply._replace(body=body.send_then_drain(content)) if drain else reply


def _json_line(reply: object) -> bytes:
    return msgspec.json.encode(reply) + b"\n"


def _build_reply(status: int, content: bytes, media: Media, headers: Iterable[tuple[str, str]] = ()) -> Reply:
    content_headers = ("Content-Type", media.content_type), ("Content-Length", str(len(content)))
    return Reply(status, [*_COMMON_HEADERS, *content_headers, *media.headers.items(), *headers], [content])
