"""Measures the next visit where people return, and how near a position brings a list."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

import megusta
from benchmarks.homes import data_sets, located_sets, trained
from benchmarks.table import Row
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.options import DEFAULTS
from megusta_recommender.registry.home import Home
from megusta_training.evaluation import baselines, external, inference, next_visit
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.record import trained_on

USERS = 500


def run(data: Path) -> list[Row]:
    rows = [row for folder in data_sets(data) for row in replayed(folder)]
    return rows + [row for folder, dataset in located_sets(data) for row in with_position(folder, dataset)]


def replayed(folder: Path) -> Iterator[Row]:
    """Yields the figures of the test file's replay, if it has returns, each beside its simple baseline."""
    version = Home(trained(folder)).current()
    train, catalogue = trained_on(version), version.model.catalogue
    test, _ = external.read_test_set(folder.with_name("test.csv"), train, catalogue, DEFAULTS, 0)
    if not test.replay:
        return
    evaluator = Evaluator(test, inference.predict_version(version, test, "megusta", "model", ""), [])
    ours = evaluator.figures(evaluator.model)
    for rival in (*next_visit.own_visits(test), baselines.POPULAR.predict(test)):
        for name, theirs in evaluator.figures(rival).items():
            if name.startswith(("next", "return", "first")):
                yield Row(f"replay of {folder.parent.name}", ours[name], rival.name, theirs, name)


def with_position(folder: Path, dataset: Dataset) -> Iterator[Row]:
    """Puts each user at the restaurant of a random review, and compares their lists with and without that."""
    rng, distances, shared = np.random.default_rng(0), [], []
    with closing(megusta.load(trained(folder))) as recommender:
        users = rng.choice(dataset.user_ids, USERS).tolist()
        for user_id, other, row in zip(
            users, np.roll(users, 1), rng.choice(dataset.reviews.restaurant, USERS), strict=True
        ):
            if (here := dataset.restaurants[row]).latitude is None:
                continue
            position = {"latitude": here.latitude, "longitude": here.longitude}
            near, theirs = (
                recommender.recommend(user_id=each, position=position).items for each in (user_id, other)
            )
            plain = [item.restaurant_id for item in recommender.recommend(user_id=user_id).items]
            far = recommender.scores(restaurant_ids=plain, position=position).items
            distances.append([np.median([item.distance_km or 0 for item in items]) for items in (near, far)])
            shared.append(
                len({item.restaurant_id for item in near} & {item.restaurant_id for item in theirs})
            )
    (near_km, far_km), name = np.median(distances, axis=0), folder.parent.name
    yield Row(
        f"a top ten's median distance with `position`, on {name}",
        near_km,
        "without",
        far_km,
        "km",
        at_most=0.5,
    )
    yield Row("its restaurants that another user there gets too", np.mean(shared), "all", 10, "restaurants")
