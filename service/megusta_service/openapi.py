"""Generates the OpenAPI 3.1 document from the routes' signatures and the schemas that validate requests."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any, get_args

import msgspec

from megusta_recommender.schemas.requests import Id
from megusta_service.access import API_KEY, READ_KEY, Access
from megusta_service.parsing import POINTS
from megusta_service.problems import PROBLEM_JSON, Problem
from megusta_service.routing import JSON, Route

Schema = dict[str, Any]

_BINARY = {"type": "string", "format": "binary"}
_KEYS = {
    API_KEY: "May do everything.",
    READ_KEY: "May only ask for scores, lists and searches, without `explain`.",
}
_SECURITY = {Access.OPEN: [], Access.READ: [API_KEY, READ_KEY], Access.FULL: [API_KEY]}


def document(routes: Sequence[Route]) -> Schema:
    replies = [Problem, *(route.types["return"] for route in routes if route.media is JSON)]
    requests = [route.types[part] for route in routes for part in ("body", "query") if part in route.types]
    types = [Id, *replies, *requests]
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, Schema] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas, components)
    _describe_defaults(components, always_sent=_always_sent(replies, requests))
    keys = {name: {"type": "http", "scheme": "bearer", "description": text} for name, text in _KEYS.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "megusta", "version": version("megusta")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": keys},
    }


def _operation(route: Route, schemas: dict[Any, Schema], components: dict[str, Schema]) -> Schema:
    types = route.types
    parameters = [{"name": name, "in": "path", "required": True, "schema": schemas[Id]} for name in route.ids]
    if "query" in types:
        query = components[types["query"].__name__]
        parameters += [
            {
                "name": name,
                "in": "query",
                "required": name in query["required"],
                "schema": _in_query(name, schema),
            }
            for name, schema in query["properties"].items()
        ]
    reply = schemas[types["return"]] if route.media is JSON else _BINARY
    operation: Schema = {
        "operationId": route.handler.__name__,
        "summary": route.handler.__doc__,
        "security": [{key: []} for key in _SECURITY[route.access]],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", "content": {route.media.content_type: {"schema": reply}}},
            "414": {"description": "The path and query are past 65,534 bytes. Granian sends no body."},
            "431": {"description": "The request's line and headers are too long. Granian sends no body."},
            **{
                statuses: {"description": meaning, "content": {PROBLEM_JSON: {"schema": schemas[Problem]}}}
                for statuses, meaning in (("4XX", "Refused."), ("5XX", "Failed. It may be sent again."))
            },
        },
    }
    if "body" in types:
        content = {JSON.content_type: {"schema": schemas[types["body"]]}}
        operation["requestBody"] = {"required": True, "content": content}
    if "photo" in types:
        # TypeScript reads the first as text. The second has no schema, and so lets it send a Blob.
        content = {"application/octet-stream": {"schema": _BINARY}, "image/*": {}}
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _describe_defaults(components: dict[str, Schema], always_sent: set[str]) -> None:
    """Puts each default in words, as generators take a field that has the keyword for one that is required.

    The fields of the components named in `always_sent` are then marked as required.
    """
    for name, component in components.items():
        for field, schema in component.get("properties", {}).items():
            if "default" not in schema:
                continue
            component["properties"][field] = plain = schema.copy()  # a query's parameter keeps the keyword
            default = plain.pop("default")
            if name in always_sent:
                component["required"].append(field)
            elif default is not None:
                sentence = f"Left out, it is {msgspec.json.encode(default).decode()}."
                plain["description"] = f"{plain.get('description', '')} {sentence}".lstrip()


def _always_sent(replies: list[Any], requests: list[Any]) -> set[str]:
    """Names the structs that are in replies alone, and are written with all their fields."""
    only_in_replies = _structs_in(replies) - _structs_in(requests)
    return {struct.__name__ for struct in only_in_replies if not struct.__struct_config__.omit_defaults}


def _structs_in(types: Iterable[Any]) -> set[type[msgspec.Struct]]:
    structs: set[type[msgspec.Struct]] = set()
    for each in types:
        if isinstance(each, type) and issubclass(each, msgspec.Struct):
            structs |= {each, *_structs_in(field.type for field in msgspec.structs.fields(each))}
        else:
            structs |= _structs_in(get_args(each))
    return structs


def _in_query(name: str, schema: Schema) -> Schema:
    """Removes null from a schema, as a query leaves a parameter out instead, and makes a point a text."""
    if name in POINTS:  # generators disagree on how to write an object
        return {"type": "string", "description": f"The numbers `{','.join(POINTS[name])}`."}
    if "anyOf" not in schema:
        return schema
    choices = [choice for choice in schema["anyOf"] if choice != {"type": "null"}]
    keywords = {keyword: value for keyword, value in schema.items() if keyword not in ("anyOf", "default")}
    return keywords | (choices[0] if len(choices) == 1 else {"anyOf": choices})
