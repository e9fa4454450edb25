"""A route is a function. Its signature says how a request is parsed, and is what OpenAPI describes.

| parameter        | is given                                       |
|------------------|------------------------------------------------|
| `worker`         | this process's `Worker`                        |
| `access`         | the caller's `Access`                          |
| `body`, `query`  | the JSON, or the query, as the annotated class |
| `photo`          | the body's bytes                               |
| `{name}` in path | that id                                        |

It returns a struct, sent as JSON, or bytes annotated with their `Media`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_args, get_type_hints

from werkzeug.routing import BaseConverter

from megusta_service.access import Access

Handler = TypeVar("Handler", bound=Callable[..., object])

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Media:
    """The content type of a reply, and any headers that go with it."""

    content_type: str
    headers: dict[str, str] = field(default_factory=dict)


JSON = Media("application/json")


@dataclass(frozen=True)
class Route:
    """One operation of the API, with the access that it needs and the function that handles it."""

    method: str
    path: str
    access: Access
    handler: Callable[..., object]

    @cached_property
    def name(self) -> str:
        """The method and the path's pattern, which name the route in logs and metrics without any id."""
        return f"{self.method} {self.path}"

    @cached_property
    def types(self) -> dict[str, Any]:
        """The type of each of the handler's parameters, and of its "return"."""
        return get_type_hints(self.handler, include_extras=True)

    @cached_property
    def media(self) -> Media:
        return next((extra for extra in get_args(self.types["return"]) if isinstance(extra, Media)), JSON)

    @cached_property
    def writes(self) -> bool:
        """Whether the route may wait for the store's lock."""
        return self.method != "GET" and self.access is Access.FULL

    @property
    def ids(self) -> list[str]:
        return _PLACEHOLDER.findall(self.path)

    @property
    def flask_rule(self) -> str:
        return _PLACEHOLDER.sub(r"<id:\1>", self.path)


class IdConverter(BaseConverter):
    """Matches an id, which may hold slashes, as WSGI decodes %2F before routing.

    It stops at a word that begins a further route, so that `DELETE /v1/users/ana/reviews` is an error and not
    the erasure of "ana/reviews".
    """

    regex = r"(?s:(?!/(?:photos|reviews|similar|embedding|audience|preferences|merge|stop)(?:/|\Z)).)+?"
    part_isolating = False


ROUTES: list[Route] = []


def route(method: str, path: str, access: Access) -> Callable[[Handler], Handler]:
    """Returns a decorator that adds its handler to `ROUTES`."""

    def register(handler: Handler) -> Handler:
        ROUTES.append(Route(method, path, access, handler))
        return handler

    return register
