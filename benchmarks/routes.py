"""Measures each kind of request under load, beside Cornac's own server and an empty Flask route."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import flask
import numpy as np
import typer

import megusta
from benchmarks import homes
from benchmarks.load import EachOnce, lists_for, lists_on, load, posts, side_by_side
from benchmarks.rivals import python_with
from benchmarks.server import WORKERS, Server, running, serving
from benchmarks.table import Row
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.registry.home import Home
from megusta_service.server import run_workers

SECONDS = 8
BODIES, DISTINCT = 2000, 100_000  # of a kind that may be repeated, and of one that may not
WRITERS, WRITERS_PAUSE = 20, 90  # with ten milliseconds for a reply, 200 writes a second
LISTS, A_SECOND, CORNAC = "/v1/recommendations", "lists/s", "Cornac's server"

Contender = tuple[Server, list[str]]


def run(data: Path) -> list[Row]:
    """Measures on the set with the most users, and on each that has positions. The largest gets the most."""
    sets, located = homes.read_sets(data), homes.located_sets(data)
    most_users = max(sets, key=lambda folder: len(sets[folder].user_ids))
    rows = (
        list(first_lists(most_users, sets[most_users])) if len(sets[most_users].user_ids) > DISTINCT else []
    )
    for number, (folder, dataset) in enumerate(located):
        with cornac_server(dataset) as cornac:
            rows.append(with_everything(folder, dataset, cornac))
            rows += () if number else other_requests(folder, dataset, cornac)
    return [*rows, *(during_training(*each) for each in located[:1]), everyone(most_users)]


def first_lists(folder: Path, dataset: Dataset) -> Iterator[Row]:
    """Asks for each user once, so that no list comes from what a worker has kept."""
    name, users = folder.parent.name, np.random.default_rng(0).permutation(dataset.user_ids).tolist()
    with cornac_server(dataset) as cornac:
        with serving(_fresh_home(folder)) as server:
            theirs, ours = side_by_side(cornac, (server, EachOnce(lists_for(users))))
        yield Row(work := f"{name}, each user once", ours, CORNAC, theirs, A_SECOND, at_least=1.5)
        with serving(_fresh_home(folder)) as server:
            yield during_writes(work, (server, EachOnce(lists_for(users))), cornac, dataset)


def with_everything(folder: Path, dataset: Dataset, cornac: Contender) -> Row:
    """Every request has a position of its own, so that no list comes from what a worker has kept."""
    rng, at, home = np.random.default_rng(0), datetime.now(UTC).isoformat(), _fresh_home(folder)
    located = [restaurant for restaurant in dataset.restaurants if restaurant.latitude is not None]
    described = [restaurant for restaurant in located if restaurant.categories] or located

    def body(user_id: str) -> dict[str, object]:
        here = described[rng.integers(len(described))]
        latitude, longitude = rng.normal(np.array([here.latitude, here.longitude]), 0.002).tolist()
        position = {"latitude": latitude, "longitude": longitude}
        wanted = (
            {"categories": here.categories[:1]} if here.categories else {"near": position | {"radius_km": 3}}
        )
        return {"user_id": user_id, "position": position, "at": at, **wanted}

    with closing(megusta.load(home)) as recommender:
        ids = [item.restaurant_id for item in recommender.recommend(limit=110, preview=True).items]
        recommender.put_rule("pin", action="pin", restaurant_ids=ids[-1:], position=2)
        recommender.put_rule("boost", action="boost", restaurant_ids=ids[-20:-10], factor=2)
        recommender.put_rule("block", action="block", restaurant_ids=ids[:5])
    requests = EachOnce(posts(LISTS, map(body, rng.choice(dataset.user_ids, DISTINCT).tolist())))
    with serving(home) as server:
        theirs, ours = side_by_side(cornac, (server, requests))
    work = f"{folder.parent.name}, with `position`, `at`, a filter and three rules"
    return Row(work, ours, CORNAC, theirs, A_SECOND, at_least=1)


def other_requests(folder: Path, dataset: Dataset, cornac: Contender) -> Iterator[Row]:
    name, returning = folder.parent.name, lists_for(dataset.user_ids)
    histories = (
        {"history": [{"restaurant_id": each, "rating": 5} for each in ids]}
        for ids in _restaurants(dataset, DISTINCT, 10)
    )
    scores = posts("/v1/scores", _for_users(dataset, "restaurant_ids", _restaurants(dataset, BODIES, 20)))
    with serving(_fresh_home(folder)) as server:
        theirs, again, new = side_by_side(
            cornac, (server, returning), (server, EachOnce(posts(LISTS, histories)))
        )
        yield Row(f"{name}, a `history` of ten", new, CORNAC, theirs, A_SECOND, at_least=1)
        work = f"{name}, returning users (kept)"
        yield Row(work, again, CORNAC, theirs, A_SECOND, at_least=2)
        with running(["benchmarks.routes"]) as empty:
            ours, theirs = side_by_side((server, scores), (empty, scores))
        yield Row(f"20 scores on {name}", ours, "an empty Flask route", theirs, "requests/s", at_least=0.5)
        yield during_writes(work, (server, returning), cornac, dataset)


def during_writes(work: str, ours: Contender, cornac: Contender, dataset: Dataset) -> Row:
    events = _for_users(dataset, "restaurant_id", [ids[0] for ids in _restaurants(dataset, 10 * BODIES, 1)])
    reviews = posts("/v1/feedback", ({"events": [event | {"rating": 5}]} for event in events))
    load(*ours, 1)
    before = load(*cornac, SECONDS // 2).rate
    with ThreadPoolExecutor(1) as pool:
        writes = pool.submit(load, ours[0], reviews, SECONDS, WRITERS, WRITERS_PAUSE)
        rate = load(*ours, SECONDS).rate
    theirs = (before + load(*cornac, SECONDS // 2).rate) / 2
    during = f"{work}, during {writes.result().rate:.0f} writes a second"
    return Row(during, rate, CORNAC, theirs, A_SECOND, at_least=1)


def during_training(folder: Path, dataset: Dataset) -> Row:
    among = posts(LISTS, _for_users(dataset, "among", _restaurants(dataset, BODIES, 1000)))
    with serving(home := _fresh_home(folder)) as server:
        idle = load(server, among, SECONDS, connections=1)
        with training(folder, home):
            busy = load(server, among, 4 * SECONDS, connections=1)
    work = f"1,000 `among` ids on {folder.parent.name} during a training, 99th percentile"
    return Row(work, busy.slowest, "the median when idle", idle.median, "ms", at_most=10)


def everyone(folder: Path) -> Row:
    home = _fresh_home(folder)
    users = len(Home(home).current().user_ids)
    seconds = homes.command("recommend", "--home", home, "--out", home / "lists.csv").seconds
    with serving(home) as server:
        (over_http,) = side_by_side((server, lists_on(home)))
    work = f"`megusta recommend` for {folder.parent.name}'s {users:,} users, start-up included"
    return Row(work, users / seconds, "HTTP", over_http, "lists/s", at_least=3)


def _fresh_home(folder: Path) -> Path:
    return homes.private_copy(homes.trained(folder))


def _restaurants(dataset: Dataset, sets: int, size: int) -> list[list[str]]:
    """Returns random sets of ids."""
    rng, ids = np.random.default_rng(size), np.array([each.restaurant_id for each in dataset.restaurants])
    return [ids[rng.choice(len(ids), min(size, len(ids)), replace=False)].tolist() for _ in range(sets)]


def _for_users(dataset: Dataset, field: str, values: Sequence[object]) -> list[dict[str, object]]:
    users = np.random.default_rng(0).choice(dataset.user_ids, len(values)).tolist()
    return [{"user_id": user_id, field: value} for user_id, value in zip(users, values, strict=True)]


@contextmanager
def cornac_server(dataset: Dataset) -> Iterator[Contender]:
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
