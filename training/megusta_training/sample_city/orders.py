"""Simulates the users who order, with habits planted for a model to find."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.dataset import SECONDS_A_DAY, Restaurant, pair_keys
from megusta_recommender.data.local_time import utc_offsets
from megusta_training.sample_city.restaurants import HOURS, NEIGHBOURHOODS
from megusta_training.sample_city.reviews import Rows, SimulatedUsers

FIRST_MONDAY, WEEKS = np.datetime64("2024-01-01").astype(int), 52
TIMEZONE = "Europe/Madrid"
REGULARS = 3  # one user in so many orders
# habit: its share of the orders, its weekdays from Monday as 0, its local hours, and how often it is kept
HABITS = {
    "favourite": (0.35, (0, 5), (20, 22), 0.6),
    "weekday_lunch": (0.4, (0, 5), (13, 15), 0.8),
    "weekend_dinner": (0.25, (5, 7), (20, 22), 0.8),
}
OPEN_FOR_LUNCH, OPEN_FOR_DINNER = [HOURS[at] for at in (0, 2, 5)], [HOURS[at] for at in (0, 1, 4, 5)]
LEADERS = 10  # one restaurant in so many has another that usually follows it
FOLLOWED = 0.75
CANCELLED = 0.03
# type: the share of first orders that it precedes, and by how many days at most
ANNOUNCEMENTS = {"click": (0.4, 2), "save": (0.2, 10)}
UNPROMPTED = {"click": 0.06, "save": 0.01, "dismiss": 0.02}  # for each order, at restaurants picked at random


@dataclass(frozen=True)
class Orders:
    orders: pa.Table  # the columns of orders.csv
    events: pa.Table  # and of events.csv
    habits: dict[str, Any]  # what was planted, as `write_sample_city` describes it


def invent_orders(
    restaurants: pd.DataFrame, population: SimulatedUsers, reviewed: Rows, count: int, noise: bool
) -> Orders:
    """Returns `count` orders, and events beside them. `reviewed` holds the reviews' pair keys."""
    rng, ids = population.rng, restaurants["restaurant_id"].to_numpy()
    regulars = np.arange(0, len(population.first), REGULARS)
    usual, follower = _usual_restaurants(restaurants, population, regulars), _followers(population)
    activity = rng.lognormal(0, 0.6, len(regulars))
    regular = rng.choice(len(regulars), count, p=activity / activity.sum())

    shares, weekdays, hours, loyalty = map(np.array, zip(*HABITS.values(), strict=True))
    habit = rng.choice(len(HABITS), count, p=shares)
    date = FIRST_MONDAY + 7 * rng.integers(WEEKS, size=count) + rng.integers(*weekdays[habit].T)
    day = date + rng.uniform(*hours[habit].T) / 24  # on the local clock
    order = np.lexsort((day, regular))
    regular, habit, day = regular[order], habit[order], day[order]
    user = regulars[regular]

    restaurant = population.choose_at_random(user) if noise else usual[habit, regular]
    if not noise:
        exploring = np.flatnonzero(rng.random(count) > loyalty[habit])
        for rows in np.array_split(exploring, 1 + len(exploring) // 400_000):
            restaurant[rows] = population.choose(user[rows])
        following = np.append(-1, np.where(user[1:] == user[:-1], follower[restaurant[:-1]], -1))
        follows = (following >= 0) & (rng.random(count) < FOLLOWED)
        follows[1:] &= ~follows[:-1]  # the order before no longer goes to a leader
        restaurant[follows] = following[follows]

    status = pa.array(["delivered", "cancelled"]).take((rng.random(count) < CANCELLED).astype(np.int8))
    value = (restaurants["price"].to_numpy()[restaurant] * rng.uniform(8, 14, count)).round(2)
    orders = _table(user, restaurant, day, ids, value=value, status=status)
    return Orders(
        orders.add_column(0, "order_id", _numbered("o", np.arange(count))),
        _events(population, user, restaurant, day, reviewed, ids, noise),
        {}
        if noise
        else {
            "users": {
                f"u{number + 1}": dict(zip(HABITS, own, strict=True))
                for number, own in zip(regulars, ids[usual.T].tolist(), strict=True)
            },
            "follows": dict(zip(ids[follower >= 0], ids[follower[follower >= 0]], strict=True)),
        },
    )


def _usual_restaurants(restaurants: pd.DataFrame, population: SimulatedUsers, users: Rows) -> Rows:
    """Returns [habits, users]: each user's restaurant for each habit. Work is away from home."""
    rng, each = population.rng, np.arange(len(users))
    open_for_lunch, open_for_dinner = (
        restaurants["hours"].isin(hours).to_numpy() for hours in (OPEN_FOR_LUNCH, OPEN_FOR_DINNER)
    )
    work = (population.neighbourhood[users] + rng.integers(1, NEIGHBOURHOODS, len(users))) % NEIGHBOURHOODS
    options = np.array([population.choose_at_random(users) for _ in range(40)])
    near_work = population.traits["neighbourhood"][options] == work
    lunch = options[(2 * open_for_lunch[options] + near_work).argmax(axis=0), each]
    options = np.array([population.choose(users) for _ in range(6)])
    dinner = options[((options != lunch) * (1 + open_for_dinner[options])).argmax(axis=0), each]
    favourite = options[((options != lunch) & (options != dinner)).argmax(axis=0), each]
    return np.array([favourite, lunch, dinner])


def _followers(population: SimulatedUsers) -> Rows:
    """Returns the restaurant that follows each one, or -1. Neighbouring rows are nearly all of one town."""
    follower, rows = np.full(len(population.cuisine), -1), population.open_restaurants
    leaders = np.arange(0, len(rows) - 1, LEADERS)
    leaders = leaders[~np.isin(leaders + 1, population.end)]
    follower[rows[leaders]] = rows[leaders + 1]
    return follower


def _events(
    population: SimulatedUsers,
    user: Rows,
    restaurant: Rows,
    day: NDArray[np.float64],
    reviewed: Rows,
    ids: NDArray[Any],
    noise: bool,
) -> pa.Table:
    """Returns the clicks and saves that announce first orders, and events that announce nothing."""
    rng, found = population.rng, []
    ordered, first = np.unique(pair_keys(user, restaurant), return_index=True)
    first = first[:0] if noise else first[~np.isin(ordered, reviewed)]
    for kind, (share, days) in ANNOUNCEMENTS.items():
        rows = first[rng.random(len(first)) < share]
        earlier = rng.integers(days + 1, size=len(rows)) + rng.uniform(0.01, 0.1, len(rows))
        found.append((user[rows], restaurant[rows], day[rows] - earlier, np.full(len(rows), kind)))
    for kind, share in UNPROMPTED.items():
        rows = rng.integers(len(user), size=int(share * len(user)))
        seen = population.choose_at_random(user[rows])
        # Nobody dismisses a restaurant that they order from, unless all is noise.
        kept = noise | (kind != "dismiss") | ~np.isin(pair_keys(user[rows], seen), ordered)
        found.append((user[rows][kept], seen[kept], day[rows][kept] - 0.005, np.full(kept.sum(), kind)))
    who, where, when, kinds = map(np.concatenate, zip(*found, strict=True))
    return _table(who, where, when, ids, type=kinds)


def _table(
    user: Rows, restaurant: Rows, day: NDArray[np.float64], ids: NDArray[Any], **more: Any
) -> pa.Table:
    """Returns rows in the order of time, with each local time and its offset, as a till would write them."""
    # The clocks change in the small hours, so any daytime on the date gives the right offset.
    offset = utc_offsets(day, np.zeros_like(user), [Restaurant("", timezone=TIMEZONE)])
    clock = pa.array((day * SECONDS_A_DAY).astype("datetime64[s]")).cast(pa.string())
    date = pc.binary_join_element_wise(clock, "+0", pa.array(offset).cast(pa.string()), ":00", "")
    columns = {"user_id": _numbered("u", user), "restaurant_id": pa.array(ids).take(restaurant), "date": date}
    return pa.table(columns | more).take(np.argsort(day))


def _numbered(prefix: str, rows: Rows) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(rows + 1).cast(pa.string()), "")
