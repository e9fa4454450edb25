"""A real two-worker server, killed, starved of disk, and changed over under load."""

import http.client
import itertools
import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Event

import psutil
import pytest
import requests

from benchmarks.server import PATIENCE, serving
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.restore import restore
from tests.service.test_operations import sample

STREAMS = 4


def reviewed(client, user):
    return [review["restaurant_id"] for review in client.ok("GET", f"/v1/users/{user}")["reviews"]]


def test_kill_9_during_feedback_loses_no_acknowledged_review(home, connect, eventually):
    acknowledged = []

    def stream(name):
        with connect(server) as client, suppress(requests.RequestException):
            for number in itertools.count():
                assert client.review(f"{name}-{number}", "r1").ok
                acknowledged.append(f"{name}-{number}")

    with ThreadPoolExecutor(STREAMS) as pool, serving(home) as server:
        streams = pool.map(stream, range(STREAMS))
        eventually(lambda: len(acknowledged) >= 200)
        server.kill()
        list(streams)
    with serving(home) as server, connect(server) as client:
        assert [user for user in acknowledged if reviewed(client, user) != ["r1"]] == []


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="Cannot limit a running process's files here")
def test_a_full_disk_refuses_writes_clearly_while_reads_go_on(
    home, client_of_each_worker, picture, upload, eventually
):
    def limit_files(size):
        for worker in server.workers():
            worker.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    with serving(home) as server:
        clients = client_of_each_worker(server)
        assert all(client.review("early", "r1").ok for client in clients)
        clients[0].recommend()
        clients[1].recommend()
        limit_files(0)
        for client in clients:
            refusal = client.review("late", "r1")
            assert refusal.status_code == 503
            assert "disk" in refusal.json()["detail"]
            assert "Retry-After" in refusal.headers
            assert "disk" in client.refused(503, "PUT", "/v1/restaurants/late", json={})
            assert "disk" in client.refused(503, "POST", "/v1/restaurants/r1/photos", **upload(picture(5)))
            assert client.recommend(user_id="early")["personalized"]
            assert not client.recommend(user_id="late")["personalized"]
            assert client.get("/readyz").ok and client.get("/metrics").ok
        eventually(lambda: sample(clients[0], "megusta_log_lines_dropped_total") >= 4)
        limit_files(psutil.RLIM_INFINITY)
        assert clients[0].review("late", "r1").ok
        assert reviewed(clients[1], "late") == ["r1"]


def test_promotion_and_rollback_under_load_fail_no_request(
    home, republish, client_of_each_worker, eventually
):
    def load(client):
        user = f"diner-{clients.index(client)}"
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            assert client.review(f"{user}-{number}", "r1").ok
            reply = client.recommend(user_id=f"{user}-{number}")
            assert reply["personalized"]
            answered_by[client] = reply["version"]
        return [reviewed(client, f"{user}-{earlier}") for earlier in range(number + 1)]

    def all_answer_with(version):
        eventually(lambda: any(one.done() for one in loads) or [*answered_by.values()] == [version] * STREAMS)

    done, answered_by = Event(), {}
    with serving(home) as server, ThreadPoolExecutor(STREAMS) as pool:
        clients = client_of_each_worker(server) + client_of_each_worker(server)
        loads = [pool.submit(load, client) for client in clients]
        try:
            all_answer_with("v1")
            for _ in range(3):
                all_answer_with(republish())
                all_answer_with(Home(home).rollback())
        finally:
            done.set()
        assert all(reviews == ["r1"] for one in loads for reviews in one.result())

        # With no request to prompt them, workers still change over.
        newest = republish()
        eventually(lambda: all(client.ok("GET", "/readyz")["version"] == newest for client in clients))


def test_a_running_server_outlives_a_restore_and_forgets_the_erased_by_itself(
    home, tmp_path, client_of_each_worker, eventually
):
    back_up(Home(home), tmp_path / "backup.tar")
    with serving(home) as server:
        clients = client_of_each_worker(server)
        shutil.rmtree(home)
        for client in clients:
            assert client.refused(503, "GET", "/readyz") and client.get("/healthz").ok
            assert client.review("refused", "r1").status_code == 503
            assert "removed or replaced" in client.refused(503, "POST", "/v1/recommendations", json={})
        assert not home.exists()
        restore(tmp_path / "backup.tar", Home(home))
        eventually(lambda: all(client.get("/readyz").ok for client in clients))
        assert clients[0].review("kept", "r1").ok and reviewed(clients[1], "kept") == ["r1"]

        assert clients[0].delete("/v1/users/u1").ok
        before = clients[0].recommend(user_id="u2")
        os.utime(Home(home).last_erasure_sweep, (yesterday := time.time() - 86_400, yesterday))
        eventually(lambda: "u1" not in list(Home(home).current().user_ids))
        assert all(client.recommend(user_id="u2") == before for client in clients)
        eventually(lambda: not (home / "rewriting").exists())
    with closing(Recommender.open(home)) as later:
        assert later.recommend(user_id="kept").personalized


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_shutdown_answers_the_request_under_way(home, connect, eventually, stop):
    with serving(home) as server, connect(server) as idle:
        idle.recommend()
        under_way = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
        headers = {"Content-Type": "application/json", "Content-Length": "2", "Expect": "100-continue"}
        under_way.request("POST", "/v1/recommendations", headers=headers)
        assert b"100 Continue" in under_way.sock.recv(100)
        (os.killpg if stop == signal.SIGINT else os.kill)(server.process.pid, stop)  # Ctrl-C goes to them all
        eventually(lambda: not server.workers())
        under_way.send(b"{}")
        assert len(json.load(under_way.getresponse())["items"]) == 10
        assert server.process.wait(PATIENCE) == 0
    assert {json.loads(line)["level"] for line in server.log} == {"info"}


def test_a_dead_worker_is_replaced_and_none_outlives_the_server(home, connect, eventually):
    with serving(home) as server:
        victim = server.workers()[0]
        victim.kill()
        eventually(lambda: len(set(server.workers()) - {victim}) == 2)
        assert connect(server).listed()
        workers = server.workers()
        server.process.kill()

        def has_ended(worker):
            with suppress(psutil.NoSuchProcess):
                return worker.status() == psutil.STATUS_ZOMBIE
            return True

        eventually(lambda: all(map(has_ended, workers)))
