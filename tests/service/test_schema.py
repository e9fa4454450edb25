import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def schema(serving_a_copy):
    with serving_a_copy() as (_, server):
        yield schemathesis.openapi.from_url(f"{server.url}/openapi.json")


def operations(schema):
    return [found.ok() for found in schema.get_all_operations()]


def test_the_document_is_valid_openapi(schema):
    schema.validate()


def test_replies_about_real_things_keep_to_the_schema(schema, picture):
    """Generated ids name nothing, so generated requests alone would see mostly 404."""
    ids = {"restaurant_id": "r9", "user_id": "u1", "version": "v1", "name": "spring"}
    restaurants = {"restaurant_ids": ["r1", "nowhere"]}
    event = {"events": [{"user_id": "u1", "restaurant_id": "r9", "rating": 4}]}
    photo = {"body": picture(6), "media_type": "application/octet-stream"}
    extras = {
        "scores": {"body": restaurants},
        "recommend": {"body": {"user_id": "u1", "explain": True}},
        "feedback": {"body": event},
        "put_restaurant": {"body": {"name": "Casa"}},
        "patch_restaurant": {"body": {"price": 2}},
        "search_words": {"query": {"q": "pizza"}},
        "put_preferences": {"body": {"categories": ["Pizza"]}},
        "merge_user": {"body": {"anonymous_id": "u2"}},
        "put_rule": {"body": {"action": "pin", "restaurant_ids": ["r2"], "position": 1}},
        "patch_settings": {"body": {"new_share": 0.2}},
        "put_ab_test": {"body": {"version": "v1"}},
        "search": photo,
        "embed": photo,
        "add_photo": photo,
    }
    by_name = {operation.definition.raw["operationId"]: operation for operation in operations(schema)}
    last = ["delete_ab_test", "thumbnail", "delete_photo", "delete_review", "erase_user", "delete_restaurant"]
    for name in [name for name in by_name if name not in last] + last:
        in_path = {key: value for key, value in ids.items() if f"{{{key}}}" in by_name[name].path}
        reply = (
            by_name[name]
            .Case(path_parameters=in_path, **extras.get(name, {}))
            .call_and_validate(checks=CHECKS)
        )
        assert reply.status_code == 200, name
        if name == "add_photo":
            ids["photo_id"] = reply.json()["photo_id"]


@pytest.mark.parametrize("mode", GenerationMode)
def test_generated_requests_get_no_500_and_no_reply_outside_the_schema(schema, mode):
    taking_input = [one for one in operations(schema) if one.body or one.query or one.path_parameters]

    @settings(max_examples=200, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for operation in taking_input]))
    def check(case):
        case.call_and_validate(checks=CHECKS)

    check()
