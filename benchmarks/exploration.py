"""Simulates the first days of some new restaurants, of which a few are good, with exploration and without.

The users and the model are real. Their responses are invented, so this shows that the mechanism works, and
not how many orders an app would gain.

    python -m benchmarks.exploration HOME
"""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

import megusta
from benchmarks.homes import private_copy
from megusta_recommender.registry.home import Home

ORDER_CHANCE = 0.1  # for a restaurant of quality 1 and of a category that the user has tried, at the top
OTHER_CATEGORY = 0.3  # of that chance
GOOD, POOR = 1.0, 0.2  # a new restaurant's quality. An old one's is its `score`.


class Day(NamedTuple):
    orders: float  # that are expected of all its lists
    good_shown: int  # in how many lists a good new restaurant was, and so on
    poor_shown: int
    good_unexplored: int  # on its own merit
    good_diners: float  # so far, of the mean one
    poor_diners: float


def simulate(
    home: Path,
    share: float,
    days: int,
    lists: int,
    good: int,
    poor: int,
    start: datetime,
    twins: bool = False,
) -> list[Day]:
    """Each day, `lists` users ask for ten restaurants. Each new one copies the listing of a popular one.

    With `twins`, the poor ones copy the good ones' listings, and so compete for the same users.
    """
    rng, home = np.random.default_rng(0), private_copy(home)
    version = Home(home).current()
    user_ids, histories = (
        list(version.user_ids),
        np.split(version.reviews.restaurant, version.reviews.offsets[1:-1]),
    )
    tried = {
        user_id: {name for row in rows.tolist() for name in version.restaurant(row).categories}
        for user_id, rows in zip(user_ids, histories, strict=True)
    }
    with closing(megusta.load(home)) as recommender:
        recommender.patch_settings(new_share=share, little_known_share=0)
        models = [item for item in recommender.recommend(limit=200, preview=True).items if item.categories]
        quality = {f"new-{number}": GOOD if number < good else POOR for number in range(good + poor)}
        copied = rng.permutation(len(models))[: good if twins else None]
        for restaurant_id, at in zip(quality, cycle(copied), strict=False):
            listing = {name: getattr(models[at], name) for name in ("categories", "latitude", "longitude")}
            recommender.put_restaurant(restaurant_id, **listing)
    diners, history = dict.fromkeys(quality, 0), []
    for day in range(days):
        at, orders, shown, events = start + timedelta(day), 0.0, [], []
        with closing(megusta.load(home)) as recommender:  # which reads the evidence afresh
            for user_id in rng.choice(user_ids, lists, replace=False).tolist():
                reply = recommender.recommend(user_id=user_id, at=at)
                for index, item in enumerate(reply.items):
                    chance = (
                        ORDER_CHANCE / np.log2(index + 2) * quality.get(item.restaurant_id, item.score or 1)
                    )
                    chance *= 1 if tried[user_id].intersection(item.categories) else OTHER_CATEGORY
                    orders += chance
                    shown += [item] if item.restaurant_id in quality else []
                    if rng.random() < chance:
                        event = {"user_id": user_id, "restaurant_id": item.restaurant_id, "type": "order"}
                        events.append(event | {"request_id": reply.request_id})
            recommender.feedback(events=events)
            recommender.health()  # it attributes them now
        for event in events:
            if event["restaurant_id"] in diners:
                diners[event["restaurant_id"]] += 1
        of_good, counts = (
            [item for item in shown if quality[item.restaurant_id] == GOOD],
            list(diners.values()),
        )
        unexplored = sum(not item.explored for item in of_good)
        history.append(
            Day(
                orders,
                len(of_good),
                len(shown) - len(of_good),
                unexplored,
                sum(counts[:good]) / good,
                sum(counts[good:]) / poor,
            )
        )
    return history


def main(
    home: Annotated[Path, typer.Argument(exists=True, help="A trained HOME, which is copied.")],
    days: int = 7,
    lists: Annotated[int, typer.Option(help="A day.")] = 1000,
    good: int = 2,
    poor: int = 8,
    share: float = 0.1,
) -> None:
    explored, plain = (
        simulate(home, each, days, lists, good, poor, datetime.now(UTC)) for each in (share, 0)
    )
    print(
        "| day | lists for each good one | on its own merit | for each poor one | diners of a good one "
        "| of a poor one | of a good one, with no exploration | orders lost |"
    )
    print("|--:" * 8 + "|")
    for number, (day, other) in enumerate(zip(explored, plain, strict=True), 1):
        shown = day.good_shown / good, day.good_unexplored / good, day.poor_shown / poor
        cells = (
            f"{each:.0f}" for each in (number, *shown, day.good_diners, day.poor_diners, other.good_diners)
        )
        print(f"| {' | '.join(cells)} | {1 - day.orders / other.orders:.1%} |")


if __name__ == "__main__":
    typer.run(main)
