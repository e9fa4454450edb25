"""A route is a function. Its signature says how a request is parsed, and is what OpenAPI describes.

| parameter        | is given                                       |
|------------------|------------------------------------------------|
| `worker`         | this process's `Worker`                        |
| `granted`        | the caller's `Access`                          |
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

Answer = TypeVar("Answer", bound=Callable[..., object])

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Media:
    content_type: str
    headers: dict[str, str] = field(default_factory=dict)


JSON = Media("application/json")


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    access: Access
    answer: Callable[..., object]

    @cached_property
    def name(self) -> str:
        """For logs and metrics, which so hold no id."""
        return f"{self.method} {self.path}"

    @cached_property
    def types(self) -> dict[str, Any]:
        """Of each parameter, and of "return"."""
        return get_type_hints(self.answer, include_extras=True)

    @cached_property
    def media(self) -> Media:
        return next((note for note in get_args(self.types["return"]) if isinstance(note, Media)), JSON)

    @cached_property
    def writes(self) -> bool:
        """Whether it may wait for the store's lock."""
        return self.method != "GET" and self.access is Access.FULL

    @property
    def ids(self) -> list[str]:
        return _PLACEHOLDER.findall(self.path)

    @property
    def flask_rule(self) -> str:
        return _PLACEHOLDER.sub(r"<id:\1>", self.path)


class IdConverter(BaseConverter):
    """Any text, slashes too, as WSGI decodes %2F before routing.

    It stops at a word that begins a further route, so that `DELETE /v1/users/ana/reviews` is an error and not
    the erasure of "ana/reviews".
    """

    regex = r"(?s:(?!/(?:photos|reviews|similar)(?:/|\Z)).)+?"
    part_isolating = False


ROUTES: list[Route] = []


def route(method: str, path: str, access: Access) -> Callable[[Answer], Answer]:
    def listed(answer: Answer) -> Answer:
        ROUTES.append(Route(method, path, access, answer))
        return answer

    return listed
