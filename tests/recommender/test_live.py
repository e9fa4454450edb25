import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from megusta_common.errors import InvalidRequest, NotFound
from megusta_embeddings.cache import vector_packs
from megusta_embeddings.decoding import PhotoError
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.live import uploads
from megusta_recommender.live.overlay import with_live_changes
from megusta_recommender.registry.home import Home
from tests.recommender.conftest import on_both_stores


def ratings(recommender, user_id):
    return {review.restaurant_id: review.rating for review in recommender.user(user_id).reviews}


@on_both_stores
def test_feedback_is_in_the_next_answer_of_every_worker(worker, other_worker, ids):
    top = ids(other_worker.recommend(user_id="newcomer"))[0]
    events = [{"user_id": "newcomer", "restaurant_id": top, "rating": 5}]
    worker.feedback(events=events)
    liking = other_worker.recommend(user_id="newcomer")
    assert liking.personalized and top not in ids(liking)
    worker.feedback(events=events * 2)
    assert other_worker.recommend(user_id="newcomer") == liking
    worker.feedback(events=[events[0] | {"rating": 1}])
    assert ratings(other_worker, "newcomer") == {top: 1}
    assert other_worker.recommend(user_id="newcomer") != liking
    assert "newcomer" in dict(other_worker.recommend_all(1, among=[top]))


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ({"rating": 9}, InvalidRequest),
        ({"photo": b"text"}, PhotoError),
    ],
)
def test_a_batch_with_a_bad_event_is_refused_whole(worker, places, fault, error):
    good = {"user_id": "newcomer", "restaurant_id": places[0], "rating": 5}
    with pytest.raises(error, match=r"events\[1\]"):
        worker.feedback(events=[good, good | fault])
    assert not worker.recommend(user_id="newcomer").personalized


@on_both_stores
def test_a_review_of_an_unknown_restaurant_waits_for_it(worker, home, republish, places, picture):
    good = {"user_id": "newcomer", "restaurant_id": places[0], "rating": 5}
    reply = worker.feedback(events=[good, good | {"restaurant_id": "nova", "photo": picture(1)}])
    assert (reply.accepted, reply.unknown_restaurants) == (2, ["nova"])
    assert ratings(worker, "newcomer") == {places[0]: 5, "nova": 5}
    assert worker.recommend(among=["nova"]).items == []

    republish(change=1)  # trained after the review, and so without it
    assert len(worker.user("newcomer").photos) == 1
    worker.put_restaurant("nova")
    (item,) = worker.recommend(among=["nova"]).items
    assert worker.catch_up()["version"] == "v2" and worker.thumbnail("nova", item.photo_id)
    assert worker.recommend(user_id="newcomer", among=["nova"]).items == []


def test_an_accent_names_one_id_however_it_is_encoded(worker, opened, dataset):
    worker.put_restaurant("cafe\u0301")
    worker.feedback(events=[{"user_id": "jose\u0301", "restaurant_id": "cafe\u0301", "rating": 5}])
    assert ratings(worker, "jos\u00e9") == {"caf\u00e9": 5}
    assert worker.scores(restaurant_ids=["cafe\u0301"]).items[0].score is not None
    assert with_live_changes(dataset, opened)[0].user_ids[-1] == "jos\u00e9"

    worker.erase_user("jose\u0301")
    worker.delete_restaurant("cafe\u0301")
    merged, _ = with_live_changes(replace(dataset, user_ids=["jos\u00e9", *dataset.user_ids[1:]]), opened)
    assert (merged.user_ids, merged.restaurants) == (dataset.user_ids[1:], dataset.restaurants)


