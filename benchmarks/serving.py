"""`/v1/recommendations` under load, beside Keras `predict` inside Flask under the same server."""

from functools import partial
from pathlib import Path
from typing import Any

import flask
import numpy as np
import typer

from benchmarks import homes
from benchmarks.load import lists_for, load
from benchmarks.server import WORKERS, running, serving
from benchmarks.table import GOAL, Row
from megusta_recommender.registry.home import Home
from megusta_service.server import run_workers

MEMORY_LIMIT = 350  # megabytes
THESIS_WIDTH = 64


def run(data: Path, seconds: int = 10) -> list[Row]:
    return [
        row
        for folder, dataset in homes.located_sets(data)[:1]
        for row in measure(folder.parent.name, homes.trained(folder), dataset.user_ids, seconds)
    ]


def measure(name: str, home: Path, user_ids: list[str], seconds: int) -> list[Row]:
    asked = lists_for(user_ids)
    with serving(home) as server:
        load(server, asked, 2)
        ours = load(server, asked, seconds).rate
        megabytes = max(worker.memory_info().rss for worker in server.workers()) / 1e6
    with running(["benchmarks.serving", str(home)]) as server:
        load(server, asked, 2)
        theirs = load(server, asked, seconds).rate
    return [
        Row(
            f"lists on {name}, returning users (kept)",
            ours,
            "Keras `predict` inside Flask",
            theirs,
            "requests/s",
            at_least=30,
        ),
        Row(
            f"a worker's resident memory on {name}, after that",
            megabytes,
            GOAL,
            MEMORY_LIMIT,
            "MB",
            at_most=1,
        ),
    ]


def thesis_network(users: int, restaurants: int, width: int) -> Any:
    """On ids alone."""
    from megusta_training.backend import keras
    from megusta_training.ranker.network import dense, reduce_block

    layers, ids = keras.layers, [keras.Input((), dtype="int32") for _ in range(2)]
    embedded = [
        layers.Embedding(size, width)(id_) for size, id_ in zip((users, restaurants), ids, strict=True)
    ]
    joined = layers.BatchNormalization()(layers.Concatenate()(embedded))
    reduced = reduce_block(reduce_block(joined, 0.1), 0.1)
    return keras.Model(ids, layers.Dense(1, "sigmoid")(dense(reduced.shape[-1])(reduced)))


def keras_app(home: Path) -> flask.Flask:
    """The thesis network scores the whole catalogue in one batch. Untrained weights cost the same."""
    version = Home(home).current()
    model = thesis_network(len(version.user_ids), len(version.restaurant_ids), THESIS_WIDTH)
    restaurants = np.arange(len(version.restaurant_ids), dtype=np.int32)

    def scores(user: int) -> Any:
        return model.predict(
            [np.full_like(restaurants, user), restaurants], batch_size=len(restaurants), verbose=0
        )[:, 0]

    scores(0)  # traces the graph
    app = flask.Flask(__name__)

    @app.post("/v1/recommendations")
    def recommend() -> dict[str, Any]:
        asked = flask.request.get_json()
        scored = scores(version.user_ids.row(asked["user_id"]))
        best = np.argsort(-scored)[: asked["limit"]].tolist()
        return {
            "items": [
                {"restaurant_id": version.restaurant_ids[row], "score": scored.item(row)} for row in best
            ]
        }

    return app


def serve_baseline(home: Path, port: int = 8000) -> None:
    run_workers(partial(keras_app, home), "127.0.0.1", port, WORKERS)


if __name__ == "__main__":
    typer.run(serve_baseline)
