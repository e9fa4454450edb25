"""Generates a catalogue of any size, and publishes a version of it through training's own stages.

Its cities are all of one size, and their restaurants are shuffled together. Few cities have reviews, and the
linear rankers are those of the smallest catalogue, so that a million restaurants take minutes.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from megusta_recommender.data.dataset import Dataset, Photos, RatingScale, Restaurant, Reviews, today
from megusta_recommender.ranking.rising import UsualShares
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import write_version

CITY_SIZE, REVIEWED_CITIES = 2_000, 25
USERS_A_CITY, REVIEWS_A_USER = 1_000, 12
CUISINES = [f"Cuisine {number}" for number in range(40)]
ATTRIBUTES = ["vegan", "terrace", "wheelchair"]
HOURS = ["Mo-Su 12:00-23:00", "Tu-Su 13:00-16:00,20:00-23:30", "Mo-Fr 08:00-17:00", "Th-Sa 19:00-02:00"]
TIMEZONES = ["Europe/Madrid", "Europe/Berlin", "Europe/Athens"]
LINEAR: dict[str, Any] = {"folds": 2, "network": {"epochs": 0, "id_dropout": [1.0], "photo_dropout": [1.0]}}


def centre_of(city: int) -> tuple[float, float]:
    """Returns a latitude and a longitude. Cities are about 100 km apart."""
    return 36.0 + city // 25, -8 + 1.3 * (city % 25)


def generated(size: int) -> Dataset:
    """Returns a data set in which user `uN` eats in `City M`, where M is N // USERS_A_CITY."""
    rng, cities = np.random.default_rng(0), size // CITY_SIZE
    city = rng.permutation(size) % cities
    degrees = np.array(list(map(centre_of, range(cities))))[city] + rng.normal(0, 0.04, (size, 2))
    cuisines = (len(CUISINES) * rng.random((size, 2)) ** 2).astype(int)
    restaurants = [
        Restaurant(
            f"r{row}",
            f"Chain {int(name * 1000)}" if name < 0.1 else f"Restaurant {row}",
            *position,
            tuple({CUISINES[number]: None for number in served}),
            f"City {town}",
            1 + int(4 * price**2),
            HOURS[int(hours * len(HOURS))],
            TIMEZONES[town % len(TIMEZONES)],
            closed=closed < 0.02,
            delivery_radius_km=2 + 12 * radius if radius < 0.5 else None,
            attributes=tuple(ATTRIBUTES[int(offers * 6) :]),
        )
        for row, (town, position, served, (name, price, hours, closed, radius, offers)) in enumerate(
            zip(
                city.tolist(),
                degrees.tolist(),
                cuisines.tolist(),
                rng.random((size, 6)).tolist(),
                strict=True,
            )
        )
    ]
    users = USERS_A_CITY * min(cities, REVIEWED_CITIES)
    user = np.arange(users).repeat(REVIEWS_A_USER)
    by_city = city.argsort(kind="stable").reshape(cities, CITY_SIZE)
    visited = by_city[user // USERS_A_CITY, (CITY_SIZE * rng.random(len(user)) ** 3).astype(int)]
    pairs = np.unique(np.stack([user, visited]), axis=1).astype(np.int32)
    ratings = rng.choice(np.arange(1, 6, dtype=np.float32), pairs.shape[1], p=[0.05, 0.05, 0.15, 0.35, 0.4])
    reviews = Reviews.untyped(pairs[0], pairs[1], ratings, today() // 1 - rng.integers(1, 700, len(ratings)))
    no_photos = Photos([], [], *np.zeros((2, 0), np.int32))
    return Dataset(
        [f"u{row}" for row in range(users)], restaurants, reviews, reviews, no_photos, RatingScale()
    )


def publish(homes: dict[int, Path]) -> None:
    """Makes a HOME for each number of restaurants."""
    from megusta_training.dataset.splits import Split
    from megusta_training.dataset.training_set import TrainingSet
    from megusta_training.ranker.training import train_model
    from megusta_training.settings import Settings

    smallest = TrainingSet.without_photos(generated(min(homes)), Settings.read(None, **LINEAR))
    trained = train_model(smallest, Split.of(smallest)).refit()
    for size, path in homes.items():
        training_set, home = replace(smallest, dataset=generated(size)), Home(path)
        stages = training_set.fit()
        model = replace(
            trained,
            features=stages.features,
            retriever=stages.retriever,
            similarity=stages.similarity,
            usual_shares=UsualShares.fit(stages.interactions),
        )
        with home.training_lock(), home.new_version() as folder:
            write_version(folder, training_set.dataset, model, 0, {})
        home.promote(folder.name)
