"""The Flask app: admits a request, calls its route, and replies, counts and logs."""

import logging
import time
from collections.abc import Iterable
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple

import flask
import msgspec
from flask import Flask, Request, Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

import megusta_service.operations
import megusta_service.routes  # noqa: F401 (both fill ROUTES)
from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_service import metrics, parsing
from megusta_service.access import Access
from megusta_service.admission import Admission
from megusta_service.bodies import Bodies, Body
from megusta_service.pages import Page, console_pages
from megusta_service.problems import PROBLEM_JSON, Problem
from megusta_service.routing import ROUTES, IdConverter, Media, Route
from megusta_service.settings import Settings
from megusta_service.worker import Worker

# No copy of a reply outlives an erasure in a cache, and no browser takes one for a page or a script.
_ALWAYS = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]
_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}


class Answer(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: Iterable[bytes]

    def for_flask(self) -> Response:
        return Response(self.body, self.status, self.headers, direct_passthrough=True)


class App(Flask):
    def __init__(self, settings: Settings) -> None:
        super().__init__(__name__, static_folder=None)
        self._service = Service(settings)
        self._by_path = {(route.method, route.path): route for route in ROUTES if not route.ids}
        self.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
        self.url_map.merge_slashes = False
        self.url_map.converters["id"] = IdConverter
        for route in ROUTES:
            self.add_url_rule(
                route.flask_rule, route.name, partial(self._view, route), methods=[route.method]
            )
        for path, page in console_pages().items():
            self.add_url_rule(path, path, partial(self._view, _console_route(page)))
        self.register_error_handler(Exception, lambda error: self._view(_refusing_route(error)))

    def wsgi_app(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        """A path with no id in it needs neither Flask's router nor its contexts, which cost half a list."""
        if not (route := self._by_path.get((environ["REQUEST_METHOD"], environ["PATH_INFO"]))):
            return super().wsgi_app(environ, start_response)
        status, headers, body = self._service.answer(route, Request(environ, populate_request=False), {})
        start_response(_STATUS_LINES[status], headers)
        return body

    def _view(self, route: Route, /, **ids: str) -> Response:
        return self._service.answer(route, flask.request, ids).for_flask()


class Service:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._worker = settings, Worker(settings)
        self._bodies, self._admission = Bodies(), Admission(self._worker.photos)

    def answer(self, route: Route, request: Request, ids: dict[str, str]) -> Answer:
        started, granted, body = time.perf_counter(), Access.OPEN, Body(self._bodies, request.environ)
        try:
            granted = self._settings.keys.grant(request.environ)
            granted.require(route.access)
            answer = self._call(route, granted, request, body, ids)
        except Exception as error:  # kept in no variable, where its traceback would keep the body in memory
            answer = _refusal(error, body, drain=granted > Access.OPEN)
            self._record(route, answer.status, time.perf_counter() - started, error)
        else:
            self._record(route, answer.status, time.perf_counter() - started, None)
        finally:
            body.release()
        return answer

    def _call(
        self, route: Route, granted: Access, request: Request, body: Body, ids: dict[str, str]
    ) -> Answer:
        self._admission.check_room(route)
        arguments = parsing.arguments(route, request, body, ids, keyed=bool(self._settings.keys.full))
        if "worker" in route.types:
            arguments["worker"] = self._worker
        if "granted" in route.types:
            arguments["granted"] = granted
        reply = self._admission.call(route, arguments)
        metrics.count_reply(reply)
        if isinstance(reply, Page):
            return _answer(200, reply.content, reply.media)
        return _answer(200, reply if isinstance(reply, bytes) else _json_line(reply), route.media)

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


def _refusing_route(error: Exception) -> Route:
    def refuse() -> None:
        if isinstance(error, NotFound):
            raise NotFound("There is no such route. /openapi.json lists them.")
        raise error

    return Route("ANY", "unknown", Access.OPEN, refuse)


def _refusal(error: Exception, body: Body, drain: bool) -> Answer:
    problem = Problem.of(error)
    content, headers = _json_line(problem), problem.headers
    if isinstance(error, MethodNotAllowed):
        headers = [("Allow", ", ".join(sorted(error.valid_methods or ())))]
    if body.abandoned:
        headers, drain = [*headers, ("Connection", "close")], False
    answer = _answer(problem.status, content, Media(PROBLEM_JSON), headers)
    # Not for a stranger, who could hold a thread by sending slowly.
    return answer._replace(body=body.drained_after(content)) if drain else answer


def _json_line(reply: object) -> bytes:
    return msgspec.json.encode(reply) + b"\n"


def _answer(status: int, content: bytes, media: Media, headers: Iterable[tuple[str, str]] = ()) -> Answer:
    about = ("Content-Type", media.content_type), ("Content-Length", str(len(content)))
    return Answer(status, [*_ALWAYS, *about, *media.headers.items(), *headers], [content])
