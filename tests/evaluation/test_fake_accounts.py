"""A crowd of new accounts cannot make or break a restaurant, and honest first-timers are left alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import megusta
from megusta_recommender.data.reader import read_data
from megusta_training.dataset.shilling import without_suspect_crowds


def fakes(restaurant, rating, dates):
    users = [f"fake{number}" for number in range(60)]
    return pd.DataFrame({"user_id": users, "restaurant_id": restaurant, "rating": rating, "date": dates})


@pytest.mark.slow
def test_sixty_new_accounts_do_not_lift_a_badly_rated_restaurant_in_a_first_training(
    town, first, quick, tmp_path
):
    reviews = pd.read_csv(town / "train" / "reviews.csv")
    ratings = reviews.groupby("restaurant_id").rating.agg(["mean", "size"])
    worst = ratings[ratings["size"].between(10, 60)]["mean"].idxmin()
    bought = pd.concat([reviews, fakes(worst, 5, reviews.date.max())])
    restaurants = pd.read_csv(town / "train" / "restaurants.csv")
    report = megusta.train(bought, tmp_path, restaurants=restaurants, **quick).report
    before, after = megusta.load(town / "home"), megusta.load(tmp_path)

    def score(recommender):
        return recommender.scores(restaurant_ids=[worst]).items[0].score

    assert score(before) < 0.5 and score(after) - score(before) <= 0.15
    assert worst not in [item.restaurant_id for item in after.recommend().items]
    assert [(crowd.restaurant_id, crowd.likes) for crowd in report.suspect_crowds] == [(worst, 60)]
    name = after.restaurant(worst).name
    assert name in report.summary() and b"Possibly fake" in after.report("v1")
    assert after.user("fake7").reviews[0].rating == 5  # it is still their own history
    assert first.report.suspect_crowds == []


def city_of_first_timers(rng, share):
    """Restaurant r0 is mostly disliked, and r1 mostly liked. Each has its own share of first-timers."""
    restaurant = rng.integers(60, size=4000)
    quality = np.append([0.2, 0.9], rng.uniform(0.5, 0.9, 58))[restaurant]
    is_first = rng.random(4000) < rng.beta(20 * share, 20 * (1 - share), 60)[restaurant]
    return pd.DataFrame(
        {
            "user_id": np.where(is_first, 1000 + np.arange(4000), rng.integers(150, size=4000)).astype(str),
            "restaurant_id": np.char.add("r", restaurant.astype(str)),
            "rating": np.where(
                rng.random(4000) < quality, rng.integers(4, 6, 4000), rng.integers(1, 4, 4000)
            ),
            "date": pd.Timestamp("2025-01-01") - pd.to_timedelta(rng.integers(700, size=4000), "D"),
        }
    )


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.integers(0, 1000),
    st.sampled_from([0.02, 0.25, 0.5]),
    st.sampled_from([("r0", [5]), ("r0", [4, 5]), ("r1", [1])]),
    st.sampled_from([None, 1, 200]),
    st.booleans(),
)
def test_a_crowd_barely_moves_the_share_of_likes(seed, first_timers, attack, days, padded):
    rng, (target, ratings) = np.random.default_rng(seed), attack
    honest = city_of_first_timers(rng, first_timers)
    crowd = fakes(
        target,
        rng.choice(ratings, 60),
        honest.date.max() - pd.to_timedelta(rng.integers(days or 1, size=60), "D"),
    )
    elsewhere = crowd.assign(restaurant_id=[f"r{2 + number % 58}" for number in range(60)], rating=4)

    def like_share(*parts):
        reviews = pd.concat(parts).drop(columns=[] if days else ["date"])
        trusted, _ = without_suspect_crowds(read_data(reviews)[0])
        row = [each.restaurant_id for each in trusted.restaurants].index(target)
        return (trusted.reviews.rating[trusted.reviews.restaurant == row] >= 4).mean()

    assert like_share(honest, crowd, *[elsewhere] * padded) == pytest.approx(like_share(honest), abs=0.15)


def test_fewer_than_one_honest_restaurant_in_two_hundred_is_suspected():
    cities = [
        city_of_first_timers(np.random.default_rng(seed), share)
        for seed in range(5)
        for share in (0.25, 0.6, 0.9)
    ]
    suspected = sum(len(without_suspect_crowds(read_data(city)[0])[1]) for city in cities)
    assert suspected < 60 * len(cities) / 200
