import os
import shutil
import subprocess
import sys
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pytest

import megusta
from megusta_common.errors import Conflict, DamagedVersion, NotFound
from megusta_embeddings.cache import digest, vector_packs
from megusta_embeddings.index import PhotoIndex
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.home import Home
from megusta_training.evaluation.record import trained_on
from tests.conftest import LIGHT
from tests.recommender.conftest import files_with, on_both_stores
from tests.recommender.test_versions import damage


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
    packs = Home(home).photos.thumbnails, *vector_packs(home / "vectors")
    endings = [pack.get(trained)[-400:] for pack in packs]  # which lie within one page
    assert len(photos) > 1 and len(packs) == 2
    assert all(files_with(pack.folder, ending) for pack, ending in zip(packs, endings, strict=True))
    assert database or files_with(home, "passer-by")

    worker.erase_user(regular)
    worker.erase_user("passer-by")
    assert not any(files_with(pack.folder, ending) for pack, ending in zip(packs, endings, strict=True))
    assert trained not in Home(home).photos.digests() and not list(home.glob("uploads/*/*"))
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


@on_both_stores
def test_pruning_rewrites_every_version_without_the_erased_and_changes_no_other_answer(
    worker, other_worker, opened, home, republish, dataset, regular, picture, monkeypatch
):
    def answers(recommender):
        others = [user_id for user_id in dataset.user_ids[::25] if user_id != regular]
        lists = [recommender.recommend(user_id=user_id, limit=1000) for user_id in (None, *others)]
        return lists, recommender.search(own[0].read_bytes(), limit=50), recommender.user(others[-1])

    monkeypatch.setattr("megusta_recommender.registry.home.REPLICAS_PATIENCE", 0.1)
    republish(promote=False)
    own = dataset.photos[dataset.photos.user == dataset.user_ids.index(regular)].paths
    digests, old = [digest(path.read_bytes()) for path in own], opened.current()
    rows = np.flatnonzero(np.isin(old.photo_table.columns.digest.astype(str), digests))
    vector = old.encoder.embed(own[0].read_bytes())[None]
    worker.erase_user(regular)
    before, exported = answers(worker), trained_on(old)

    assert opened.prune() == []
    for name in "v1", "v2":
        version = opened.version(name)
        assert list(version.user_ids) == [user_id for user_id in dataset.user_ids if user_id != regular]
        others = exported.reviews[exported.reviews.user != exported.user_ids.index(regular)]
        assert np.array_equal(trained_on(version).reviews.restaurant, others.restaurant)
        assert len(version.photo_index) == len(version.photo_table) == len(old.photo_table) - len(rows)
        assert version.photo_index.search(vector, 1)[1][0] < 0.999 < old.photo_index.search(vector, 1)[1][0]
    assert not any(files_with(home, digest) or files_with(home, bytes.fromhex(digest)) for digest in digests)
    assert answers(worker) == answers(other_worker) == before

    # The workers have let go of the old files, and a second pruning has nothing to do.
    del old, version, exported
    manifest = (home / "versions" / "v1" / "version.json").stat()
    assert not [file for file in open_files() if file.startswith(str(home / "rewriting"))]
    opened.prune()
    assert os.path.samestat(manifest, (home / "versions" / "v1" / "version.json").stat())


def open_files():
    return [os.path.realpath(link) for link in Path("/dev/fd").iterdir()]


@pytest.mark.parametrize("renames", [0, 1])
def test_a_rewrite_that_is_killed_leaves_a_whole_version(worker, home, regular, renames):
    worker.erase_user(regular)
    script = (
        "import os, sys; from megusta_recommender.registry.home import Home\n"
        "rename, done = os.rename, []\n"
        f"os.rename = lambda *paths: os._exit(9) if len(done) == {renames} else done.append(rename(*paths))\n"
        "Home(sys.argv[1]).remove_erased()"
    )
    assert subprocess.run([sys.executable, "-c", script, home]).returncode == 9
    assert (regular in list(Home(home).current().user_ids)) == (renames == 0)
    assert worker.recommend().items and not worker.recommend(user_id=regular).personalized
    Home(home).remove_erased()
    assert regular not in list(Home(home).current().user_ids) and not (home / "rewriting").exists()


