"""What the gate makes of an export, beside the data that the current version was trained on."""

import numpy as np
import pandas as pd
import pytest

from megusta_recommender.data.reader import read_data
from megusta_training.evaluation.data_changes import DataChanges


@pytest.fixture(scope="module")
def tables(town):
    reviews, restaurants = (
        pd.read_csv(town / "train" / f"{name}.csv") for name in ("reviews", "restaurants")
    )
    return reviews.assign(date=pd.to_datetime(reviews.date)), restaurants


@pytest.fixture(scope="module")
def objections(tables):
    before = read_data(tables[0], restaurants=tables[1])[0]

    def objections(reviews, restaurants):
        after = read_data(reviews, restaurants=restaurants)[0]
        last_day = np.fmax.reduce(after.reviews.day)
        return " ".join(DataChanges("v1", before, after, last_day).objections())

    return objections


def shuffled(column):
    distinct = column.unique()
    return column.map(dict(zip(distinct, np.random.default_rng(0).permutation(distinct), strict=True)))


def a_year_later(reviews, **changes):
    return reviews.assign(date=reviews.date + pd.Timedelta(days=365), **changes)


BROKEN_REVIEWS = {
    "user ids with reviews in v1 now have none": lambda each: each.assign(user_id="x" + each.user_id),
    "restaurant ids with reviews": lambda each: each.assign(restaurant_id=each.restaurant_id.str.upper()),
    "may now stand for others": lambda each: each.assign(user_id=shuffled(each.user_id)),
    "ratings that are also in v1 have changed": lambda each: each.assign(rating=6 - each.rating),
    "or are now empty": lambda each: each.drop(columns="rating"),
    "new ratings are likes": lambda each: pd.concat(
        [each, each[-500:].assign(user_id="new" + each.user_id, rating=1)]
    ),
    "dates that are also in v1 have changed or gone": lambda each: each.drop(columns="date"),
    "dates that are also in v1 have changed": a_year_later,
    "different days in v1 are now of 1": lambda each: each.assign(date=each.date.max()),
    "The export may be an old one": lambda each: each[each.date < each.date.max() - pd.Timedelta(days=14)],
    "user ids": lambda each: each.assign(user_id="x" + each.user_id, date=each.date.max()),
}
BROKEN_RESTAURANTS = {
    "look swapped": lambda each: each.assign(latitude=each.longitude, longitude=each.latitude),
    "more than 1 km from it": lambda each: each.assign(longitude=-each.longitude),
    "lost their position": lambda each: each.drop(columns=["latitude", "longitude"]),
    "with `categories` in v1 lack it": lambda each: each.drop(columns="categories"),
    "are now closed": lambda each: each.assign(closed=each.index % 10 > 0),
}


@pytest.mark.parametrize("told", BROKEN_REVIEWS)
def test_broken_reviews_are_refused_by_what_changed(objections, tables, told):
    assert told in objections(BROKEN_REVIEWS[told](tables[0]), tables[1])


@pytest.mark.parametrize("told", BROKEN_RESTAURANTS)
def test_broken_restaurants_are_refused_by_what_changed(objections, tables, told):
    assert told in objections(tables[0], BROKEN_RESTAURANTS[told](tables[1]))


def test_ordinary_change_passes(objections, tables, town):
    reviews, restaurants = tables
    later = pd.read_csv(town / "test.csv", parse_dates=["date"])
    later = later[later.date >= reviews.date.max()]
    returns = reviews[::2].assign(date=reviews.date.max() + pd.to_timedelta(reviews.index[::2] % 30, "D"))
    edited = restaurants.assign(
        latitude=restaurants.latitude + 0.1 * (restaurants.index < 5), closed=restaurants.index % 4 == 0
    )
    for sound in (
        reviews,
        pd.concat([reviews, later]),
        pd.concat([reviews[len(reviews) // 4 :], later]),  # the last so many months
        pd.concat([reviews, returns]),
        reviews.assign(rating=reviews.rating * 10),
        reviews[~reviews.user_id.isin(reviews.user_id[-2:])],
    ):
        assert objections(sound, edited) == ""


def test_returns_may_age_out_but_not_go_missing():
    orders = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=1200, freq="6h"), "type": "order"})
    orders = orders.assign(user_id=orders.index % 10, restaurant_id=orders.index % 7)
    before = read_data(orders[:1000])[0]

    def objections(frame):
        after = read_data(frame)[0]
        return DataChanges("v1", before, after, after.reviews.day.max()).objections()

    assert objections(orders[300:]) == []
    assert objections(orders[:1000].drop_duplicates(["user_id", "restaurant_id"], keep="last")) == [
        "930 of v1's 1,000 orders, bookings and visits are gone."
    ]
