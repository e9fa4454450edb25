"""Generates the OpenAPI 3.1 document from the routes' signatures and the schemas that validate requests."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from megusta_recommender.schemas.requests import Id
from megusta_service.access import API_KEY, READ_KEY, Access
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
    types = [Id, Problem, *(route.types["return"] for route in routes if route.media is JSON)]
    types += [route.types[part] for route in routes for part in ("body", "query") if part in route.types]
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, Schema] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas, components)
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
            {"name": name, "in": "query", "required": name in query["required"], "schema": _not_null(schema)}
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
        content = {"application/octet-stream": {"schema": _BINARY}, "image/*": {"schema": _BINARY}}
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _not_null(schema: Schema) -> Schema:
    """Removes null from a schema, as a query leaves a parameter out instead."""
    if "anyOf" not in schema:
        return schema
    choices = [choice for choice in schema["anyOf"] if choice != {"type": "null"}]
    keywords = {keyword: value for keyword, value in schema.items() if keyword not in ("anyOf", "default")}
    return keywords | (choices[0] if len(choices) == 1 else {"anyOf": choices})
