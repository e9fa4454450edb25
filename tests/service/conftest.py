from contextlib import contextmanager

import psutil
import pytest
import requests

from benchmarks.server import PATIENCE, serving
from tests.conftest import copy_home
from tests.recommender.conftest import eventually, picture, postgresql, republish  # noqa: F401 (fixtures)


def answer_in(reply):
    """The reply without the fields that differ from call to call."""
    return {name: value for name, value in reply.items() if name not in ("request_id", "next")}


class Client(requests.Session):
    """One keep-alive connection to a server."""

    def __init__(self, server, key=None):
        super().__init__()
        self.url, self.trust_env = server.url, False
        if key:
            self.headers["Authorization"] = f"Bearer {key}"

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": PATIENCE, **options})

    def ok(self, method, path, **options):
        reply = self.request(method, path, **options)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def refused(self, status, method, path, **options):
        """The problem's detail."""
        reply = self.request(method, path, **options)
        assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
        assert reply.json()["status"] == status
        return reply.json()["detail"]

    def recommend(self, **body):
        return answer_in(self.ok("POST", "/v1/recommendations", json=body))

    def listed(self, **body):
        return [item["restaurant_id"] for item in self.recommend(**body)["items"]]

    def review(self, user_id, restaurant_id, rating=5):
        event = {"user_id": user_id, "restaurant_id": restaurant_id, "rating": rating}
        return self.post("/v1/feedback", json={"events": [event]})


@pytest.fixture(scope="session")
def connect():
    return Client


@pytest.fixture(scope="session")
def keys():
    return {"MEGUSTA_API_KEY": "the-full-key", "MEGUSTA_READ_KEY": "the-read-key"}


@pytest.fixture(scope="session")
def serving_a_copy(trained_home, tmp_path_factory):
    @contextmanager
    def serving_a_copy(*flags, **options):
        home = copy_home(trained_home, tmp_path_factory.mktemp("served") / "home")
        with serving(home, *flags, **options) as server:
            yield home, server

    return serving_a_copy


@pytest.fixture(scope="session")
def keyless(serving_a_copy):
    """A HOME and its server, which tests share: each writes under ids of its own."""
    with serving_a_copy(environment={"MEGUSTA_API_KEY": ""}) as served:
        yield served


@pytest.fixture(scope="session")
def keyed(serving_a_copy, keys):
    """Likewise."""
    with serving_a_copy("--access-log", environment=keys) as served:
        yield served


@pytest.fixture
def client(keyless):
    with Client(keyless[1]) as client:
        yield client


@pytest.fixture(scope="session")
def client_of_each_worker():
    def client_of_each_worker(server, key=None):
        def peers(worker):
            return {link.raddr for link in worker.net_connections() if link.status == psutil.CONN_ESTABLISHED}

        workers, clients = server.workers(), {}
        while len(clients) < len(workers):
            client, before = Client(server, key), {worker: peers(worker) for worker in workers}
            client.ok("GET", "/healthz")
            clients |= {worker: client for worker in workers if peers(worker) - before[worker]}
        return list(clients.values())

    return client_of_each_worker


@pytest.fixture(scope="session")
def upload():
    """What sends a photo as a request's body."""
    return lambda photo: {"data": photo, "headers": {"Content-Type": "image/jpeg"}}
