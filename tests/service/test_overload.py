"""Slow, large and numerous requests, beside which a real worker must go on answering lists and probes."""

import base64
import http.client
import json
import select
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from benchmarks.server import PATIENCE

FULL, READ = "the-full-key", "the-read-key"


@pytest.fixture(scope="module")
def served(serving_a_copy, keys):
    """One worker, so that every request meets the same queues."""
    with serving_a_copy(workers=1, environment=keys) as served:
        yield served


@pytest.fixture
def owner(served, connect):
    with connect(served[1], FULL) as client:
        yield client


@pytest.fixture
def send(served):
    """Sends a POST with as much of its body as is given, and does not wait for the reply."""

    def send(path, body, length=None, key=FULL):
        link = links.enter_context(socket.create_connection(("127.0.0.1", served[1].port), PATIENCE))
        headers = f"Host: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: {length or len(body)}"
        link.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
        return link

    with ExitStack() as links:
        yield send


def reply_on(link):
    with closing(http.client.HTTPResponse(link)) as reply:
        reply.begin()
        return reply.status, reply.getheader("Retry-After"), json.load(reply)


def with_replies(links):
    poll = select.poll()
    for link in links:
        poll.register(link, select.POLLIN)
    ready = dict(poll.poll(0))
    return [link for link in links if link.fileno() in ready]


def assert_responsive(client):
    assert client.ok("GET", "/healthz") and client.ok("GET", "/readyz")
    assert client.listed(user_id="u1")


@contextmanager
def decoders_paused(server, client, photo):
    """Holds both of the worker's slots for photos, as two very slow photos would."""
    (worker,) = server.workers()
    with ThreadPoolExecutor(2) as pool:
        while len(worker.children()) < 2:
            list(pool.map(lambda _: client.ok("POST", "/v1/search", data=photo), range(2)))
    decoders = worker.children()
    for decoder in decoders:
        decoder.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for decoder in decoders:
            decoder.send_signal(signal.SIGCONT)


def test_half_sent_bodies_hold_up_nobody_and_time_out(send, owner, picture):
    kinds = [("/v1/search", READ), ("/v1/recommendations", READ), ("/v1/feedback", FULL)]
    stalled = [send(path, b"{", 900, key) for path, key in kinds * 150]
    refused = [send("/v1/feedback", b"{", 900, key) for key in (READ, "wrong") * 25]
    assert_responsive(owner)
    assert owner.ok("POST", "/v1/search", data=picture(1))["items"]
    assert len(with_replies(stalled)) < len(stalled)

    assert {reply_on(link)[:2] for link in stalled} == {(408, None), (503, "5")}
    assert {reply_on(link)[0] for link in refused} == {401, 403}
    assert {link.recv(1) for link in stalled + refused} == {b""}  # the server has closed each


def test_a_body_may_come_in_pieces_but_not_end_early(send, owner):
    whole = send("/v1/recommendations", b"{}", 4)
    assert_responsive(owner)
    whole.sendall(b"  ")
    assert reply_on(whole)[2]["items"]
    event = {"events": [{"user_id": "cut-short", "restaurant_id": "r1"}]}
    cut = send("/v1/feedback", json.dumps(event).encode(), 900)
    cut.shutdown(socket.SHUT_WR)
    assert b" 200 " not in cut.recv(100)
    owner.refused(404, "GET", "/v1/users/cut-short")


def test_photos_past_the_queue_are_refused_while_lists_go_on(served, send, owner, picture, eventually):
    with decoders_paused(served[1], owner, picture(1)):
        searches = [send("/v1/search", picture(1)) for _ in range(110)]
        eventually(lambda: len(with_replies(searches)) == 110 - 32)
        refused = with_replies(searches)
        assert {reply_on(link)[:2] for link in refused} == {(503, "5")}
        assert reply_on(send("/v1/search", b"", 900))[0] == 503  # before its body
        scores = {"restaurant_ids": ["r1"], "photo": base64.b64encode(picture(1)).decode()}
        assert "photos" in owner.refused(503, "POST", "/v1/scores", json=scores)
        assert_responsive(owner)
        assert owner.review("beside-photos", "r1").ok
    assert {reply_on(link)[0] for link in searches if link not in refused} == {200}


def test_waiting_bodies_take_bounded_memory(served, send, owner, picture, eventually):
    photo = picture(1).ljust(30_000_000, b"\0")
    with decoders_paused(served[1], owner, picture(1)):
        searches = [send("/v1/search", photo) for _ in range(8)]
        eventually(lambda: len(with_replies(searches)) == 2)
        assert_responsive(owner)
    assert sorted(reply_on(link)[0] for link in searches) == [200] * 6 + [503] * 2
    assert owner.ok("POST", "/v1/search", data=photo)["items"]


@pytest.mark.parametrize("events", [1, 200], ids=["small writes", "costly requests"])
def test_writes_that_wait_for_the_store_leave_room_for_lists(served, send, owner, eventually, events):
    body = json.dumps({"events": [{"user_id": "patient", "restaurant_id": "r1"}] * events}).encode()
    with closing(sqlite3.connect(served[0] / "live.db", isolation_level=None)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        writes = [send("/v1/feedback", body) for _ in range(140)]
        eventually(lambda: len(with_replies(writes)) == 140 - 128)
        assert_responsive(owner)
        for costly in {"explain": True}, {"limit": 1000}, {"user_ids": ["u1", "u2"]}:
            assert owner.post("/v1/recommendations", json=costly).status_code == (503 if events > 1 else 200)
    assert sorted(reply_on(link)[0] for link in writes) == [200] * 128 + [503] * 12


def test_another_worker_takes_in_uploads_without_an_encoder(serving_a_copy, client_of_each_worker, picture):
    def has_encoder(worker):
        return any("/openvino/" in mapped.path for mapped in worker.memory_maps())

    photos = [base64.b64encode(picture(seed)).decode() for seed in range(5)]
    events = [{"user_id": "keen", "restaurant_id": "nova", "photo": photo} for photo in photos]
    with serving_a_copy() as (_, server):
        uploader, other = client_of_each_worker(server)
        uploader.ok("PUT", "/v1/restaurants/nova", json={})
        uploader.ok("POST", "/v1/feedback", json={"events": events})
        body = {"user_id": "u1", "among": ["nova"]}
        assert other.recommend(**body) == uploader.recommend(**body)
        assert len(other.ok("GET", "/v1/restaurants/nova/photos")["items"]) == 5
        assert sorted(map(has_encoder, server.workers())) == [False, True]
        assert other.ok("POST", "/v1/search", data=picture(4))["items"][0]["restaurant_id"] == "nova"
