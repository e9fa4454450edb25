from contextlib import closing

import pytest

import megusta
from megusta_embeddings.cache import digest
from megusta_recommender.errors import Conflict, NotFound
from megusta_recommender.home import Home
from megusta_recommender.recommender import Recommender
from tests.recommender.conftest import on_both_stores


def files_with(home, text):
    return [file for file in home.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


@on_both_stores
def test_erasure_is_at_once_and_outlasts_a_rollback(
    worker, other_worker, home, database, republish, dataset, regular, places, picture
):
    republish()
    events = [
        {"user_id": user, "restaurant_id": places[0], "photo": picture(1)} for user in (regular, "passer-by")
    ]
    worker.feedback(events=events)
    photos = other_worker.user(regular).photos
    trained = digest(
        dataset.photos[dataset.photos.user == dataset.user_ids.index(regular)].paths[0].read_bytes()
    )
    assert len(photos) > 1 and len(list(home.rglob(f"{trained}*"))) == 2
    assert database or files_with(home, "passer-by")

    worker.erase_user(regular)
    worker.erase_user("passer-by")
    assert not list(home.rglob(f"{trained}*")) and not list(home.glob("uploads/*/*"))
    assert not files_with(home, "passer-by")
    Home(home).rollback()
    for version in None, "v2":
        assert other_worker.recommend(user_id=regular, version=version) == worker.recommend(version=version)
        with pytest.raises(NotFound):
            other_worker.user(regular, version)
        for photo in photos:
            assert photo not in other_worker.photos(photo.restaurant_id, version=version).items
    assert regular not in dict(worker.recommend_all(1, among=places[:1]))


@on_both_stores
def test_a_deleted_review_takes_its_photo_and_frees_its_place(worker, other_worker, regular, ids):
    before = worker.user(regular)
    place = before.photos[0].restaurant_id
    worker.delete_review(regular, place)
    after = other_worker.user(regular)
    assert after.reviews == [review for review in before.reviews if review.restaurant_id != place]
    assert after.photos == [photo for photo in before.photos if photo.restaurant_id != place]
    assert place in ids(other_worker.recommend(user_id=regular, limit=1000))
    with pytest.raises(NotFound):
        worker.delete_review(regular, place)


def test_the_next_training_learns_the_live_changes_and_forgets_the_erased(
    worker, home, city, republish, regular, places, picture, ids
):
    worker.put_restaurant("nova", name="Nova")
    worker.feedback(
        events=[{"user_id": "newcomer", "restaurant_id": "nova", "rating": 5, "photo": picture(1)}]
    )
    worker.delete_restaurant(places[0])
    worker.erase_user(regular)
    held = worker.user("newcomer")

    brief = {"epochs": 1, "id_dropout": [0.5], "photo_dropout": [1.0]}
    Home(home).promote(megusta.train(city, home, promote=False, folds=2, network=brief).version)
    assert worker.version_name == "v2"
    assert (worker.user("newcomer").reviews, worker.user("newcomer").photos) == (held.reviews, held.photos)
    assert len(worker.photos("nova").items) == 1
    without_store = Recommender.of(Home(home).current())
    assert without_store.recommend(user_id="newcomer").personalized
    assert not without_store.recommend(user_id=regular).personalized
    assert ids(without_store.search(picture(1)))[0] == "nova"
    assert places[0] not in ids(without_store.recommend(limit=1000))

    republish()
    assert files_with(home, regular)
    assert Home(home).prune(keep=2) == ["v1"]
    assert not files_with(home, regular)

    # A store that is younger than the version numbers its changes after the version's.
    worker.close()
    for file in home.glob("live.db*"):
        file.unlink()
    with pytest.raises(Conflict, match=r"live\.db is missing"):
        Recommender.open(home)
    (home / "store.json").unlink()
    with closing(Recommender.open(home)) as fresh:
        fresh.delete_restaurant("nova")
        assert fresh.recommend(among=["nova"]).items == []
