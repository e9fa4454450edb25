"""Measures each kind of request under load, beside Cornac's own server and an empty Flask route."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import flask
import numpy as np
import typer

from benchmarks import homes
from benchmarks.load import lists_for, lists_on, load, posts, side_by_side
from benchmarks.rivals import python_with
from benchmarks.server import WORKERS, Server, running, serving
from benchmarks.table import Row
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.registry.home import Home
from megusta_service.server import run_workers

SECONDS = 8
BODIES = 2000  # of each kind
WRITERS, WRITERS_PAUSE = 20, 90  # with ten milliseconds for a reply, 200 writes a second
LISTS = "/v1/recommendations"


def run(data: Path) -> list[Row]:
    """Measures on the sets that have positions and cuisines to filter by, and `recommend` on all."""
    located = dict(homes.located_sets(data))
    rows = [row for each in located.items() for row in measure(*each)]
    return rows + [everyone(folder) for folder in homes.data_sets(data)]


def measure(folder: Path, dataset: Dataset) -> Iterator[Row]:
    name, requests, home = folder.parent.name, requests_on(dataset), homes.private_copy(homes.trained(folder))
    a_second, plain = "requests/s", requests["for a user"]
    with serving(home) as server:
        with running(["benchmarks.routes"]) as empty:
            ours, theirs = side_by_side((server, requests["scores"]), (empty, requests["scores"]))
        yield Row(
            f"`/v1/scores` of 20 on {name}", ours, "an empty Flask route", theirs, a_second, at_least=0.5
        )
        with cornac_server(dataset) as cornac:
            kinds = {"for a user": 2, "with a `history` of ten": 1, "with `near` and `categories`": 1}
            theirs, *rates = side_by_side(cornac, *((server, requests[kind]) for kind in kinds))
            for (kind, goal), ours in zip(kinds.items(), rates, strict=True):
                yield Row(f"`{LISTS}` on {name}, {kind}", ours, "Cornac's server", theirs, a_second, goal)
            before = load(*cornac, SECONDS // 2).rate
            with ThreadPoolExecutor(1) as pool:
                writes = pool.submit(load, server, requests["reviews"], SECONDS, WRITERS, WRITERS_PAUSE)
                ours = load(server, plain, SECONDS).rate
            theirs = (before + load(*cornac, SECONDS // 2).rate) / 2
        during = f"`{LISTS}` on {name}, during {writes.result().rate:.0f} feedback writes a second"
        yield Row(during, ours, "Cornac's server", theirs, a_second, at_least=1)
        idle = load(server, requests["among"], SECONDS, connections=1)
        with training(folder, home):
            busy = load(server, requests["among"], 8 * SECONDS, connections=1)
    among = f"1,000 `among` ids on {name} in a training's first minute, 99th percentile"
    yield Row(among, busy.slowest, "the median when idle", idle.median, "ms", at_most=10)


def everyone(folder: Path) -> Row:
    home = homes.private_copy(homes.trained(folder))
    users = len(Home(home).current().user_ids)
    seconds = homes.command("recommend", "--home", home, "--out", home / "lists.csv").seconds
    with serving(home) as server:
        (over_http,) = side_by_side((server, lists_on(home)))
    work = f"`megusta recommend` for {folder.parent.name}'s {users:,} users, start-up included"
    return Row(work, users / seconds, "HTTP", over_http, "lists/s", at_least=3)


def requests_on(dataset: Dataset) -> dict[str, list[str]]:
    rng, restaurants = np.random.default_rng(0), dataset.restaurants
    ids, users = (
        [restaurant.restaurant_id for restaurant in restaurants],
        rng.choice(dataset.user_ids, BODIES).tolist(),
    )
    described = [
        restaurant for restaurant in restaurants if restaurant.latitude is not None and restaurant.categories
    ]

    def some(count: int) -> list[str]:
        return [ids[row] for row in rng.permutation(len(ids))[:count]]

    def filters() -> dict[str, object]:
        restaurant = described[rng.integers(len(described))]
        near = {"latitude": restaurant.latitude, "longitude": restaurant.longitude, "radius_km": 3}
        return {"near": near, "categories": restaurant.categories[:1]}

    def review(user: str) -> dict[str, object]:
        return {"user_id": user, "restaurant_id": some(1)[0], "rating": 5}

    histories = ([{"restaurant_id": each, "rating": 5} for each in some(10)] for _ in users)
    return {
        "for a user": lists_for(dataset.user_ids),
        "with a `history` of ten": posts(LISTS, ({"history": history} for history in histories)),
        "with `near` and `categories`": posts(LISTS, ({"user_id": user, **filters()} for user in users)),
        "reviews": posts("/v1/feedback", ({"events": [review(user)]} for user in users * 10)),
        "scores": posts("/v1/scores", ({"user_id": user, "restaurant_ids": some(20)} for user in users)),
        "among": posts(LISTS, ({"user_id": user, "among": some(1000)} for user in users[:200])),
    }


@contextmanager
def cornac_server(dataset: Dataset) -> Iterator[tuple[Server, list[str]]]:
    """Starts Cornac's server, and yields it with its requests."""
    pairs = zip(dataset.reviews.user, dataset.reviews.restaurant, strict=True)
    reviews = [
        (dataset.user_ids[user], dataset.restaurants[restaurant].restaurant_id) for user, restaurant in pairs
    ]
    requests = [f"GET /recommend?uid={quote(user)}&k=10&remove_seen=true " for user in dataset.user_ids]
    python = python_with("requirements.txt", ".venv-peers")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reviews.json").write_text(json.dumps(reviews))
        with running(["benchmarks.peers.serve", folder, str(WORKERS)], python=python) as server:
            yield server, requests


@contextmanager
def training(data: Path, home: Path) -> Iterator[None]:
    with subprocess.Popen([homes.MEGUSTA, "train", data, "--home", home, "--database="]) as process:
        try:
            yield
        finally:
            process.kill()


def empty_app() -> flask.Flask:
    app = flask.Flask(__name__)
    app.post("/v1/scores")(lambda: "")
    return app


def serve_empty(port: int = 8000) -> None:
    run_workers(empty_app, "127.0.0.1", port, WORKERS)


if __name__ == "__main__":
    typer.run(serve_empty)