def test_a_damaged_version_is_not_sealed_anew(worker, home, republish, regular, caplog):
    damage(home, republish(promote=False))
    worker.erase_user(regular)
    Home(home).prune()
    assert "v2 is damaged" in caplog.text and regular not in list(Home(home).current().user_ids)
    with pytest.raises(DamagedVersion):
        Home(home).version("v2")


@pytest.mark.parametrize("width", [16, 300])
def test_a_large_index_loses_the_rows_and_finds_the_others_as_before(tmp_path, width):
    vectors = np.random.default_rng(0).normal(size=(400, width))
    PhotoIndex.build(vectors, exact_up_to=0).save(tmp_path / "index")
    kept = np.arange(400) % 7 > 0
    smaller = PhotoIndex.load(tmp_path / "index").take(kept)
    smaller.save(tmp_path / "smaller")
    rows, cosines = PhotoIndex.load(tmp_path / "smaller").search(vectors, 1)
    assert np.concatenate(rows)[kept].tolist() == list(range(kept.sum()))
    assert np.concatenate(cosines)[~kept].max() < 0.99


@on_both_stores
def test_an_erased_id_cannot_be_found_by_guessing(worker, home, database, tmp_path, picture, places):
    def erase(recommender, folder):
        recommender.feedback(events=[{"user_id": "12345", "restaurant_id": places[0], "photo": picture(1)}])
        (photo,) = recommender.user("12345").photos
        recommender.erase_user("12345")
        return {photo.photo_id, (folder / "deletions.jsonl").read_text().split('"')[1]}

    # With another secret, nothing on record is the same.
    (other := tmp_path / "other").mkdir()
    shutil.copytree(home / "versions", other / "versions")
    shutil.copy(home / "current.json", other)
    with closing(Recommender.open(other)) as elsewhere:
        assert erase(worker, home).isdisjoint(erase(elsewhere, other))
    assert not files_with(home, blake2b(b"12345", digest_size=16).hexdigest())
    secret = home / "secret.key"
    assert files_with(home, secret.read_text().strip()) == [secret] and secret.stat().st_mode & 0o077 == 0

    # Without its own, HOME would bring the user back.
    secret.unlink()
    with pytest.raises(Conflict, match=r"secret\.key is missing"):
        Recommender.open(home, database)
    shutil.copy(other / "secret.key", home)
    for holder in "deletions.jsonl", "the live store":
        with pytest.raises(Conflict, match=f"{holder} cannot be matched"):
            Recommender.open(home, database)
        (home / "deletions.jsonl").unlink(missing_ok=True)


def test_the_next_training_learns_the_live_changes_and_forgets_the_erased(
    worker, home, city, regular, places, picture, ids, monkeypatch
):
    worker.put_restaurant("nova", name="Nova")
    worker.feedback(
        events=[{"user_id": "newcomer", "restaurant_id": "nova", "rating": 5, "photo": picture(1)}]
    )
    worker.delete_restaurant(places[0])
    worker.patch_restaurant(places[1], name="Renamed")
    worker.erase_user(regular)
    held = worker.user("newcomer")

    monkeypatch.setattr("megusta_training.evaluation.validation.predict_rival", lambda *_: None)  # it is slow
    brief = {"epochs": 0, "id_dropout": [0.5], "photo_dropout": [1.0]}
    Home(home).promote(megusta.train(city, home, promote=False, folds=2, network=brief, **LIGHT).version)
    assert worker.catch_up()["version"] == "v2"
    assert (worker.user("newcomer").reviews, worker.user("newcomer").photos) == (held.reviews, held.photos)
    assert len(worker.photos("nova").items) == 1
    without_store = Recommender.of(Home(home).current())
    assert without_store.recommend(user_id="newcomer").personalized
    assert not without_store.recommend(user_id=regular).personalized
    assert ids(without_store.search(picture(1)))[0] == "nova"
    assert places[0] not in ids(without_store.recommend(limit=1000))

    assert Home(home).names() == ["v1", "v2"] and not files_with(home, regular)
    assert worker.restaurant(places[1]).name == "Renamed"
    assert Home(home).current().source(places[1]).kept == ["name"]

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
