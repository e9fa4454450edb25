import re
import socket

import pytest

OPEN = {"GET /healthz", "GET /readyz"}
FOR_THE_READ_KEY = {
    "POST /v1/scores",
    "POST /v1/recommendations",
    "GET /v1/search",
    "POST /v1/search",
    "GET /v1/restaurants/{restaurant_id}",
    "GET /v1/restaurants/{restaurant_id}/similar",
    "GET /v1/restaurants/{restaurant_id}/photos",
    "GET /v1/restaurants/{restaurant_id}/photos/{photo_id}",
    "GET /v1/overview",
    "GET /openapi.json",
}


@pytest.mark.parametrize(
    ("key", "refusal", "admitted"),
    [(None, 401, OPEN), ("the-full-ke", 401, OPEN), ("the-read-key", 403, OPEN | FOR_THE_READ_KEY)],
)
def test_each_key_opens_only_its_routes(keyed, connect, client, key, refusal, admitted):
    caller = connect(keyed[1], key)
    statuses = {
        f"{method.upper()} {path}": caller.request(method, re.sub(r"\{\w+\}", "x", path)).status_code
        for path, operations in client.ok("GET", "/openapi.json")["paths"].items()
        for method in operations
    }
    assert {route for route, status in statuses.items() if status != refusal} == admitted
    assert caller.get("/").ok


def test_only_the_full_key_gets_reasons(keyed, connect, keys):
    reader, owner = (connect(keyed[1], keys[name]) for name in ("MEGUSTA_READ_KEY", "MEGUSTA_API_KEY"))
    assert reader.recommend(user_id="u1")["personalized"]
    reader.refused(403, "POST", "/v1/recommendations", json={"user_id": "u1", "explain": True})
    assert owner.recommend(user_id="u1", explain=True)["items"][0]["reasons"]


@pytest.mark.parametrize("header", ["Bearer", "Bearer ", "Bearer é", "the-full-key", "Basic the-full-key"])
def test_a_malformed_authorization_is_challenged(keyed, connect, header):
    reply = connect(keyed[1]).get("/v1/overview", headers={"Authorization": header})
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "203.0.113.7"},
        {"Forwarded": "for=203.0.113.7"},
        {"X-Real-IP": "203.0.113.7"},
        {"Via": "1.1 proxy"},
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8000"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_what_may_come_from_elsewhere_needs_a_key(client, keyed, connect, keys, headers):
    assert "MEGUSTA_API_KEY" in client.refused(403, "GET", "/v1/users/u1", headers=headers)
    connect(keyed[1], keys["MEGUSTA_API_KEY"]).ok("GET", "/v1/users/u1", headers=headers)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "[::1]:8000", "127.0.0.1:9000"])
def test_without_a_key_loopback_may_be_named_in_any_way(client, host):
    client.ok("GET", "/v1/users/u1", headers={"Host": host, "Origin": f"http://{host}"})


def test_without_a_key_a_proxy_that_adds_no_header_is_refused(keyless):
    with socket.create_connection(("127.0.0.1", keyless[1].port)) as link:
        link.sendall(b"GET /v1/users/u1 HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert b" 403 " in link.makefile("rb").readline()


def test_a_link_on_another_site_opens_the_console(client):
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).ok


@pytest.mark.parametrize(
    "content_type",
    [
        "text/plain",
        "text/plain; application/json",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
    ],
)
def test_what_a_form_could_send_is_refused_with_the_header_to_add(client, picture, content_type):
    headers = {"Content-Type": content_type}
    assert "application/json" in client.refused(415, "POST", "/v1/feedback", data="{}", headers=headers)
    assert "image/jpeg" in client.refused(415, "POST", "/v1/search", data=picture(4), headers=headers)


def test_a_photo_needs_no_content_type_but_json_does(client, picture):
    assert client.ok("POST", "/v1/search", data=picture(4))["items"]
    client.refused(403, "POST", "/v1/search", data=picture(4), headers={"Origin": "null"})
    client.refused(415, "POST", "/v1/feedback", data=b"{}")


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded"])
def test_with_a_key_a_clients_default_content_type_will_do(keyed, keys, connect, picture, content_type):
    with connect(keyed[1], keys["MEGUSTA_API_KEY"]) as client:
        for path, body in ("/v1/recommendations", b"{}"), ("/v1/search", picture(4)):
            assert client.ok("POST", path, data=body, headers={"Content-Type": content_type})["items"]
        assert "--data-binary" in client.refused(415, "POST", "/v1/search", files={"photo": picture(4)})
