"""Measures what live feedback gains at once, beside what retraining on the same reviews gains.

A fifth of the reviews are held out, and half of some users' other reviews arrive after training.
The control only hides those late restaurants from the lists, so that neither gain counts their mere absence.
It also times a write and a list for a user with very many events.
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

import megusta
from benchmarks.homes import data_sets, private_copy, trained
from benchmarks.table import Row
from megusta_common.progress import log
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.data.dataset import Dataset, is_dislike
from megusta_recommender.data.reader import read_data
from megusta_recommender.schemas.requests import MOST_IDS
from megusta_training.evaluation.metrics import DISCOUNTS

MOST_USERS = 3_000
FEWEST_REVIEWS = 4
MANY_EVENTS = 50_000
SPLITS = 3  # pooled, as the ratio of one split's two small gains swings by a quarter either way

Figures = NDArray[np.float64]
Likes = dict[Any, set[str]]


def run(data: Path) -> list[Row]:
    return [*gain(data), *cost_of_many_events(trained(data_sets(data)[0]))]


def cost_of_many_events(home: Path) -> list[Row]:
    """Times one more order and the list after it, for a user with many live orders and for one with few."""
    with closing(megusta.load(private_copy(home))) as recommender:
        restaurant_ids = [item.restaurant_id for item in recommender.recommend(limit=100).items]

        def order(user_id: str, number: int) -> dict[str, str]:
            restaurant_id = restaurant_ids[number % len(restaurant_ids)]
            return {
                "user_id": user_id,
                "restaurant_id": restaurant_id,
                "type": "order",
                "event_id": str(number),
            }

        def milliseconds(user_id: str, number: int) -> Figures:
            start = time.perf_counter()
            recommender.feedback(events=[order(user_id, number)])
            written = time.perf_counter()
            recommender.recommend(user_id=user_id, include_visited=True)
            return 1000 * np.array([written - start, time.perf_counter() - written])

        hours = pd.date_range(end="2025-01-01", periods=MANY_EVENTS, freq="h")
        past = [order("many", number) | {"date": hour} for number, hour in enumerate(hours)]
        for start in range(0, MANY_EVENTS, MOST_IDS):
            recommender.feedback(events=past[start : start + MOST_IDS])
        many, few = (
            np.median([milliseconds(user_id, MANY_EVENTS + number) for number in range(50)], axis=0)
            for user_id in ("many", "few")
        )
    return [
        Row(f"{work}, for a user with {MANY_EVENTS:,} events", ours, "a user with 25", theirs, "ms")
        for work, ours, theirs in zip(("one more order", "the list after it"), many, few, strict=True)
    ]


def gain(data: Path) -> list[Row]:
    """Measures on the largest set without dates, where it is fair to choose the late reviews at random."""
    datasets = {folder.parent.name: read_data(folder)[0] for folder in data_sets(data)}
    undated = [name for name, dataset in datasets.items() if np.isnan(dataset.reviews.day).all()]
    if not undated:
        return []
    name = max(undated, key=lambda name: len(datasets[name].reviews))
    splits = [ndcg_of_each_way(datasets[name], seed) for seed in range(SPLITS)]
    for control, live, retrained, _ in splits:
        log.info(
            "One split's gains: %.4f live, %.4f retrained", *np.mean([live, retrained] - control, axis=1)
        )
    control, live, retrained, bystanders = map(np.concatenate, zip(*splits, strict=True))
    resampled = np.random.default_rng(0).integers(len(control), size=(1000, len(control)))
    ratios = (live - control)[resampled].mean(axis=1) / (retrained - control)[resampled].mean(axis=1)
    low, high = np.quantile(ratios, [0.025, 0.975])
    log.info("Over %d users, the ratio's 95%% interval is %.2f to %.2f", len(control), low, high)
    log.info("Users who sent nothing gain %.4f from the retraining", bystanders.mean())
    work = f"gain from reviews sent as feedback, {name}"
    return [Row(work, (live - control).mean(), "retraining on them", (retrained - control).mean(), "ndcg10")]


def ndcg_of_each_way(dataset: Dataset, seed: int) -> tuple[Figures, Figures, Figures, Figures]:
    """Returns NDCG@10 by user for the control, with feedback and retrained, and the other users' gain."""
    early, late, likes, others = split(dataset, seed)
    restaurants = pd.DataFrame(map(msgspec.structs.asdict, dataset.restaurants))
    restaurants["categories"] = restaurants.categories.map(", ".join)
    with tempfile.TemporaryDirectory() as home:
        megusta.train(early, home, restaurants=restaurants)
        with closing(megusta.load(home)) as recommender:
            control = ndcg(
                recommender, likes, hidden=late.groupby("user_id").restaurant_id.agg(list).to_dict()
            )
            others_before = ndcg(recommender, others, hidden={})
            for start in range(0, len(late), MOST_IDS):
                recommender.feedback(events=late[start : start + MOST_IDS].to_dict("records"))
            live = ndcg(recommender, likes, hidden={})
            retrained = megusta.train(early, home, restaurants=restaurants, promote=False).version
            after, others_after = (ndcg(recommender, each, {}, retrained) for each in (likes, others))
            return control, live, after, others_after - others_before


def split(dataset: Dataset, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, Likes, Likes]:
    """Returns the training reviews, those that come late, and the held-out likes of senders and of others."""
    reviews = pd.DataFrame(
        {
            "user_id": np.array(dataset.user_ids)[dataset.reviews.user],
            "restaurant_id": np.array([restaurant.restaurant_id for restaurant in dataset.restaurants])[
                dataset.reviews.restaurant
            ],
            "rating": dataset.reviews.rating.astype(float),
        }
    ).sample(frac=1, random_state=seed)
    held_out, train = reviews[: len(reviews) // 5], reviews[len(reviews) // 5 :]
    disliked = is_dislike(dataset.scale.centred(held_out.rating.to_numpy()))
    likes = held_out[~disliked].groupby("user_id").restaurant_id.agg(set)
    counts = train.user_id.value_counts().reindex(likes.index)
    eligible = likes[counts >= FEWEST_REVIEWS]
    # A quarter at most, so that the first model still has most of the data.
    senders = eligible.sample(min(len(eligible) // 4, MOST_USERS), random_state=seed)
    is_late = train.user_id.isin(senders.index) & (train.groupby("user_id").cumcount() % 2 == 1)
    return (
        train[~is_late],
        train[is_late],
        senders.to_dict(),
        eligible.drop(senders.index)[:MOST_USERS].to_dict(),
    )


def ndcg(
    recommender: Recommender,
    likes: Likes,
    hidden: dict[Any, list[str]],
    version: str | None = None,
) -> Figures:
    figures = []
    for user_id, liked in likes.items():
        items = recommender.recommend(user_id=user_id, exclude=hidden.get(user_id), version=version).items
        hits = np.array([item.restaurant_id in liked for item in items])
        figures.append(hits @ DISCOUNTS[: len(hits)] / DISCOUNTS[: len(liked)].sum())
    return np.array(figures)
