"""Uploads, thumbnails and erasure, in the bucket and in each machine's cache."""

import shutil
import threading

import pytest
from botocore.client import BaseClient

from megusta_common.errors import NotFound
from megusta_embeddings.cache import digest
from megusta_embeddings.encoder import Encoder
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.data.reader import read_data
from megusta_recommender.live.model_cache import ModelCache
from megusta_recommender.registry.s3 import photos
from tests.bucket.conftest import key_of, republish
from tests.recommender.conftest import files_with


@pytest.fixture
def calls(monkeypatch):
    """The calls to the bucket that are not the follower's."""
    made, call = [], BaseClient._make_api_call

    def recorded(client, operation, arguments):
        if threading.current_thread().name != "bucket follower":
            made.append((operation, arguments.get("Key", "///").split("/")[2]))
        return call(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", recorded)
    return made


@pytest.fixture(scope="module")
def photographer(town):
    """A user of DATA, and the digest of a photo of theirs."""
    dataset = read_data(town)[0]
    row = (dataset.photos.user >= 0).argmax()
    return dataset.user_ids[dataset.photos.user[row]], digest(dataset.photos.paths[row].read_bytes())


def test_only_pictures_make_a_request_call_the_bucket(trainer, machine, prefix, picture, calls, monkeypatch):
    republish(trainer.home(), promote=False)
    first, second = trainer.load(), (replica := machine()).load()
    calls.clear()
    first.feedback(events=[{"user_id": "ana", "restaurant_id": "r1", "rating": 5}])
    assert second.recommend(user_id="ana", version="v2").personalized and second.report("v2")
    second.put_ab_test("trial", version="v2", share=0.5)
    second.erase_user("ana")
    assert not calls

    photo_id = first.add_photo("r1", picture(1)).photo_id
    assert sorted(calls) == [("PutObject", kind) for kind in ("thumbnails", "uploads", "vectors")]
    calls.clear()
    with monkeypatch.context() as patch:
        patch.delattr(Encoder, "embed")
        patch.setattr("megusta_recommender.live.uploads.embed_photos", None)
        assert second.thumbnail("r1", photo_id) == second.thumbnail("r1", photo_id)
    assert second.search(picture(1)).items[0].photo_id == photo_id
    first.delete_photo("r1", photo_id)
    assert calls == [("GetObject", "vectors"), ("GetObject", "thumbnails")]

    photo_id = first.add_photo("r1", picture(2)).photo_id
    prefix.delete(prefix.keys("vectors/"))  # as for a version with another encoder
    assert second.search(picture(2)).items[0].photo_id == photo_id
    assert not list(replica.cache.glob("uploads/*/*"))


def test_erasure_reaches_the_bucket_and_every_cache_even_one_that_was_down(
    trainer, machine, prefix, picture, photographer, eventually
):
    def traces(replica):
        held = files_with(replica.cache, trained) + files_with(replica.cache, bytes.fromhex(trained))
        return held + [file for ending in endings for file in files_with(replica.cache, ending)]

    (user_id, trained), up, down = photographer, machine(), machine()
    first, second, third = trainer.load(), up.load(), down.load()
    first.feedback(events=[{"user_id": user_id, "restaurant_id": "r1", "photo": picture(1)}])
    for serving in second, third:
        own = serving.user(user_id).photos
        endings = [serving.thumbnail(photo.restaurant_id, photo.photo_id)[-200:] for photo in own]
    third.close()
    old_table = key_of(trainer.home(), "v1", "photos/columns/digest.npy")
    assert trained.encode() in prefix.read(old_table) and len(traces(up)) > 2

    first.erase_user(user_id)
    with pytest.raises(NotFound):
        second.thumbnail(own[0].restaurant_id, own[0].photo_id)
    eventually(
        lambda: not prefix.keys("uploads/") | prefix.keys("vectors/") | prefix.keys(f"thumbnails/{trained}")
    )
    (home := trainer.home()).remove_erased()
    assert not prefix.keys(old_table)
    assert user_id not in list(home.current().user_ids)

    assert traces(down)
    down.load()
    for replica in up, down:
        eventually(lambda replica=replica: not _quietly(traces, replica))
    assert second.recommend(user_id="u2").personalized


def _quietly(traces, replica):
    try:
        return traces(replica)
    except FileNotFoundError:  # it is being cleared just now
        return True


def test_the_sweep_finishes_the_deletions_of_a_replica_that_was_lost(trainer, prefix, picture, photographer):
    (user_id, trained), lost = photographer, Recommender(ModelCache(trainer.home()))  # it has no follower
    lost.feedback(events=[{"user_id": user_id, "restaurant_id": "r1", "photo": picture(1)}])
    lost.erase_user(user_id)
    lost.close()
    shutil.rmtree(trainer.cache)
    assert prefix.keys("uploads/") and not prefix.read("deletions.jsonl")
    trainer.home().remove_erased()
    assert not prefix.keys("uploads/") | prefix.keys(f"thumbnails/{trained}")
    assert prefix.read("deletions.jsonl")


def test_the_cache_of_thumbnails_is_bounded(trainer, monkeypatch):
    def size():
        return sum(file.stat().st_size for file in trainer.cache.glob("thumbnails/*"))

    files = trainer.home().photos
    thumbnails = {each: files.thumbnail(each) for each in files.digests()}
    monkeypatch.setattr(photos, "CACHED_THUMBNAIL_BYTES", limit := size() * 3 // 4)
    files.trim()
    assert size() <= limit and files.cached()
    assert all(files.thumbnail(each) == thumbnail for each, thumbnail in thumbnails.items())