@on_both_stores
def test_padding_never_makes_another_id(worker, regular, places, picture):
    user, place = f" {regular}\t", f"{places[0]}\xa0"
    assert worker.put_restaurant("nova ", name="Nova").restaurant_id == "nova"
    assert worker.patch_restaurant(" nova", price=2) == worker.restaurant("nova")
    added = worker.add_photo(place, picture(1))
    events = [{"user_id": user, "restaurant_id": id_, "rating": 1} for id_ in ("nova\n", "gone ", " gone")]
    assert worker.feedback(events=events).unknown_restaurants == ["gone"]
    assert added.restaurant_id == places[0] and ratings(worker, regular)["nova"] == 1

    assert worker.user(user) == worker.user(regular)
    assert worker.photos(place, user) == worker.photos(places[0], regular)
    assert worker.thumbnail(place, f"{added.photo_id} ")
    assert worker.scores(user_id=user, restaurant_ids=[place]) == worker.scores(
        user_id=regular, restaurant_ids=places[:1]
    )
    assert worker.recommend(user_ids=[user, regular]) == worker.recommend(user_ids=[regular])
    assert dict(worker.recommend_all(3, [user])) == dict(worker.recommend_all(3, [regular]))

    worker.delete_photo(place, f" {added.photo_id}")
    assert added.photo_id not in [photo.photo_id for photo in worker.photos(place).items]
    worker.delete_review(user, " nova")
    assert "nova" not in ratings(worker, regular)
    worker.erase_user(user)
    assert not worker.recommend(user_id=regular).personalized


@on_both_stores
def test_a_rating_with_only_a_date_counts_after_one_at_noon_that_day(worker, places):
    for rating, date in (5, "2026-06-01T12:00"), (1, "2026-06-01"), (3, "2026-05-31"):
        worker.feedback(
            events=[{"user_id": "ana", "restaurant_id": places[0], "rating": rating, "date": date}]
        )
    assert ratings(worker, "ana") == {places[0]: 1}


@on_both_stores
def test_threads_of_two_workers_lose_no_write(worker, other_worker, places):
    def review(number):
        writer, reader = (worker, other_worker) if number % 2 else (other_worker, worker)
        writer.put_restaurant(f"new-{number}", name=f"Number {number}")
        writer.feedback(events=[{"user_id": "busy", "restaurant_id": f"new-{number}", "rating": 4}])
        return len(reader.recommend(among=[f"new-{number}"]).items), f"new-{number}" in ratings(
            reader, "busy"
        )

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(review, range(30))) == {(1, True)}
    assert len(ratings(worker, "busy")) == 30


@on_both_stores
def test_serving_and_training_agree_on_every_history(worker, opened, dataset):
    users = iter(np.flatnonzero(np.bincount(dataset.reviews.user) >= 3))
    dates = st.sampled_from([None, "1999-01-01", "2000-01-01", "2026-01-01"])
    step = st.tuples(st.integers(0, 1), st.sampled_from([1, 5, None, "delete", "erase"]), dates)

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(st.lists(step, max_size=6))
    def check(steps):
        user_id = dataset.user_ids[next(users)]
        kept, *reviewed = ratings(worker, user_id)
        for number, what, date in steps:
            event = {"user_id": user_id, "restaurant_id": reviewed[number]}
            if what == "erase":
                worker.erase_user(user_id)
                worker.feedback(events=[event | {"restaurant_id": kept}])
            elif what != "delete":
                worker.feedback(events=[event | {"rating": what, "date": date}])
            elif reviewed[number] in ratings(worker, user_id):
                worker.delete_review(**event)
        merged, _ = with_live_changes(dataset, opened)
        own = merged.reviews[merged.reviews.user == merged.user_ids.index(user_id)]
        assert ratings(worker, user_id) == {
            merged.restaurants[place].restaurant_id: None if np.isnan(rating) else rating
            for place, rating in zip(own.restaurant, own.rating, strict=True)
        }

    check()


