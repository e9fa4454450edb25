"""Turns errors into RFC 9457 problem details."""

from http import HTTPStatus
from typing import Annotated

import msgspec
from msgspec import Meta
from werkzeug.exceptions import HTTPException

from megusta_common.errors import Conflict, InvalidRequest, MegustaError, NotFound, StoreUnavailable
from megusta_embeddings.decoding import PhotoError, PhotoTooLarge

PROBLEM_JSON = "application/problem+json"
LONGEST_DETAIL = 5_000  # characters, as a refusal may quote what was sent

# The first that fits is taken.
_STATUSES = {
    PhotoTooLarge: 413,
    PhotoError: 400,
    InvalidRequest: 400,
    NotFound: 404,
    Conflict: 409,
    StoreUnavailable: 503,
    MegustaError: 500,
}
_HEADERS = {401: [("WWW-Authenticate", "Bearer")], 503: [("Retry-After", "5")]}


class Problem(msgspec.Struct, kw_only=True):
    """RFC 9457 problem details."""

    type: str = "about:blank"
    title: str
    status: int
    detail: Annotated[str, Meta(description="The cause, naming the field if there is one.")]

    @classmethod
    def of(cls, error: Exception) -> "Problem":
        if isinstance(error, HTTPException):
            status, detail = error.code or 500, error.description or error.name
        elif isinstance(error, MegustaError):
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            detail = str(error)
        else:
            status, detail = 500, "The service failed. Its log says where."
        return cls(title=HTTPStatus(status).phrase, status=status, detail=detail[:LONGEST_DETAIL])

    @property
    def headers(self) -> list[tuple[str, str]]:
        return _HEADERS.get(self.status, [])
