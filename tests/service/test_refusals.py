import base64
import http.client
import io

import pytest
from PIL import Image

from benchmarks.server import PATIENCE

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("status", "method", "path", "body", "named"),
    [
        (400, "POST", "/v1/recommendations", '{"limit": 1001}', "$.limit"),
        (400, "POST", "/v1/recommendations", '{"user": "u1"}', "`user`"),
        (400, "POST", "/v1/recommendations", '{"user_id": 7}', "$.user_id"),
        (400, "POST", "/v1/recommendations", '{"user_id": ', "truncated"),
        (400, "POST", "/v1/recommendations", b'{"user_id": "\xff"}', "UTF-8"),
        (400, "POST", "/v1/recommendations", "", "truncated"),
        (400, "POST", "/v1/recommendations?limit=3", "{}", "`limit`"),
        (404, "POST", "/v1/recommendations", '{"version": "v99"}', "v99"),
        (400, "GET", "/v1/restaurants/r1/similar?limit=many", None, "limit"),
        (400, "GET", "/v1/restaurants/r1/similar?limit=1&limit=2", None, "once"),
        (400, "GET", "/v1/restaurants/r1/similar?latitude=1&radius_km=2", None, "longitude"),
        (400, "GET", "/v1/restaurants/r1/similar?latitude=nan&longitude=2&radius_km=1", None, "latitude"),
        (400, "GET", "/v1/restaurants/r1/similar?near=1,2", None, "radius_km"),
        (400, "GET", "/v1/restaurants/r1/similar?colour=red", None, "colour"),
        (400, "DELETE", "/v1/users/jos%E9", None, "UTF-8"),
        (400, "DELETE", "/v1/users/-?user_id=jos%E9", None, "UTF-8"),
        (404, "GET", "/v1/restaurants/nowhere", None, "nowhere"),
        (404, "GET", "/v1/versions/..%2Fversions%2Fv1/report", None, "no version"),
        (404, "GET", "/v2/scores", None, "openapi.json"),
        (404, "DELETE", "/v1/users/u1/reviews", None, "no such route"),
        (404, "DELETE", "/v1/users/u1/reviews/", None, "no such route"),
        (405, "PUT", "/v1/restaurants/r1/photos", "{}", "not allowed"),
    ],
)
def test_a_bad_request_gets_a_problem_that_names_the_cause(client, status, method, path, body, named):
    assert named in client.refused(status, method, path, data=body, headers=JSON)


def test_a_wrong_method_is_told_the_right_one(client):
    assert client.get("/v1/scores").headers["Allow"] == "POST"


def test_the_longest_address_is_as_stated(client):
    assert [client.get("/".ljust(length, "x")).status_code for length in (65_534, 65_535)] == [404, 414]


def test_a_bad_photo_is_refused(client, picture, upload):
    huge = io.BytesIO()
    Image.new("1", (12_000, 12_000)).save(huge, "PNG")
    assert "megapixels" in client.refused(413, "POST", "/v1/search", **upload(huge.getvalue()))
    assert "photo" in client.refused(400, "POST", "/v1/search", **upload(picture(3)[:900]))
    assert "photo" in client.refused(400, "POST", "/v1/search", **upload(b""))


def test_a_body_of_no_declared_length_is_cut_off_at_the_limit(client):
    chunks = (b" " * 1_000_000 for _ in range(6))
    assert "5 MB" in client.refused(413, "POST", "/v1/recommendations", data=chunks, headers=JSON)
    assert client.ok("POST", "/v1/recommendations", data=iter([b"{", b"}"]), headers=JSON)["items"]


@pytest.mark.parametrize("sent", [0, 30_000_001])
def test_a_body_past_the_limit_is_refused_whether_or_not_it_is_sent(keyless, sent):
    connection = http.client.HTTPConnection("127.0.0.1", keyless[1].port, timeout=PATIENCE)
    headers = {"Content-Type": "image/png", "Content-Length": "30000001"}
    connection.request("POST", "/v1/search", bytes(sent), headers)
    reply = connection.getresponse()
    assert reply.status == 413
    assert b"30 MB" in reply.read()
    connection.close()


@pytest.mark.parametrize(
    ("status", "start", "repeated", "end", "named"),
    [
        (400, b'{"restaurant_ids": [', b'"ab",', b'"c"]}', "10,000"),
        (413, '{"\N{SLICE OF PIZZA}'.encode(), b"pizza", b'": 1}', "25 MB"),
    ],
    ids=["ids", "a field's name"],
)
def test_json_that_would_swell_in_memory_is_refused_unparsed(client, status, start, repeated, end, named):
    body = start + repeated * 9_000_000 + end
    assert named in client.refused(status, "POST", "/v1/scores", data=body, headers=JSON)


def test_a_photo_may_fill_the_json_that_nothing_else_may(client, picture):
    photo = base64.b64encode(picture(3) + bytes(29_000_000)).decode()
    event = {"user_id": "padded", "restaurant_id": "r1", "photo": photo}
    assert client.ok("POST", "/v1/scores", json={"restaurant_ids": ["r1"], "photo": photo})["items"]
    assert client.ok("POST", "/v1/feedback", json={"events": [event]})["accepted"] == 1


def test_a_refusal_quotes_little_of_what_was_sent(client):
    assert len(client.refused(400, "POST", "/v1/recommendations", json={"x" * 1_000_000: 1})) == 5_000
