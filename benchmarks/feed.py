"""Measures the feed on real data: what logging and rules cost, audiences, stated likes and variety.

python -m benchmarks.feed DATA [--home HOME]
"""

import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import megusta
from benchmarks.homes import located_sets, private_copy, trained
from benchmarks.table import GOAL, Row, markdown
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.core.kernels import compile_all
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.reader import read_data
from megusta_recommender.live.request_log import THREAD_NAME
from megusta_recommender.ranking.exploration import LITTLE_KNOWN_DINERS
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version, write_version
from megusta_recommender.schemas.replies import Items
from megusta_recommender.schemas.requests import RecommendationsRequest

ROUNDS, BLOCK = 200, 20  # the two sides take turns, a block of lists each
MANY_USERS, SAMPLE = 100_000, 200


def run(data: Path) -> list[Row]:
    folder, dataset = located_sets(data)[0]
    return measure(folder, dataset, trained(folder))


def measure(folder: Path, dataset: Dataset, home: Path) -> list[Row]:
    test = pd.read_csv(folder.with_name("test.csv"), dtype={"user_id": str, "restaurant_id": str})
    test = test[test.rating >= dataset.scale.like_from] if "rating" in test else test
    rows = [overhead(home, dataset.user_ids), _audience_time(home, dataset)]
    with closing(megusta.load(private_copy(home))) as recommender:
        return [
            *rows,
            _audience_hits(recommender, dataset, test),
            _stated_likes(recommender, dataset, test),
            _variety(recommender, dataset),
            _little_known(recommender, dataset),
        ]


def overhead(home: Path, user_ids: list[str], database: str | None = None) -> Row:
    """Times logged lists under three rules, with the log's thread, against previews under none."""
    seconds = [0.0, 0.0]
    with closing(megusta.load(home if database else private_copy(home), database=database)) as recommender:
        ids, users = _ids(recommender.recommend(limit=110, preview=True)), cycle(user_ids)
        # The rules hold in one year, so that one recommender can answer both sides.
        dates = {"from_": "2000-01-01", "until": "2000-12-31"}
        recommender.put_rule("pin", action="pin", restaurant_ids=ids[-1:], position=2, **dates)
        recommender.put_rule("boost", action="boost", restaurant_ids=ids[-20:-10], factor=2, **dates)
        recommender.put_rule("block", action="block", restaurant_ids=ids[:5], **dates)
        compile_all()
        recommender.maintain()  # it starts the log's thread
        began_at = _thread_seconds()
        for number in range(ROUNDS):
            block = list(islice(users, BLOCK))
            for side in (0, 1) if number % 2 else (1, 0):  # the second finds the users' rows in the cache
                at = "1999-06-01" if side else "2000-06-01"
                requests = [RecommendationsRequest(user_id=each, at=at, preview=bool(side)) for each in block]
                began = time.thread_time()
                for request in requests:
                    recommender.recommend(request)
                seconds[side] += time.thread_time() - began
        logging, polling = _thread_seconds() - began_at
        seconds = [seconds[0] + logging + polling / 2, seconds[1] + polling / 2]
    logged, plain = (1e6 * total / ROUNDS / BLOCK for total in seconds)
    return Row(
        "a list, logged, with a pin, a boost and a block", logged, "a preview", plain, "µs", at_most=1.15
    )


def _thread_seconds() -> np.ndarray:
    """Returns the CPU time of the log's thread, and of the others but this: for PostgreSQL, its poller."""
    *_, thread = (each for each in threading.enumerate() if each.name == THREAD_NAME)
    logging = time.clock_gettime(time.pthread_getcpuclockid(thread.ident or 0))
    return np.array([logging, time.process_time() - time.thread_time() - logging])


