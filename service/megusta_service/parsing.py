"""Parses a request's body, query and path into the arguments of its route's handler."""

from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
from flask import Request as HttpRequest
from werkzeug.exceptions import RequestEntityTooLarge, UnsupportedMediaType

from megusta_common.errors import InvalidRequest
from megusta_recommender.schemas.changes import FeedbackRequest
from megusta_recommender.schemas.requests import (
    LARGEST_PHOTO,
    MOST_IDS,
    Near,
    Point,
    Request,
    ScoresRequest,
    cause_of,
)
from megusta_service.bodies import Body
from megusta_service.routing import Route

LARGEST_JSON = 5_000_000  # bytes
LARGEST_JSON_WITH_PHOTOS = 50_000_000
LARGEST_BESIDE_PHOTOS = 25_000_000
MOST_COMMAS = 200_000  # twice those of the largest batch of feedback, beside its texts
ID_IN_QUERY = "-"  # stands in a path for an id that no path can carry, such as ".."

_ID_LISTS, _WORD_LISTS = ("among", "exclude"), ("categories", "exclude_categories", "attributes", "price")
POINTS = {"near": Near.__struct_fields__, "position": Point.__struct_fields__}


def arguments(
    route: Route, environ: dict[str, Any], body: Body, ids: dict[str, str], has_key: bool
) -> dict[str, Any]:
    """Returns the handler's arguments that come from the request. `has_key` is true on a server with keys."""
    types, parsed, query = route.types, dict[str, Any](ids), {}
    if ids or environ["QUERY_STRING"]:
        request = _http_request(environ)
        try:  # Flask would put U+FFFD in an id, and an erasure would miss
            unquote_to_bytes(request.query_string).decode()
            environ["PATH_INFO"].encode("latin-1").decode()
        except UnicodeDecodeError:
            raise InvalidRequest("The path and the query must be percent-encoded UTF-8.") from None
        query = request.args.to_dict(flat=False)
    for name, value in ids.items():
        if value == ID_IN_QUERY and name in query:
            parsed[name] = _single(name, query.pop(name))
    if "query" in types:
        parsed["query"] = _query(query, types["query"])
    elif query and route.path.startswith("/v1/"):
        raise InvalidRequest(f"This route takes no `{next(iter(query))}` in its query.")
    if "body" in types:
        parsed["body"] = _json(environ, body, types["body"], has_key)
    if "photo" in types:
        parsed["photo"] = _photo(_http_request(environ), body, has_key)
    return parsed


def _http_request(environ: dict[str, Any]) -> HttpRequest:
    """Wraps the environment for its query or its headers, which a plain JSON request does not need."""
    return HttpRequest(environ, populate_request=False)


# A form on another site cannot send these content types. Nor can it send a key, so with one any will do.


def _json(environ: dict[str, Any], body: Body, schema: type[Request], has_key: bool) -> Request:
    if not (has_key or environ.get("CONTENT_TYPE") == "application/json" or _http_request(environ).is_json):
        raise UnsupportedMediaType(
            "Send JSON, and say so. With curl, add -H 'Content-Type: application/json'"
        )
    with_photos = schema in (ScoresRequest, FeedbackRequest)
    content = body.read(LARGEST_JSON_WITH_PHOTOS if with_photos else LARGEST_JSON)
    _check_json_size(content)
    return schema.from_json(content)


class _Photos(msgspec.Struct):
    """Finds a body's photos without decoding or copying anything."""

    photo: msgspec.Raw = msgspec.Raw()
    events: list["_Photos"] = []

    def length(self) -> int:
        return len(self.photo) + sum(event.length() for event in self.events)


def _check_json_size(content: bytes) -> None:
    """Refuses JSON that is too large to decode.

    The schema checks a list or a text only once it is built, which can take 15 times its JSON's memory.
    """
    if content.count(b",") > MOST_COMMAS:
        raise InvalidRequest(
            f"The body has more than {MOST_COMMAS:,} commas. A list may hold at most {MOST_IDS:,} values."
        )
    if len(content) > LARGEST_BESIDE_PHOTOS:
        try:
            photos = msgspec.json.decode(content, type=_Photos).length()
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(cause_of(error)) from None
        if len(content) - photos > LARGEST_BESIDE_PHOTOS:
            raise RequestEntityTooLarge(
                f"Beside its photos, the body is past the limit of {LARGEST_BESIDE_PHOTOS // 10**6} MB."
            )


def _photo(request: HttpRequest, body: Body, has_key: bool) -> bytes:
    # Many clients give bytes no type. A form always gives one, and a script's request shows its Origin.
    as_bytes = request.mimetype.startswith("image/") or request.mimetype in ("application/octet-stream", "")
    if not (as_bytes or has_key) or request.mimetype == "multipart/form-data":
        raise UnsupportedMediaType(
            "Send the image's own bytes, as any image/ type. "
            "With curl: -H 'Content-Type: image/jpeg' --data-binary @photo.jpg"
        )
    return body.read(LARGEST_PHOTO)


def _query(query: dict[str, list[str]], schema: type[Request]) -> Request:
    fields: dict[str, Any] = {}
    for name, values in query.items():
        if name in _ID_LISTS:
            fields[name] = values
        elif name in _WORD_LISTS:
            fields[name] = [word.strip() for value in values for word in value.split(",")]
        else:
            fields[name] = _single(name, values)
    for name, parts in POINTS.items():
        if name in fields:
            if len(numbers := fields[name].split(",")) != len(parts):
                raise InvalidRequest(f"In a query, give `{name}` as `{name}={','.join(parts)}`.")
            fields[name] = dict(zip(parts, numbers, strict=True))
    name = "near" if "radius_km" in fields else "position"
    if name not in fields and (flat := {part: fields.pop(part) for part in POINTS[name] if part in fields}):
        fields[name] = flat
    try:
        return msgspec.convert(fields, schema, strict=False)
    except ValueError as error:
        raise InvalidRequest(f"In the query: {cause_of(error)}") from None


def _single(name: str, values: list[str]) -> str:
    if len(values) > 1:
        raise InvalidRequest(f"Give `{name}` only once in the query.")
    return values[0]
