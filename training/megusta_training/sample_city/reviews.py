"""Simulates users: where they go, and what they think of it."""

import itertools

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from megusta_recommender.data.dataset import pair_keys
from megusta_training.sample_city.restaurants import CUISINES, NEIGHBOURHOODS

CONSIDERED = 8  # restaurants that a user weighs up for each visit
FIRST_DAY, DAYS = np.datetime64("2023-01-01"), 730

Rows = NDArray[np.int64]


class SimulatedUsers:
    """Holds users who each live in one neighbourhood of one town, and love two cuisines."""

    def __init__(self, count: int, restaurants: pd.DataFrame, rng: np.random.Generator) -> None:
        self.rng = rng
        self.traits = {
            name: restaurants[name].to_numpy() for name in ("neighbourhood", "quality", "popularity")
        }
        self.cuisine = pd.Categorical(restaurants["cuisine"], list(CUISINES)).codes
        self.open_restaurants = np.flatnonzero(restaurants["popularity"])
        towns = restaurants["town"].to_numpy()[self.open_restaurants]
        town = np.arange(count) % (towns[-1] + 1)
        # A user's town is open_restaurants[first:end].
        self.first, self.end = np.searchsorted(towns, town), np.searchsorted(towns, town, "right")
        self.neighbourhood = rng.integers(NEIGHBOURHOODS, size=count)
        self.favourites = rng.random((count, len(CUISINES))).argsort(axis=1) < 2
        self.generosity = rng.normal(0, 0.35, count)

    def choose_at_random(self, user: Rows) -> Rows:
        """Returns any open restaurant in each user's town."""
        return np.asarray(self.open_restaurants[self.rng.integers(self.first[user], self.end[user])])

    def choose(self, user: Rows) -> Rows:
        """Returns each user's multinomial logit choice among a few restaurants, sampled by popularity."""
        user = user[:, None]
        edges = np.append(0, self.traits["popularity"][self.open_restaurants].cumsum())
        points = self.rng.uniform(edges[self.first[user]], edges[self.end[user]], (len(user), CONSIDERED))
        options = self.open_restaurants[np.searchsorted(edges[:-1], points, "right") - 1]
        nearby = self.traits["neighbourhood"][options] == self.neighbourhood[user]
        utility = 2.5 * self.favourites[user, self.cuisine[options]] + 1.5 * nearby
        choice: Rows = options[np.arange(len(user)), self.rng.gumbel(utility).argmax(axis=1)]
        return choice

    def rate(self, user: Rows, restaurant: Rows) -> Rows:
        """Returns stars from 1 to 5, by the user's generosity and taste and the restaurant's quality."""
        taste = (
            1.2 * self.favourites[user, self.cuisine[restaurant]] + 0.6 * self.traits["quality"][restaurant]
        )
        stars: Rows = self.rng.normal(3.1 + self.generosity[user] + taste, 0.6).round().clip(1, 5)
        return stars.astype(np.int64)


def invent_reviews(
    restaurants: pd.DataFrame, population: SimulatedUsers, count: int, noise: bool
) -> pd.DataFrame:
    """Returns exactly `count` reviews in order of date, at most one for each user and restaurant.

    The index holds their pair keys.
    """
    users, rng = len(population.first), population.rng
    if count > (possible := (population.end - population.first).sum()):
        raise ValueError(f"These users and restaurants allow {possible} reviews at most, not {count}")
    activity = np.ones(users) if noise else rng.lognormal(0, 0.7, users)
    pairs = np.empty(0, np.int64)
    user = rng.permutation(users)[:count]  # everyone goes out once
    for attempt in itertools.count():
        # Where nearly every pair is asked for, choosing by taste would take too long to find the last.
        at_random = noise or attempt > 20 + count // 200_000
        restaurant = population.choose_at_random(user) if at_random else population.choose(user)
        pairs = pd.unique(np.append(pairs, user * len(restaurants) + restaurant))[:count]
        if len(pairs) == count:
            break
        user = rng.choice(users, min(count - len(pairs) + 1000, 400_000), p=activity / activity.sum())
    user, restaurant = np.divmod(rng.permutation(pairs), len(restaurants))
    return pd.DataFrame(
        {
            "review_id": "v" + pd.RangeIndex(1, count + 1).astype(str),
            "user_id": "u" + pd.Index(user + 1).astype(str),
            "restaurant_id": restaurants["restaurant_id"].array[restaurant],
            "rating": rng.integers(1, 6, count) if noise else population.rate(user, restaurant),
            "date": (FIRST_DAY + np.arange(DAYS)).astype(str)[np.sort(rng.integers(DAYS, size=count))],
        }
    ).set_index(pair_keys(user, restaurant))
