import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import Column, MetaData, Table, Text

from megusta_common.errors import Conflict, StoreUnavailable
from megusta_recommender.data.dataset import Dataset, Photos, RatingScale, Restaurant, Reviews, today
from megusta_recommender.live.overlay import with_live_changes
from megusta_recommender.live.writes import apply_tombstone, store_feedback
from megusta_recommender.schemas.changes import Event
from megusta_recommender.store import queries, schema, sqlite
from megusta_recommender.store.deletions import Deletion
from megusta_recommender.store.records import Tombstone
from tests.recommender.conftest import on_both_stores

pytestmark = on_both_stores

DAY = 18_262  # 2020-01-01


def data(day=DAY):
    """Ana gave a and b 3 stars, and Bo gave b 3. Each review has a photo, and b has one of its own."""
    user, place = np.array([0, 0, 1, -1], np.int32), np.array([0, 1, 1, 1], np.int32)
    reviews = Reviews.untyped(user[:3], place[:3], np.full(3, 3, np.float32), np.full(3, day, float))
    photos = Photos(["ana-a", "ana-b", "bo-b", "front"], [Path()] * 4, place, user)
    return Dataset(["ana", "bo"], [Restaurant("a"), Restaurant("b")], reviews, reviews, photos, RatingScale())


def reviews_of(dataset):
    reviews = dataset.reviews
    return {
        (dataset.user_ids[user], dataset.restaurants[place].restaurant_id): (rating, day)
        for user, place, rating, day in zip(
            reviews.user, reviews.restaurant, reviews.rating, reviews.day, strict=True
        )
    }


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
        ([(5, "2026-06-01T12:00"), (1, "2026-06-01")], 1),
        ([(5, "2026-06-01T12:00"), (1, "2026-06-01T00:00")], 5),
        ([(5, "2026-06-02"), (1, "2026-06-01")], 5),
        ([(5, "2026-06-01"), (1, "2026-06-01T12:00")], 1),
        ([(50, None)], 3),  # from a version with another scale
    ],
)
def test_which_review_counts(empty, send, sent, rating):
    for review in sent:
        send(*review)
    merged, _ = with_live_changes(data(), empty)
    assert len(merged.reviews) == 3
    assert reviews_of(merged)["ana", "a"][0] == rating


def test_a_date_alone_stands_for_its_whole_day_against_data_too(empty, send):
    send(5, "2020-01-01")
    assert reviews_of(with_live_changes(data(DAY + 0.5), empty)[0])["ana", "a"][0] == 5
    assert reviews_of(with_live_changes(data(DAY + 1), empty)[0])["ana", "a"][0] == 3


def test_an_undated_rating_loses_to_a_later_one_in_data_until_it_is_sent_again(empty, send):
    send(5)
    later = data(day := today())
    assert reviews_of(with_live_changes(later, empty)[0])["ana", "a"] == (3, day)
    send(5)
    assert reviews_of(with_live_changes(later, empty)[0])["ana", "a"] == (5, day)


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
        (Tombstone("ana"), [("bo", "b")], ["bo-b", "front"]),
        (Tombstone("ana", "b"), [("ana", "a"), ("bo", "b")], ["ana-a", "bo-b", "front"]),
        (Tombstone("", "a"), [("ana", "b"), ("bo", "b")], ["ana-b", "bo-b", "front"]),
        (Tombstone("", "b", "front"), [("ana", "a"), ("ana", "b"), ("bo", "b")], ["ana-a", "ana-b", "bo-b"]),
    ],
)
def test_a_tombstone_takes_its_rows_out_of_data(empty, store, send, tombstone, reviews, photos):
    send(5)
    apply_tombstone(
        empty, store, tombstone._replace(user_key=tombstone.user_key and store.user_key(tombstone.user_key))
    )
    merged, overlay = with_live_changes(data(), empty)
    assert (sorted(reviews_of(merged)), merged.photos.ids, overlay.change) == (reviews, photos, 2)
    assert merged.user_ids == sorted({user for user, _ in reviews})
    for photo_id, user, place in zip(
        merged.photos.ids, merged.photos.user, merged.photos.restaurant, strict=True
    ):
        restaurant_id = merged.restaurants[place].restaurant_id
        assert photo_id == ("front" if user < 0 else f"{merged.user_ids[user]}-{restaurant_id}")


def test_an_erased_user_starts_afresh(empty, store, send):
    apply_tombstone(empty, store, Tombstone(store.user_key("ana")))
    send(1, "2001-01-01")
    merged = reviews_of(with_live_changes(data(), empty)[0])
    assert {pair: rating for pair, (rating, _) in merged.items()} == {("ana", "a"): 1, ("bo", "b"): 3}


