"""Each kind of request under load, beside Cornac's own server and an empty Flask route."""

import http.client
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event
from urllib.parse import quote

import flask
import numpy as np
import typer

import megusta
from benchmarks import homes
from benchmarks.load import lists_for, load, posts
from benchmarks.rivals import python_with
from benchmarks.server import WORKERS, Server, running, serving
from benchmarks.table import Row
from megusta_recommender.data.dataset import Dataset
from megusta_service.server import run_workers

SECONDS = 8
BODIES = 2000  # of each kind
WRITES_A_SECOND = 200
WRITERS = 8
LISTS = "/v1/recommendations"


def run(data: Path) -> list[Row]:
    """On the sets that have positions and cuisines to filter by."""
    return [
        row
        for folder, dataset in homes.located_sets(data)
        for row in measure(folder, dataset, homes.private_copy(homes.trained(folder)))
    ]


def measure(folder: Path, dataset: Dataset, home: Path) -> list[Row]:
    name, asked = folder.parent.name, requests_on(dataset)
    plain, cornac, empty = lists_for(dataset.user_ids), cornac_rate(dataset), empty_rate(asked["scores"])
    start = time.perf_counter()
    subprocess.run([homes.MEGUSTA, "recommend", "--home", home, "--out", home / "lists.csv"], check=True)
    from_the_command = len(dataset.user_ids) / (time.perf_counter() - start)
    from_python = python_rate(home, dataset.user_ids[:BODIES])
    with serving(home) as server:
        load(server, plain, 2)
        over_http = load(server, plain, SECONDS).rate
        rates = {"for a user": over_http}
        rates |= {
            kind: load(server, asked[kind], SECONDS).rate for kind in ("with `history`", "with filters")
        }
        scores = load(server, asked["scores"], SECONDS).rate
        idle = load(server, asked["among"], SECONDS, connections=1)
        with training(folder, home):
            busy = load(server, asked["among"], 4 * SECONDS, connections=1)
        with writing(server, dataset) as written:
            rate = load(server, plain, SECONDS).rate
        rates[f"during {len(written) / SECONDS:.0f} writes a second"] = rate
    a_second, among = "requests/s", f"1,000 `among` ids on {name} during a training, 99th percentile"
    return [
        *(
            Row(f"`{LISTS}` on {name}, {kind}", rate, "Cornac's server", cornac, a_second)
            for kind, rate in rates.items()
        ),
        Row(f"`/v1/scores` of 20 on {name}", scores, "an empty Flask route", empty, a_second),
        Row(among, busy.slowest, "the median when idle", idle.median, "ms"),
        Row(f"`megusta recommend` for all of {name}", from_the_command, "HTTP", over_http, "lists/s"),
        Row(f"`recommend` in Python on {name}, one thread", from_python, "HTTP", over_http, "lists/s"),
    ]


def requests_on(dataset: Dataset) -> dict[str, list[str]]:
    rng, places = np.random.default_rng(0), dataset.restaurants
    ids, users = [place.restaurant_id for place in places], rng.choice(dataset.user_ids, BODIES).tolist()
    described = [place for place in places if place.latitude is not None and place.categories]

    def some(count: int) -> list[str]:
        return [ids[row] for row in rng.permutation(len(ids))[:count]]

    def filters() -> dict[str, object]:
        place = described[rng.integers(len(described))]
        near = {"latitude": place.latitude, "longitude": place.longitude, "radius_km": 3}
        return {"near": near, "categories": place.categories[:1]}

    histories = ([{"restaurant_id": each, "rating": 5} for each in some(10)] for _ in users)
    return {
        "with `history`": posts(LISTS, ({"history": history} for history in histories)),
        "with filters": posts(LISTS, ({"user_id": user, **filters()} for user in users)),
        "scores": posts("/v1/scores", ({"user_id": user, "restaurant_ids": some(20)} for user in users)),
        "among": posts(LISTS, ({"user_id": user, "among": some(1000)} for user in users[:200])),
    }


def cornac_rate(dataset: Dataset) -> float:
    pairs = zip(dataset.reviews.user, dataset.reviews.place, strict=True)
    reviews = [(dataset.user_ids[user], dataset.restaurants[place].restaurant_id) for user, place in pairs]
    asked = [f"GET /recommend?uid={quote(user)}&k=10&remove_seen=true " for user in dataset.user_ids]
    python = python_with("requirements.txt", ".venv-peers")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reviews.json").write_text(json.dumps(reviews))
        with running(["benchmarks.peers.serve", folder, str(WORKERS)], python=python) as server:
            load(server, asked, 2)
            return load(server, asked, SECONDS).rate


def empty_rate(asked: list[str]) -> float:
    with running(["benchmarks.routes"]) as server:
        return load(server, asked, SECONDS).rate


def python_rate(home: Path, user_ids: list[str]) -> float:
    with closing(megusta.load(home)) as recommender:
        recommender.recommend()
        start = time.perf_counter()
        for user_id in user_ids:
            recommender.recommend(user_id=user_id)
        return len(user_ids) / (time.perf_counter() - start)


@contextmanager
def training(data: Path, home: Path) -> Iterator[None]:
    with subprocess.Popen([homes.MEGUSTA, "train", data, "--home", home, "--database="]) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def writing(server: Server, dataset: Dataset) -> Iterator[list[int]]:
    """Sends single reviews at a steady rate. The list gets an entry for each that was acknowledged."""
    written, done = list[int](), Event()

    def write(seed: int) -> None:
        rng, due = np.random.default_rng(seed), time.monotonic()
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            while not done.wait((due := due + WRITERS / WRITES_A_SECOND) - time.monotonic()):
                user = dataset.user_ids[rng.integers(len(dataset.user_ids))]
                place = dataset.restaurants[rng.integers(len(dataset.restaurants))].restaurant_id
                body = json.dumps({"events": [{"user_id": user, "restaurant_id": place, "rating": 5}]})
                connection.request("POST", "/v1/feedback", body, {"Content-Type": "application/json"})
                reply = connection.getresponse()
                if (said := reply.read()) and reply.status != 200:
                    raise RuntimeError(f"A write failed: {said!r}")
                written.append(seed)

    with ThreadPoolExecutor(WRITERS) as pool:
        writers = pool.map(write, range(WRITERS))
        try:
            yield written
        finally:
            done.set()
        list(writers)


def empty_app() -> flask.Flask:
    app = flask.Flask(__name__)
    app.post("/v1/scores")(lambda: "")
    return app


def serve_empty(port: int = 8000) -> None:
    run_workers(empty_app, "127.0.0.1", port, WORKERS)


if __name__ == "__main__":
    typer.run(serve_empty)
