"""Versions in a bucket, among machines that share no folder."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import megusta
from megusta_common.errors import Conflict, DamagedVersion, NotFound, StoreUnavailable
from megusta_recommender.registry.locations import open_home
from tests.bucket.conftest import key_of, republish
from tests.bucket.minio import KEY_ID, SECRET_KEY
from tests.conftest import LIGHT, LINEAR
from tests.recommender.conftest import files_with
from tests.recommender.postgresql import PASSWORD
from tests.recommender.test_versions import damage


def test_the_first_machine_binds_an_empty_bucket_for_all(machine, postgresql):
    with (first := machine().home()).training_lock(), closing(first.open_store()) as store:
        key = store.user_key("ana")
    with closing(machine().home().open_store()) as store:
        assert store.user_key("ana") == key
    with pytest.raises(Conflict, match="holds none"):
        machine(database=postgresql.emptied("second")).home().open_store()


def test_a_training_may_start_from_an_empty_disk(
    trainer, machine, prefix, database, town, picture, eventually
):
    serving = trainer.load()
    uploaded = serving.add_photo("r1", picture(1)).photo_id
    serving.feedback(events=[{"user_id": "ana", "restaurant_id": "r2", "rating": 5}])

    assert (
        machine().run(megusta.train, town, prefix.url, database=database, **LIGHT, **LINEAR).version == "v2"
    )
    (home := trainer.home()).promote("v2")
    assert uploaded in list(home.current().photo_table.ids) and "ana" in list(home.current().user_ids)
    eventually(lambda: serving.recommend().version == "v2")
    assert all(serving.thumbnail("r1", photo.photo_id) for photo in serving.photos("r1").items)
    assert b"<html" in serving.report("v2")
    assert not any(files_with(trainer.cache, secret) for secret in (KEY_ID, SECRET_KEY, PASSWORD))
    assert trainer.cache.stat().st_mode & 0o077 == 0


def test_replicas_follow_promotion_and_rollback_and_pruning_harms_none(trainer, machine, prefix, eventually):
    serving, home = (replica := machine()).load(), trainer.home()
    before = prefix.keys("files/")
    for _ in range(4):
        republish(home, promote=False)
    assert len(prefix.keys("files/") - before) == 4 * 2  # a report and a list of checksums each
    eventually(lambda: len(serving.versions().items) == 5)
    assert serving.report("v4") == b"The report on v4"
    assert serving.recommend(version="v2").items
    serving.put_ab_test("trial", version="v3", share=0.5)

    pruned = key_of(home, "v2", "report.html")
    assert home.prune(keep=1) == ["v2", "v4"] and not prefix.keys(pruned)
    with pytest.raises(NotFound):
        serving.put_ab_test("trial", version="v2", share=0.5)
    eventually(lambda: serving.recommend().items and len(list(replica.cache.glob("versions/*"))) == 3)

    operator = machine().run(open_home, prefix.url)  # it needs no database
    operator.promote("v5")
    eventually(lambda: serving.recommend().version == "v5")
    assert home.rollback() == "v1"
    eventually(lambda: serving.recommend().version == "v1")


def test_no_promotion_is_lost_to_another_at_the_same_time(trainer, machine):
    names = [republish(trainer.home(), promote=False) for _ in range(3)]
    homes = [machine().home() for _ in names]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda home, name: [home.promote(name) for _ in range(3)], homes, names))
    assert sorted(trainer.home().promoted()) == ["v1", *names]


def test_one_machine_trains_at_a_time_even_across_a_restart_of_the_database(trainer, machine, postgresql):
    first, second = trainer.home(), machine().home()
    with first.training_lock():
        with pytest.raises(Conflict, match="Another training is running in s3://"):
            second.prune()
        with postgresql.stopped():
            pass
        assert republish(first) == "v2"
        with pytest.raises(Conflict, match="Another training"):
            second.prune()

        with postgresql.stopped():
            pass
        assert republish(second) == "v3"
        with pytest.raises(Conflict, match="has published v3"), first.new_version() as folder:
            (folder / "report.html").write_text("Another")


def test_publishing_waits_out_an_outage(trainer, postgresql, monkeypatch, caplog, eventually):
    monkeypatch.setattr("megusta_recommender.registry.s3.home.RETRY_SECONDS", 0.1)
    home = trainer.home()

    def come_back():
        eventually(lambda: "Trying again to publish v2" in caplog.text)
        outage.close()

    with ThreadPoolExecutor() as pool, ExitStack() as outage, home.new_version() as folder:
        (folder / "report.html").write_text("Hours of work")
        outage.enter_context(postgresql.stopped())
        pool.submit(come_back)
    assert (trainer.home().folder("v2") / "report.html").read_text() == "Hours of work"


def test_other_objects_in_the_bucket_are_never_deleted(trainer, machine, prefix, postgresql):
    for key in (foreign := ["files/letter.pdf", "uploads/cat.jpg", f"shop/uploads/{'a' * 64}.jpg"]):
        prefix.write(key)
    trainer.home().prune()
    assert prefix.keys() > set(foreign)
    with pytest.raises(Conflict, match="Name an empty prefix"):
        machine(f"{prefix.url}/shop", postgresql.emptied("second")).home().prune()


KILLED_WHILE_PUBLISHING = """
import os, signal, sys
from megusta_recommender.registry.locations import open_home
from megusta_recommender.registry.s3.bucket import Bucket
Bucket.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
with open_home(sys.argv[1], os.environ["MEGUSTA_DATABASE"]).new_version() as folder:
    (folder / "half").write_text("of a version")
"""


def test_a_kill_while_publishing_leaves_no_version_and_no_lock(trainer, machine, prefix):
    before, command = prefix.keys(), [sys.executable, "-c", KILLED_WHILE_PUBLISHING, prefix.url]
    assert subprocess.run(command, env=os.environ | trainer.environment).returncode == -signal.SIGKILL
    home = machine().home()
    assert prefix.keys() > before and home.names() == ["v1"]
    home.prune()
    assert prefix.keys() == before


def test_a_download_that_fails_its_checksum_is_never_served(trainer, machine, prefix, caplog):
    republish(home := trainer.home())
    prefix.damage(key_of(home, "v2", "report.html"))
    serving = (replica := machine()).load()
    assert serving.recommend().version == "v1" and "report.html does not match its checksum" in caplog.text
    assert [version.state for version in serving.versions().items] == ["damaged", "rollback target"]
    with pytest.raises(DamagedVersion):
        replica.home().promote("v2")

    for key in prefix.keys("thumbnails/"):
        prefix.damage(key)
    with pytest.raises(StoreUnavailable, match="does not match its checksum"):
        for item in serving.recommend(limit=30).items:
            if item.photo_id:
                serving.thumbnail(item.restaurant_id, item.photo_id)


def test_a_damaged_cache_is_fetched_again(trainer):
    damage(trainer.cache, "v1")
    assert trainer.load().recommend().version == "v1"


def test_a_replica_stops_answering_when_its_bucket_is_emptied(trainer, prefix, eventually):
    serving = trainer.load()
    prefix.delete(prefix.keys())
    eventually(serving.is_store_replaced)
    with pytest.raises(StoreUnavailable):
        serving.recommend()
    assert not list(trainer.cache.glob("versions/*"))