def _audience_time(home: Path, dataset: Dataset) -> Row:
    """Copies the users until there are enough of them."""
    copies, users = -(-MANY_USERS // len(dataset.user_ids)), len(dataset.user_ids)
    reviews = dataset.reviews[np.tile(np.arange(len(dataset.reviews)), copies)]
    offsets = (np.arange(copies, dtype=np.int32) * users).repeat(len(dataset.reviews))
    reviews = replace(reviews, user=reviews.user + offsets)
    user_ids = [f"{user_id} {copy}" for copy in range(copies) for user_id in dataset.user_ids]
    model = Home(home).current().model
    rankers = {
        name: replace(ranker, users=np.vstack([ranker.users[:-1]] * copies + [ranker.users[-1:]]))
        for name, ranker in (("likes", model.likes), ("relevance", model.relevance))
    }
    with tempfile.TemporaryDirectory() as folder:
        many = replace(dataset, user_ids=user_ids, reviews=reviews, events=reviews)
        write_version(Path(folder), many, replace(model, **rankers), 0, {})
        recommender, seconds = Recommender.of(Version(Path(folder))), []
        for restaurant in dataset.restaurants[:: len(dataset.restaurants) // 10]:
            began = time.process_time()
            recommender.audience(restaurant.restaurant_id)
            seconds.append(time.process_time() - began)
    return Row(
        f"the slowest of ten audiences, {len(user_ids):,} users", max(seconds), GOAL, 1, "s", at_most=1
    )


def _audience_hits(recommender: Recommender, dataset: Dataset, test: pd.DataFrame) -> Row:
    """Counts the held-out likes among a restaurant's audience of a hundred."""
    fans, reviews = test.groupby("restaurant_id").user_id.agg(set), dataset.reviews
    by_activity = np.argsort(-np.bincount(reviews.user), kind="stable")
    known = [row for row, each in enumerate(dataset.restaurants) if each.restaurant_id in fans]
    ours = theirs = total = 0
    for row in np.random.default_rng(0).permutation(known)[:SAMPLE]:
        own = fans[restaurant_id := dataset.restaurants[row].restaurant_id]
        active = by_activity[~np.isin(by_activity, reviews.user[reviews.restaurant == row])][:100]
        ours += sum(user.user_id in own for user in recommender.audience(restaurant_id).users)
        theirs += sum(dataset.user_ids[user] in own for user in active)
        total += len(own)
    return Row(
        "later fans in an audience of 100", ours / total, "the most active users", theirs / total, "recall"
    )


def _stated_likes(recommender: Recommender, dataset: Dataset, test: pd.DataFrame) -> Row:
    """A newcomer states the two categories that a real user liked most, and should find their later likes."""
    categories = {each.restaurant_id: each.categories for each in dataset.restaurants}
    stranger, ours, theirs, total = set(_ids(recommender.recommend(preview=True))), 0, 0, 0
    reviews = dataset.reviews[~(dataset.reviews.rating < dataset.scale.like_from)]
    likes = test.groupby("user_id").restaurant_id.agg(set)
    for user, user_id in islice(((n, x) for n, x in enumerate(dataset.user_ids) if x in likes), 5 * SAMPLE):
        own = (dataset.restaurants[row].restaurant_id for row in reviews.restaurant[reviews.user == user])
        favourites = Counter(name for restaurant_id in own for name in categories[restaurant_id])
        recommender.put_preferences("newcomer", categories=[name for name, _ in favourites.most_common(2)])
        ours += len(
            likes[user_id].intersection(_ids(recommender.recommend(user_id="newcomer", preview=True)))
        )
        theirs, total = theirs + len(likes[user_id] & stranger), total + len(likes[user_id])
    return Row(
        "a newcomer who states two categories", ours / total, "a stranger", theirs / total, "recall@10"
    )


def _variety(recommender: Recommender, dataset: Dataset) -> Row:
    def categories(diversity: float) -> float:
        lists = recommender.recommend_all(10, dataset.user_ids[:SAMPLE], diversity=diversity)
        return float(
            np.mean([len({x for item in reply.items for x in item.categories}) for _, reply in lists])
        )

    return Row("ten restaurants at `diversity` 0.5", categories(0.5), "at 0", categories(0), "categories")


def _little_known(recommender: Recommender, dataset: Dataset) -> Row:
    diners = np.bincount(dataset.reviews.restaurant, minlength=len(dataset.restaurants))
    rare = {
        each.restaurant_id
        for each, n in zip(dataset.restaurants, diners, strict=True)
        if n < LITTLE_KNOWN_DINERS
    }

    def reached(ask: Callable[[str], Items]) -> int:
        return len(rare.intersection(id_ for user_id in dataset.user_ids for id_ in _ids(ask(user_id))))

    ours = reached(lambda user_id: recommender.recommend(user_id=user_id, preview=True))
    theirs = reached(dict(recommender.recommend_all()).__getitem__)
    return Row(
        f"of {len(rare):,} little-known restaurants, in some top ten", ours, "with no exploration", theirs, ""
    )


def _ids(reply: Items) -> list[str]:
    return [item.restaurant_id for item in reply.items]


def main(
    data: Annotated[Path, typer.Argument(exists=True, help="A NAME/train folder, with a NAME/test.csv.")],
    home: Annotated[Path | None, typer.Option(help="One that was trained on it.")] = None,
) -> None:
    print(markdown(measure(data, read_data(data)[0], home or trained(data.absolute())), "feed"))


if __name__ == "__main__":
    typer.run(main)