def test_a_new_restaurant_is_recommended_and_found_at_once(worker, other_worker, regular, picture, ids):
    other_worker.recommend()
    worker.put_restaurant("../nova", name="Nova", categories="Galician, Tapas", city="Lugo", hours="24/7")
    photo_id = worker.add_photo("../nova", picture(1)).photo_id
    assert worker.add_photo("../nova", picture(1)).photo_id == photo_id

    (item,) = other_worker.recommend(user_id=regular, city="lugo", open_at="2026-05-01T04:00").items
    assert (item.restaurant_id, item.categories, item.photo_id) == (
        "../nova",
        ("Galician", "Tapas"),
        photo_id,
    )
    assert "../nova" in ids(other_worker.recommend(user_id=regular, limit=1000))
    assert ids(other_worker.search(picture(1)))[0] == "../nova"
    assert len(other_worker.photos("../nova").items) == 1
    assert len(other_worker.similar("../nova").items) == 10

    worker.put_restaurant("../nova", city="Vigo")
    assert other_worker.recommend(city="Lugo").items == []
    assert other_worker.restaurant("../nova").photo_id == photo_id


@on_both_stores
def test_a_worker_that_starts_late_answers_alike(worker, home, database, regular, places, picture):
    for number, place in enumerate([places[0], "nova", places[1]]):
        worker.put_restaurant(place, name=f"Renamed {number}", categories=["Tapas"])
        worker.add_photo(place, picture(number))
        worker.delete_photo(place, worker.photos(place).items[-1].photo_id)
        worker.recommend()
    worker.delete_restaurant(places[2])
    with closing(Recommender.open(home, database)) as late:
        assert late.recommend(user_id=regular, limit=1000) == worker.recommend(user_id=regular, limit=1000)


def test_a_deleted_restaurant_is_gone_at_once(worker, other_worker, dataset, places, ids):
    place, photo = places[dataset.photos.restaurant[0]], dataset.photos.paths[0].read_bytes()
    assert ids(other_worker.search(photo))[0] == place
    worker.delete_restaurant(place)
    assert place not in ids(other_worker.recommend(limit=1000)) + ids(other_worker.search(photo, limit=1000))
    assert other_worker.recommend(among=[place]).items == []
    assert other_worker.scores(restaurant_ids=[place]).items[0].relevance is None
    for call in other_worker.restaurant, other_worker.similar, other_worker.photos, worker.delete_restaurant:
        with pytest.raises(NotFound):
            call(place)

    worker.put_restaurant(place, name="Reopened")
    assert [(item.name, item.photo_id) for item in other_worker.recommend(among=[place]).items] == [
        ("Reopened", None)
    ]


def test_a_picture_leaves_the_disk_with_the_last_photo_that_shows_it(worker, home, places, picture):
    def files():
        packs = Home(home).photos.thumbnails, *vector_packs(home / "vectors")
        packed = {(pack.folder, digest) for pack in packs for digest in pack.digests()}
        return packed | set(home.glob("uploads/*/*"))

    before = files()
    (photo_id,) = {worker.add_photo(place, picture(1)).photo_id for place in places[:2]}
    assert len(files() - before) == 3
    worker.delete_photo(places[0], photo_id)
    assert worker.thumbnail(places[1], photo_id)
    with pytest.raises(NotFound):
        worker.thumbnail(places[0], photo_id)
    worker.delete_photo(places[1], photo_id)
    assert files() == before


def test_an_upload_is_kept_without_its_metadata(worker, home, places, picture):
    exif = Image.Exif()
    exif[0x010E] = "taken at home"
    photo_id = worker.add_photo(places[0], picture(1, exif=exif)).photo_id
    (kept,) = home.glob("uploads/*/*")
    for jpeg in kept.read_bytes(), worker.thumbnail(places[0], photo_id):
        assert b"taken at home" not in jpeg and not Image.open(io.BytesIO(jpeg)).getexif()


def test_uploads_are_found_however_their_indexes_are_cut(worker, places, picture, monkeypatch):
    monkeypatch.setattr(uploads, "SEGMENT", 2)
    photo_ids = [worker.add_photo(places[number], picture(number)).photo_id for number in range(4)]
    worker.feedback(events=[{"user_id": "newcomer", "restaurant_id": "nova", "photo": picture(4)}])
    worker.delete_photo(places[1], photo_ids[1])
    worker.put_restaurant("nova")
    found = [worker.search(picture(number), limit=1).items[0].photo_id for number in range(5)]
    assert found.pop(1) != photo_ids.pop(1)
    assert found == [*photo_ids, worker.restaurant("nova").photo_id]
