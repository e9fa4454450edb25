"""Moving a HOME into a bucket, and its backups."""

from contextlib import closing

import pytest

import megusta
from megusta_common.errors import Conflict, StoreUnavailable
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.moving import move_home, move_store
from megusta_recommender.registry.restore import restore
from megusta_recommender.registry.s3.home import BucketHome
from tests.bucket.conftest import key_of, republish
from tests.conftest import copy_home
from tests.service.test_replicas import command


def test_a_move_keeps_everything_and_closes_the_folder(
    machine, home, trained_home, database, prefix, picture, monkeypatch, tmp_path
):
    republish(old := Home(home, database), promote=False)
    move_store(old)
    with closing(megusta.load(home, database=database)) as before:
        photo_id = before.add_photo("r1", picture(1)).photo_id
        before.erase_user("u1")
        expected = before.recommend(user_id="u2", preview=True).items, before.thumbnail("r1", photo_id)
        with monkeypatch.context() as patch, pytest.raises(TypeError):  # cut short at its last step
            patch.setattr(BucketHome, "start_at", None)
            move_home(old, machine().home())
        with pytest.raises(StoreUnavailable):
            before.add_photo("r1", picture(2))

    mover = machine()
    assert (
        "HOME is now s3://" in command("move", "--home", home, "--to", prefix.url, **mover.environment).stdout
    )
    after = machine().load()
    assert (after.recommend(user_id="u2", preview=True).items, after.thumbnail("r1", photo_id)) == expected
    assert not after.recommend(user_id="u1").personalized
    assert [version.state for version in after.versions().items] == ["staged", "current"]
    assert f"Use --home {prefix.url}" in command("promote", "v2", "--home", home).stderr

    other = copy_home(trained_home, tmp_path / "other")
    with pytest.raises(Conflict, match="holds another HOME"):
        move_home(Home(other, database), mover.home())


def test_a_backup_restores_into_a_folder_or_a_bucket_without_later_erasures(
    trainer, machine, postgresql, prefix, picture, tmp_path
):
    serving = trainer.load()
    photo_id = serving.add_photo("r1", picture(1)).photo_id
    thumbnail = serving.thumbnail("r1", photo_id)
    back_up(machine().home(), file := tmp_path / "backup.tar")
    serving.erase_user("u1")
    serving.close()

    elsewhere = machine(f"{prefix.url}-restored", postgresql.emptied("second"))
    for home in Home(tmp_path / "folder"), elsewhere.home():
        elsewhere.run(restore, file, home)
    with closing(megusta.load(tmp_path / "folder")) as in_folder:
        for restored in in_folder, machine(elsewhere.url, elsewhere.database).load():
            assert restored.thumbnail("r1", photo_id) == thumbnail
            assert restored.recommend(user_id="u2").personalized
            assert not restored.recommend(user_id="u1").personalized


def test_a_restore_repairs_what_the_bucket_or_the_database_has_lost(
    trainer, machine, postgresql, prefix, tmp_path, eventually
):
    def repair():
        (repairer := machine()).run(restore, file, repairer.home())
        with closing(machine().load()) as restored:
            assert restored.recommend(user_id="u2").personalized
            assert not restored.recommend(user_id="u1").personalized

    with closing(trainer.load()) as serving:
        back_up(trainer.home(), file := tmp_path / "backup.tar")
        serving.erase_user("u1")
    thumbnails = prefix.keys("thumbnails/")

    prefix.damage(key_of(trainer.home(), "v1", "report.html"))
    prefix.delete(["secret.key", *thumbnails])
    repair()
    assert len(thumbnails) >= len(prefix.keys("thumbnails/")) > 5

    prefix.delete(prefix.keys())
    repair()

    postgresql.emptied("first")
    repair()
