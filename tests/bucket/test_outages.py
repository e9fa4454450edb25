"""A bucket that is down, frozen, missing or closed to us, and a database that is down."""

import subprocess
import sys
from contextlib import ExitStack

import pytest
from botocore.client import BaseClient

import megusta
from benchmarks.server import serving
from megusta_common.errors import MegustaError, StoreUnavailable
from megusta_recommender.registry.locations import open_home
from megusta_recommender.store.deletions import Deletion
from megusta_recommender.store.records import Tombstone
from tests.bucket.conftest import republish
from tests.bucket.minio import KEY_ID, SECRET_KEY


@pytest.mark.parametrize("outage", ["frozen", "stopped"])
def test_only_pictures_fail_in_an_outage_and_all_is_made_good(
    trainer, machine, minio, prefix, picture, outage, eventually
):
    first, second = trainer.load(), machine().load()
    kept, deleted = (first.add_photo("r1", picture(seed)).photo_id for seed in (1, 2))
    with getattr(minio, outage)():
        with pytest.raises(StoreUnavailable, match="out of reach"):
            first.add_photo("r2", picture(3))
        first.feedback(events=[{"user_id": "ana", "restaurant_id": "r1", "rating": 5}])
        first.delete_photo("r1", deleted)
        assert second.recommend(user_id="ana").personalized
        assert second.search(picture(1)).items[0].photo_id != kept
        with pytest.raises(StoreUnavailable, match="out of reach"):
            second.thumbnail("r1", kept)
        if outage == "stopped":
            assert trainer.load().recommend(user_id="ana").personalized  # it starts from its cache
            with pytest.raises(StoreUnavailable, match="out of reach"):
                trainer.home()
    eventually(lambda: second.search(picture(1)).items[0].photo_id == kept)
    assert second.thumbnail("r1", kept)
    trainer.home().prune()  # a frozen server stores the refused upload when it thaws
    assert len(prefix.keys("uploads/")) == 1


def test_deletions_and_promotions_arrive_while_the_database_is_down(trainer, machine, postgresql, eventually):
    home, cut_off = trainer.home(), machine().load()
    republish(home, promote=False)
    assert cut_off.recommend(user_id="u1").personalized
    # As a replica does that still reaches the database.
    erasure = Deletion(10**6, Tombstone(home.stores.user_keys()("u1")))
    with postgresql.stopped():
        home.stores.deletions.add([erasure])
        home.refresh()
        home.promote("v2")
        eventually(lambda: cut_off.recommend().version == "v2")
        eventually(lambda: not cut_off.recommend(user_id="u1").personalized)
        assert cut_off.recommend(user_id="u2").personalized and cut_off.recommend().stale


def test_a_server_starts_from_an_empty_disk_and_waits_for_its_bucket(
    trainer, machine, minio, prefix, connect, picture, eventually
):
    with ExitStack() as stack:
        with minio.stopped():
            server = stack.enter_context(serving(prefix.url, workers=1, environment=machine().environment))
            assert connect(server).refused(503, "GET", "/readyz")
        eventually(lambda: connect(server).get("/readyz").ok)
        client, photo_id = connect(server), trainer.load().add_photo("r1", picture(1)).photo_id
        assert (
            client.get(f"/v1/restaurants/r1/photos/{photo_id}").ok and client.get("/v1/versions/v1/report").ok
        )
        assert client.delete(f"/v1/restaurants/r1/photos/{photo_id}").ok
    assert not prefix.keys("uploads/")
    assert "out of reach" in (log := "".join(server.log)) and SECRET_KEY not in log and KEY_ID not in log


@pytest.mark.parametrize(
    ("url", "variables", "cause"),
    [
        ("s3://models/a", {"AWS_SECRET_ACCESS_KEY": "wrong-s3cret"}, "SignatureDoesNotMatch"),
        ("s3://models/a", {"AWS_ACCESS_KEY_ID": "wrong-s3cret"}, "InvalidAccessKeyId"),
        ("s3://models/a", {"AWS_ACCESS_KEY_ID": "s3cret\nkey"}, "cannot be used|out of reach"),
        ("s3://models/a", {"AWS_ENDPOINT_URL": "s3cret"}, "AWS_ variables"),
        ("s3://missing/a", {}, "NoSuchBucket. Create the bucket"),
        ("s3://models/a", {}, "no model in s3://models/a"),
        ("s3://key:s3cret@models/a", {}, "s3://BUCKET/PREFIX"),
        ("s3://key/s3cret@models/a", {}, "s3://BUCKET/PREFIX"),
        ("s3://", {}, "s3://BUCKET/PREFIX"),
        ("gs://models/a", {}, "cannot be a gs:// URL"),
    ],
)
def test_errors_name_the_cause_and_no_credential(machine, monkeypatch, url, variables, cause):
    replica = machine()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(MegustaError, match=cause) as raised:
        replica.run(megusta.load, url, database=replica.database)
    assert "s3cret" not in str(raised.value) and not raised.value.__cause__


def test_a_server_that_ignores_conditions_is_refused(machine, prefix, monkeypatch):
    def unconditional(client, operation, arguments):
        return call(client, operation, {name: each for name, each in arguments.items() if name != "IfMatch"})

    call = BaseClient._make_api_call
    monkeypatch.setattr(BaseClient, "_make_api_call", unconditional)
    with pytest.raises(StoreUnavailable, match="ignores If-Match"):
        machine().home().prune()
    assert not prefix.keys()


@pytest.mark.parametrize("status", [None, "Enabled", "Suspended"])
def test_a_bucket_that_would_keep_erased_data_is_warned_of(minio, machine, caplog, status):
    minio.client.create_bucket(Bucket=(name := f"versioning-{status}".lower()))
    if status:
        minio.client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": status})
    machine(f"s3://{name}/home").home().prune()
    assert ("no erasure reaches" in caplog.text) == (status == "Enabled")


def test_a_bucket_needs_postgresql(machine, prefix):
    with pytest.raises(MegustaError, match="MEGUSTA_DATABASE"):
        machine().run(open_home, prefix.url).prune()
    assert not prefix.keys()


def test_a_folder_imports_no_s3_library(home):
    script = "import megusta, sys; megusta.load(sys.argv[1]).recommend(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, home], text=True)
    assert "megusta_recommender.registry.locations" in modules and "boto" not in modules
