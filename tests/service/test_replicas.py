"""Real servers on one HOME and one PostgreSQL, and the commands that look after them."""

import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Event

import megusta
from benchmarks.server import PATIENCE, serving
from tests.recommender.postgresql import PASSWORD


def command(*arguments, **environment):
    line = [sys.executable, "-m", "megusta", *map(str, arguments)]
    return subprocess.run(
        line, env=os.environ | environment, capture_output=True, text=True, timeout=PATIENCE
    )


def test_replicas_share_feedback_and_ride_out_an_outage(home, postgresql, connect, eventually):
    url = postgresql.emptied("postgres")
    assert command("move", "--home", home, "--database", url).returncode == 0
    refused = command("serve", "--home", home, "--port", 0, MEGUSTA_DATABASE=url.replace("owner", "stranger"))
    assert refused.returncode == 1 and "authentication failed" in refused.stderr

    with ExitStack() as stack:
        early = stack.enter_context(serving(home, "--database", url, workers=1))
        first = connect(early)
        assert first.review("ana", "r1").ok and first.delete("/v1/users/u1").ok
        assert "stale" not in first.recommend()
        with postgresql.stopped():
            reply = first.recommend(user_id="ana")
            assert reply["stale"] and reply["personalized"]
            assert not first.recommend(user_id="u1")["personalized"]
            assert "database" in first.refused(503, "PUT", "/v1/restaurants/nova", json={})
            eventually(lambda: first.ok("GET", "/readyz").get("stale"))
            assert "megusta_stale 1" in first.get("/metrics").text

            late = stack.enter_context(serving(home, workers=1, environment={"MEGUSTA_DATABASE": url}))
            second = connect(late)
            assert second.get("/healthz").ok and second.refused(503, "GET", "/readyz")
            assert "Not ready" in second.refused(503, "POST", "/v1/recommendations", json={})
        eventually(lambda: second.get("/readyz").ok and first.review("bo", "r1").ok)
        for number, (writer, reader) in enumerate([(first, second), (second, first)] * 5):
            assert writer.review(f"diner-{number}", "r1").ok
            assert reader.recommend(user_id=f"diner-{number}")["personalized"]
    assert PASSWORD not in "".join([*early.log, *late.log, refused.stderr])


def test_a_backup_under_load_holds_every_write_acknowledged_before_it(keyless, connect, tmp_path, eventually):
    def write():
        with connect(server) as client:
            for number in itertools.takewhile(lambda _: not done.wait(0.02), itertools.count()):
                assert client.review(f"backed-up-{number}", "r1").ok
                acknowledged.append(f"backed-up-{number}")

    (home, server), done, acknowledged = keyless, Event(), []
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            eventually(lambda: len(acknowledged) > 10)
            before = list(acknowledged)
            assert command("backup", tmp_path / "backup.tar", "--home", home).returncode == 0
        finally:
            done.set()
        writing.result()
    assert command("restore", tmp_path / "backup.tar", "--home", tmp_path / "restored").returncode == 0
    with closing(megusta.load(tmp_path / "restored")) as restored:
        assert all(restored.user(user_id).reviews for user_id in before)