@pytest.mark.slow
def test_erased_ids_are_in_no_byte_of_a_large_store(empty, store, database, request):
    users = [f"diner-{number}-of-many" for number in range(3000)]
    for start in range(0, len(users), 100):
        store_feedback(
            empty, store, [Event(user_id=user, restaurant_id="a") for user in users[start : start + 100]]
        )
    with store.writing() as writer:
        for user in users[::5]:
            writer.apply_tombstone(Tombstone(store.user_key(user)))
    empty.prune()
    files = [file for file in empty.path.iterdir() if file.is_file()]
    if database:
        server = request.getfixturevalue("postgresql")
        server.run("ANALYZE", database)
        server.run("CHECKPOINT")
        ((number,),) = server.run("SELECT oid FROM pg_database WHERE datname = current_database()", database)
        files += (server.folder / "base" / str(number)).iterdir()
    held = set(re.findall(rb"diner-\d+-of-many", b"".join(file.read_bytes() for file in files)))
    assert [user for user in users if user.encode() not in held] == users[::5]


def test_a_rewrite_that_a_reader_defeats_is_made_again(empty, store, send, monkeypatch):
    def unscrubbed():
        with store.reading() as connection:
            return connection.execute(schema.clock.select()).one().unscrubbed

    monkeypatch.setattr(sqlite, "PATIENCE", 0.01)
    send(5)
    with closing(empty.stores.open()) as impatient, store.reading() as long_read:
        long_read.execute(schema.clock.select()).one()
        apply_tombstone(empty, impatient, Tombstone(store.user_key("ana")))
        impatient.scrub()
        assert unscrubbed()
    store.scrub()
    assert not unscrubbed()


def test_erasure_forgets_which_reviews_were_deleted_before_it(empty, store):
    erasure, later = Tombstone(store.user_key("ana")), Tombstone(store.user_key("ana"), "b")
    for tombstone in Tombstone(store.user_key("ana"), "a"), erasure, later:
        apply_tombstone(empty, store, tombstone)
    store.scrub()
    assert store.tombstones() == {erasure, later}
    assert store.deletions.after(0) == [(2, erasure), (3, later)]


def test_a_deletion_that_the_store_has_lost_is_made_again_and_only_once(empty, store, send):
    """Even if other changes have taken its number since."""
    send(5)
    send(5, user_id="bo")
    store.deletions.add([Deletion(2, Tombstone(store.user_key("ana")))])
    with store.deletions.file.open("ab") as torn:
        torn.write(b'\n[3,["')
    empty.stores.open().close()
    assert store.user_ids() == ["bo"]
    send(4)
    empty.stores.open().close()
    assert sorted(store.user_ids()) == ["ana", "bo"]


def test_a_failed_change_leaves_nothing(store):
    with pytest.raises(StoreUnavailable, match="No space"), store.writing() as writer:
        writer.put_restaurant(Restaurant("half"))
        raise OSError(28, "No space left on device")
    assert store.restaurant_ids() == []


def test_changes_come_to_light_in_the_order_of_their_numbers(empty, store):
    """So whoever has read up to a number never has to look behind it."""

    def write(name):
        with closing(empty.stores.open()) as own:
            for number in range(15):
                with own.writing() as writer:
                    writer.put_restaurant(Restaurant(f"{name}-{number}"))
                    time.sleep(0.002 * name)

    seen, last = [], 0
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, name) for name in range(4)]
        for ended in iter(lambda: all(writer.done() for writer in writers), None):
            with store.reading() as connection:
                changes = queries.catalogue(connection, last)
            assert len(changes.restaurants) == changes.change - last
            seen, last = seen + [edits.values for edits in changes.restaurants], changes.change
            if ended:
                break
            time.sleep(0.002)
    assert len(set(seen)) == len(seen) == 60


def test_an_id_may_hold_any_character(empty, store):
    def held(user_id):
        rows = store.fetch(queries.USER, key=store.user_key(user_id), since=0)
        return sorted((row[0], row[queries.RESTAURANT_ID]) for row in rows)

    @settings(max_examples=30)
    @given(st.text("\0\1\2a'%\\\U0001f35c", min_size=1))
    def check(middle):
        text = f"<{middle}>"  # at an end, a NUL is padding
        store_feedback(empty, store, [Event(user_id=text, restaurant_id=text, event_id=text, text=text)])
        assert held(text) == [(queries.COUNTED, text), (queries.COUNTING_REVIEW, text)]
        assert text in store.user_ids()
        apply_tombstone(empty, store, Tombstone(store.user_key(text), text))
        assert held(text) == [(queries.DELETION, text)]

    check()


def test_migrations_build_the_schema(store, database):
    with store.reading() as connection:
        if database:
            connection.exec_driver_sql("SET LOCAL search_path = megusta")
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_store_from_a_newer_release_is_refused(empty, store):
    versions = Table("alembic_version", MetaData(), Column("version_num", Text))
    with store.writing() as writer:
        writer.connection.execute(versions.update().values(version_num="999"))
    with pytest.raises(Conflict, match="newer"):
        empty.stores.open()
