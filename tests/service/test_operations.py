import json
import logging
import os
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.server import PATIENCE, running, serving
from megusta import MegustaError
from megusta_service.access import Keys
from megusta_service.logs import JsonLines


def sample(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_metrics_are_summed_over_the_workers(keyless, client_of_each_worker):
    def counts(client):
        route = "POST /v1/recommendations"
        return [
            sample(client, "megusta_requests_total", route=route, status="200"),
            sample(client, "megusta_request_duration_seconds_count", route=route),
            sample(client, "megusta_answers_total", version="v1", personalized="true"),
            sample(client, "megusta_feedback_events_total"),
        ]

    clients = client_of_each_worker(keyless[1])
    before = counts(clients[0])
    for client in clients:
        client.recommend(user_id="u1")
        client.recommend()
        client.review("dora", "r1")
    for client in clients:
        assert [now - then for now, then in zip(counts(client), before, strict=True)] == [4, 4, 2, 2]
        assert sample(client, "megusta_model_version") == 1


def test_logs_and_metrics_hold_no_user_and_no_key(keyed, connect, keys, eventually):
    server = keyed[1]
    client, start = connect(server, keys["MEGUSTA_API_KEY"]), len(server.log)
    client.review("private-id", "r1")
    client.get("/v1/restaurants/r1/similar?user_id=private-id&private-id=1")
    client.get("/private-id")
    client.request("private-id", "/v1/users/private-id")
    client.delete("/v1/users/private-id")
    metrics = client.get("/metrics").text
    eventually(lambda: any("GET /metrics" in line for line in server.log[start:]))

    requests = [(line["route"], line["status"]) for line in map(json.loads, server.log[start:])]
    assert ("DELETE /v1/users/{user_id}", 200) in requests
    for secret in "private-id", *keys.values():
        assert secret not in (metrics + "".join(server.log)).lower()


def test_an_unforeseen_error_is_logged_without_its_message():
    user_id = "private-id"
    with pytest.raises(KeyError) as raised:
        {}[user_id]
    line = JsonLines().format(
        logging.makeLogRecord({"levelname": "ERROR", "exc_info": (KeyError, raised.value, None)})
    )
    assert json.loads(line)["error"] == "KeyError"
    assert __file__ in line
    assert user_id not in line


def test_a_worker_is_small_until_its_first_photo(home, connect):
    with serving(home, workers=1) as server:
        connect(server).recommend(user_id="u1", explain=True, limit=100)
        (worker,) = server.workers()
        assert worker.memory_info().rss < 350e6
        libraries = " ".join(mapped.path for mapped in worker.memory_maps())
        assert "onnxruntime" in libraries
        assert not [
            name for name in ("tensorflow", "openvino", "pandas", "faiss") if f"/{name}/" in libraries
        ]


def failure_of(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEGUSTA_")}
    command = [sys.executable, "-m", "megusta", *map(str, arguments)]
    ran = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert ran.returncode == 1
    (line,) = ran.stderr.splitlines()
    return line


def test_a_port_in_use_is_not_shared(keyless):
    home, server = keyless
    assert "in use" in failure_of("serve", MEGUSTA_HOME=str(home), MEGUSTA_PORT=str(server.port))


def test_a_home_without_a_model_says_how_to_get_one(tmp_path):
    assert "megusta train" in failure_of("serve", "--home", tmp_path / "none", "--port", 0)


def test_an_empty_key_does_not_open_the_server_to_the_network(tmp_path):
    assert "MEGUSTA_API_KEY" in failure_of(
        "serve", "--home", tmp_path, "--host", "0.0.0.0", MEGUSTA_API_KEY=" "
    )


@pytest.mark.parametrize(("full", "read"), [("", "alone"), ("same", "same"), ("contraseña", "")])
def test_keys_that_would_not_work_as_meant_are_refused(full, read):
    with pytest.raises(MegustaError, match="MEGUSTA_API_KEY"):
        Keys(full, read)


def test_the_demo_leaves_alone_a_folder_that_it_did_not_make(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "--folder" in failure_of("demo", "--folder", tmp_path, "--port", 0)
    assert list(tmp_path.iterdir()) == [tmp_path / "notes.txt"]


def test_the_demo_reuses_its_model_and_prints_a_request_that_works(home, eventually):
    (home.parent / "GENERATED.txt").touch()
    with running(["megusta", "demo", "--folder", str(home.parent)]) as server:
        eventually(lambda: any("curl" in line for line in server.log))
        (request,) = [line for line in server.log if "curl" in line]
        reply = json.loads(subprocess.check_output(f"{request.strip()} --silent --noproxy '*'", shell=True))
    assert (reply["version"], reply["personalized"], len(reply["items"])) == ("v1", True, 3)
