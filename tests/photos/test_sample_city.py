import json

import pandas as pd
import pytest

from megusta_embeddings.files import photo_files
from megusta_recommender.data.dataset import ORDER
from megusta_recommender.data.reader import read_data
from megusta_training.sample_city import write_sample_city


def tables(folder):
    return pd.read_csv(folder / "reviews.csv"), pd.read_csv(folder / "restaurants.csv")


def test_the_default_city(city):
    reviews, restaurants = tables(city)
    photos = [path.relative_to(city / "photos").parts for path in photo_files(city / "photos")]
    assert (len(reviews), reviews["user_id"].nunique(), len(restaurants), len(photos)) == (
        8000,
        600,
        120,
        200,
    )
    assert not reviews.duplicated(["user_id", "restaurant_id"]).any()
    assert restaurants["name"].duplicated().any()
    assert {parts[0] for parts in photos} - set(reviews["restaurant_id"])
    of_reviews = {parts[:2] for parts in photos if len(parts) == 3}
    assert of_reviews and of_reviews <= set(zip(reviews["restaurant_id"], reviews["review_id"], strict=True))
    assert "generated" in (city / "README.txt").read_text()


@pytest.mark.parametrize("noise", [False, True])
def test_tastes_are_planted_unless_all_is_noise(tmp_path, noise):
    write_sample_city(tmp_path, photos=0, noise=noise)
    reviews = pd.merge(*tables(tmp_path))
    loyalty = reviews.groupby(["user_id", "categories"])["rating"].transform("size")
    visits = reviews["restaurant_id"].value_counts()
    assert (reviews["rating"].corr(loyalty) > 0.1) != noise
    assert (visits.max() > 2 * visits.median()) != noise


def test_the_seed_decides_everything(tmp_path):
    def contents(name, seed):
        write_sample_city(tmp_path / name, users=10, restaurants=5, reviews=50, photos=5, seed=seed)
        return [path.read_bytes() for path in photo_files(tmp_path / name)]

    assert contents("first", 1) == contents("again", 1) != contents("other", 2)


def test_a_large_catalogue_is_many_cities_and_users_stay_in_theirs(tmp_path):
    write_sample_city(tmp_path, users=2000, restaurants=12_000, reviews=20_000, photos=0, dated=False)
    reviews = pd.merge(*tables(tmp_path))
    assert len(reviews) == 20_000 and "date" not in reviews and reviews["city"].nunique() == 6
    assert reviews.groupby("user_id")["city"].nunique().max() == 1


def test_orders_change_nothing_else(city, city_with_orders):
    files = [path.relative_to(city) for path in city.rglob("*.*")]
    assert all((city / file).read_bytes() == (city_with_orders / file).read_bytes() for file in files)
    dataset, report = read_data(city_with_orders)
    assert report.kinds.keys() == {"review", "order", "click", "save", "dismiss"}
    assert 9500 < report.kinds["order"] < 10_000 and report.users == 600
    assert set(dataset.events.utc_offset[dataset.events.kind == ORDER]) == {1, 2}


def test_the_orders_follow_the_habits_that_are_listed(city_with_orders):
    orders, events = (pd.read_csv(city_with_orders / f"{name}.csv") for name in ("orders", "events"))
    habits = json.loads((city_with_orders / "habits.json").read_text())
    usual = pd.DataFrame(habits["users"]).T.loc[orders.user_id].reset_index(drop=True)
    clock = pd.to_datetime(orders.date.str[:19]).dt
    weekend, lunch = clock.day_of_week >= 5, clock.hour < 16
    for habit, rows in {
        "weekday_lunch": lunch,
        "weekend_dinner": weekend,
        "favourite": ~lunch & ~weekend,
    }.items():
        kept = orders.restaurant_id == usual[habit]
        assert kept[rows].mean() > 0.5 and kept[~rows].mean() < 0.1

    expected = orders.groupby("user_id").restaurant_id.shift().map(habits["follows"])
    assert (orders.restaurant_id == expected)[expected.notna()].mean() > 0.6

    pair = ["user_id", "restaurant_id"]
    events = events.merge(orders.drop_duplicates(pair), "left", on=pair, suffixes=("", "_ordered"))
    converted = (events.date_ordered > events.date).groupby(events.type).mean()
    assert converted["click"] > 0.5 and converted["save"] > 0.5 and converted["dismiss"] == 0


def test_orders_of_noise_have_no_habits(tmp_path):
    write_sample_city(tmp_path, reviews=1000, orders=2000, photos=0, noise=True)
    assert pd.read_csv(tmp_path / "orders.csv").duplicated(["user_id", "restaurant_id"]).mean() < 0.1
