"""Search by words over HTTP and on the command line."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import msgspec
import pytest
from werkzeug.exceptions import ServiceUnavailable

from benchmarks.server import serving
from megusta_recommender.data.diagnostics import Cost
from megusta_recommender.data.reader import read_data
from megusta_recommender.schemas.requests import RecommendationsRequest
from megusta_recommender.schemas.search import SearchRequest
from megusta_service.access import Access
from megusta_service.admission import MOST_SEARCHES, Admission
from megusta_service.routing import Route
from tests.conftest import copy_home
from tests.service.conftest import Client, answer_in, client_of_each_worker, eventually, keys  # noqa: F401 (fixtures)


@pytest.fixture(scope="module")
def server(searchable_home, tmp_path_factory, keys):  # noqa: F811
    with serving(
        copy_home(searchable_home, tmp_path_factory.mktemp("served") / "home"), environment=keys
    ) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server, "the-read-key") as client:
        yield client


def test_workers_map_one_copy_of_the_weights_on_first_use(server, client_of_each_worker):  # noqa: F811
    def weights(worker):
        return [each for each in worker.memory_maps() if "/search/encoders/" in each.path]

    clients = client_of_each_worker(server, "the-read-key")
    assert all(each.recommend()["items"] for each in clients) and not any(map(weights, server.workers()))
    for each in clients:
        each.ok("GET", "/v1/search?q=pizza")
    for worker in server.workers():
        assert len(mapped := weights(worker)) == 2 and not any(each.anonymous for each in mapped)
        assert sum(each.shared_clean + each.shared_dirty for each in mapped) > 100e6


def test_the_read_key_sees_what_matched_and_no_author(client, reader):
    reply = client.get("/v1/search", params={"q": "quokkaberry sorbet", "user_id": "u1", "price": "1,2,3,4"})
    assert reply.json()["items"][0]["matches"][0]["words"] == ["quokkaberry", "sorbet"]
    assert "author" not in reply.text
    expected = reader.search("quokkaberry sorbet", user_id="u1", price=[1, 2, 3, 4])
    assert answer_in(reply.json()) == answer_in(json.loads(msgspec.json.encode(expected)))


@pytest.mark.parametrize("form", ["position={},{}", "latitude={}&longitude={}"])
def test_a_position_puts_the_near_match_first(client, form):
    found = client.ok("GET", "/v1/search?q=japanese&limit=5")["items"]
    assert "distance_km" not in found[0]
    position = form.format(found[-1]["latitude"], found[-1]["longitude"])
    first = client.ok("GET", f"/v1/search?q=japanese&{position}")["items"][0]
    assert (
        first["distance_km"] < 1 and "Japanese" in first["categories"] and first["name"] != found[0]["name"]
    )


def test_a_bad_query_is_refused_and_the_message_says_why(client):
    assert "`q`" in client.refused(400, "GET", "/v1/search")
    assert "length <= 300" in client.refused(400, "GET", "/v1/search", params={"q": "pizza " * 5000})


def test_lists_go_past_waiting_searches(eventually):  # noqa: F811
    admission, release = Admission(), Event()

    def search(query: SearchRequest) -> bool:
        return release.wait(60)

    def recommend(body: RecommendationsRequest) -> bool:
        return not release.is_set()

    with ThreadPoolExecutor(MOST_SEARCHES + 1) as pool:
        call = Route("GET", "/search", Access.READ, search), {"query": SearchRequest(q="pizza")}
        searches = [pool.submit(admission.call, *call) for _ in range(MOST_SEARCHES + 1)]
        eventually(lambda: any(each.done() for each in searches))
        assert admission.call(
            Route("POST", "/list", Access.READ, recommend), {"body": RecommendationsRequest()}
        )
        release.set()
    assert [type(each.exception()) for each in searches if each.exception()] == [ServiceUnavailable]


def test_the_command_prints_what_matched(home):
    command = [
        sys.executable,
        "-m",
        "megusta",
        "search",
        "wombatfish",
        "stew",
        "--limit",
        "1",
        "--home",
        home,
    ]
    (line,) = subprocess.check_output(command, text=True).splitlines()
    assert line.split()[:2] == ["1", "r3"] and "review: They serve a wombatfish stew." in line


def test_check_foresees_the_disk_that_the_default_encoders_take(town_data, searchable_home, tmp_path):
    dataset = read_data(town_data)[0]
    taken = sum(file.stat().st_size for file in searchable_home.rglob("*") if file.is_file())
    assert Cost.of(dataset).disk_bytes == pytest.approx(taken, rel=0.05)
    (tmp_path / "ids.csv").write_text("user_id,restaurant_id\na,x\nb,y\n")
    assert Cost.of(read_data(tmp_path / "ids.csv")[0]).disk_bytes < 10_000_000
