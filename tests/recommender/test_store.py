import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from megusta_recommender.data.dataset import Dataset, Photos, RatingScale, Restaurant, Reviews
from megusta_recommender.errors import StoreUnavailable
from megusta_recommender.home import Home
from megusta_recommender.merging import with_live_changes
from megusta_recommender.requests import Event
from megusta_recommender.serving.writes import bury, store_feedback
from megusta_recommender.store import schema, sqlite
from megusta_recommender.store.records import Tombstone, today, user_key
from megusta_recommender.store.store import Store

DAY = 18_262  # 2020-01-01


def data(day=DAY):
    """Ana gave a and b 3 stars, and Bo gave b 3. Each review has a photo, and b has one of its own."""
    user, place = np.array([0, 0, 1, -1], np.int32), np.array([0, 1, 1, 1], np.int32)
    reviews = Reviews(user[:3], place[:3], np.full(3, 3, np.float32), np.full(3, day, float))
    photos = Photos(["ana-a", "ana-b", "bo-b", "front"], [Path()] * 4, place, user)
    return Dataset(["ana", "bo"], [Restaurant("a"), Restaurant("b")], reviews, photos, RatingScale())


def reviews_of(dataset):
    reviews = dataset.reviews
    return {
        (dataset.user_ids[user], dataset.restaurants[place].restaurant_id): (rating, day)
        for user, place, rating, day in zip(
            reviews.user, reviews.place, reviews.rating, reviews.day, strict=True
        )
    }


@pytest.fixture
def empty(tmp_path):
    return Home(tmp_path)


@pytest.fixture
def store(empty):
    with closing(Store(empty.database)) as store:
        yield store


@pytest.fixture
def send(empty, store):
    def send(rating, date=None, user_id="ana"):
        store_feedback(empty, store, [Event(user_id=user_id, restaurant_id="a", rating=rating, date=date)])

    return send


@pytest.mark.parametrize(
    ("sent", "rating"),
    [
        ([(5, "2020-01-02")], 5),
        ([(5, "2020-01-01")], 5),
        ([(5, "2019-12-31")], 3),
        ([(5, None)], 5),
        ([(None, None)], 3),
        ([(5, None), (None, None)], 5),
        ([(5, None), (1, None)], 1),
        ([(5, "2021-01-01"), (1, "2020-06-01")], 5),
        ([(5, "2021-01-01"), (1, None)], 1),
        ([(5, None), (1, "2019-01-01")], 1),
        ([(50, None)], 3),  # from a version with another scale
    ],
)
def test_which_review_counts(empty, send, sent, rating):
    for review in sent:
        send(*review)
    merged, _ = with_live_changes(data(), empty)
    assert len(merged.reviews) == 3
    assert reviews_of(merged)["ana", "a"][0] == rating


def test_an_undated_review_is_dated_by_its_first_arrival_if_the_data_has_dates(empty, send):
    before = today()
    send(5, user_id="cy")
    between = today()
    send(5, user_id="cy")
    send(4, "2020-05-05")
    assert before <= reviews_of(with_live_changes(data(), empty)[0])["cy", "a"][1] <= between
    assert np.isnan(with_live_changes(data(day=np.nan), empty)[0].reviews.day).all()


@pytest.mark.parametrize(
    ("tombstone", "reviews", "photos"),
    [
        (Tombstone(user_key("ana")), [("bo", "b")], ["bo-b", "front"]),
        (Tombstone(user_key("ana"), "b"), [("ana", "a"), ("bo", "b")], ["ana-a", "bo-b", "front"]),
        (Tombstone("", "a"), [("ana", "b"), ("bo", "b")], ["ana-b", "bo-b", "front"]),
        (Tombstone("", "b", "front"), [("ana", "a"), ("ana", "b"), ("bo", "b")], ["ana-a", "ana-b", "bo-b"]),
    ],
)
def test_a_tombstone_takes_its_rows_out_of_data(empty, store, send, tombstone, reviews, photos):
    send(5)
    bury(empty, store, tombstone)
    merged, change = with_live_changes(data(), empty)
    assert (sorted(reviews_of(merged)), merged.photos.ids, change) == (reviews, photos, 2)
    assert merged.user_ids == sorted({user for user, _ in reviews})
    for photo_id, user, place in zip(merged.photos.ids, merged.photos.user, merged.photos.place, strict=True):
        restaurant_id = merged.restaurants[place].restaurant_id
        assert photo_id == ("front" if user < 0 else f"{merged.user_ids[user]}-{restaurant_id}")


def test_an_erased_user_starts_afresh(empty, store, send):
    bury(empty, store, Tombstone(user_key("ana")))
    send(1, "2001-01-01")
    merged = reviews_of(with_live_changes(data(), empty)[0])
    assert {pair: rating for pair, (rating, _) in merged.items()} == {("ana", "a"): 1, ("bo", "b"): 3}


def test_erased_ids_are_in_no_byte_of_a_large_store(empty, store):
    users = [f"diner-{number}-of-many" for number in range(3000)]
    for start in range(0, len(users), 100):
        store_feedback(
            empty, store, [Event(user_id=user, restaurant_id="a") for user in users[start : start + 100]]
        )
    with store.writing() as writer:
        for user in users[::5]:
            writer.bury(Tombstone(user_key(user)))
    empty.prune()
    held = b"".join(file.read_bytes() for file in empty.path.glob("live.db*"))
    assert [user for user in users if user.encode() not in held] == users[::5]


def test_a_failed_change_leaves_nothing(store):
    with pytest.raises(StoreUnavailable, match="No space"), store.writing() as writer:
        writer.put_restaurant(Restaurant("half"))
        raise OSError(28, "No space left on device")
    assert store.everything()[0].restaurants == []


def test_migrations_build_the_schema(empty, store):
    engine = sqlite.connect(empty.database)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    engine.dispose()


def test_a_store_from_a_newer_release_is_refused(empty, store):
    with closing(sqlite3.connect(empty.database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(StoreUnavailable, match="newer"):
        Store(empty.database)
