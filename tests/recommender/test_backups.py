import shutil
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest

from megusta_common.errors import Conflict, InvalidRequest, NotFound
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.restore import restore
from megusta_recommender.store.records import Tombstone
from tests.recommender.conftest import files_with, on_both_stores


@pytest.fixture
def backup(opened, tmp_path):
    def backup():
        back_up(opened, tmp_path / "backup.tar")
        return tmp_path / "backup.tar"

    return backup


def review(worker, user_id, restaurant_id="r1"):
    worker.feedback(events=[{"user_id": user_id, "restaurant_id": restaurant_id, "rating": 5}])


def known(home, database, *user_ids):
    with closing(Recommender.open(home, database)) as recommender:
        return [user_id for user_id in user_ids if recommender.recommend(user_id=user_id).personalized]


@on_both_stores
def test_a_backup_of_a_running_home_answers_alike_in_the_other_store(
    worker, database, postgresql, backup, tmp_path, picture
):
    worker.put_restaurant("nova", name="Nova")
    worker.feedback(
        events=[{"user_id": "newcomer", "restaurant_id": "nova", "rating": 5, "photo": picture(1)}]
    )
    other = None if database else postgresql.emptied("second")
    restore(backup(), Home(tmp_path / "restored", other))
    with closing(Recommender.open(tmp_path / "restored", other)) as restored:
        assert restored.user("newcomer") == worker.user("newcomer")
        assert restored.search(picture(1), user_id="newcomer") == worker.search(
            picture(1), user_id="newcomer"
        )
        assert restored.thumbnail("nova", restored.restaurant("nova").photo_id)
        review(restored, "later")
    assert not worker.recommend(user_id="later").personalized


@on_both_stores
@pytest.mark.parametrize("in_place", [True, False])
def test_a_restore_brings_back_nothing_that_was_deleted_since(
    worker, home, database, backup, regular, tmp_path, request, in_place
):
    review(worker, "kept")
    review(worker, "erased")
    file, photo = backup(), worker.user(regular).photos[0]
    thumbnail = worker.thumbnail(photo.restaurant_id, photo.photo_id)
    worker.erase_user("erased")
    worker.erase_user(regular)
    worker.delete_restaurant("r2")
    worker.close()
    (home / "live.db").unlink(missing_ok=True)
    target = home if in_place else tmp_path / "restored"
    new = database and request.getfixturevalue("postgresql").emptied("second")

    restore(file, Home(target, new))
    assert known(target, new, "kept", "erased", regular) == ["kept"]
    pack = Home(target).photos.thumbnails
    assert (kept := list(map(pack.get, pack.digests()))) and thumbnail not in kept
    with closing(Recommender.open(target, new)) as restored, pytest.raises(NotFound):
        restored.restaurant("r2")


@on_both_stores
def test_a_restore_replaces_nothing_that_is_there(worker, opened, home, database, backup):
    file = backup()
    review(worker, "later")
    shutil.rmtree(home / "versions")
    restore(file, opened)
    assert known(home, database, "later") == ["later"]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_lost_home_rejoins_its_database_but_a_second_home_does_not(
    worker, home, database, backup, tmp_path
):
    file, restored = backup(), Home(tmp_path / "restored", database)
    review(worker, "later")
    with pytest.raises(Conflict, match="in use by"):
        restore(file, restored)
    worker.close()
    shutil.rmtree(home)
    restore(file, restored)
    assert known(restored.path, database, "later") == ["later"]


def test_a_restore_says_when_it_could_not_check_for_later_deletions(worker, home, backup, tmp_path, caplog):
    review(worker, "erased")
    file = backup()
    worker.erase_user("erased")
    restore(file, Home(tmp_path / "beside"))
    assert "Could not check" not in caplog.text
    lost = home.rename(tmp_path / "lost")
    restore(file, restored := Home(tmp_path / "restored"))
    assert "Could not check" in caplog.text and known(restored.path, None, "erased") == ["erased"]

    shutil.copy(lost / "deletions.jsonl", restored.path)
    restore(file, restored)
    assert known(restored.path, None, "erased") == []


def test_the_secret_is_restored_and_deletions_of_another_are_refused(worker, opened, home, backup, tmp_path):
    worker.erase_user("u1")
    file = backup()
    (home / "secret.key").unlink()
    restore(file, opened)
    assert known(home, None, "u1", "u2") == ["u2"]

    with closing(Home(tmp_path / "other").open_store()) as other, other.writing() as writer:
        writer.apply_tombstone(Tombstone(other.user_key("u2")))
    for name in "deletions.jsonl", "secret.key":
        (target := tmp_path / f"with-{name}").mkdir()
        shutil.copy(tmp_path / "other" / name, target)
        with pytest.raises(Conflict, match="cannot be matched"):
            restore(file, Home(target))
        assert Home(target).names() == [] and not (target / "live.db").exists()


@pytest.mark.parametrize(("member", "nameless"), [("live.db", True), ("origin.json", False)])
def test_erasure_reaches_what_a_killed_backup_leaves(worker, home, tmp_path, member, nameless):
    review(worker, "passer-by")
    script = (
        "import os, pathlib, sys, tarfile; from megusta_recommender.registry import backup\n"
        f"{nameless} or vars(os).pop('O_TMPFILE', None)\n"
        "add = tarfile.TarFile.add\n"
        f"tarfile.TarFile.add = lambda *a, **k: os._exit(9) if a[2] == {member!r} else add(*a, **k)\n"
        "backup.back_up(backup.Home(sys.argv[1]), pathlib.Path(sys.argv[2]))"
    )
    (folder := tmp_path / "backups").mkdir()
    assert subprocess.run([sys.executable, "-c", script, home, folder / "backup.tar"]).returncode == 9
    assert files_with(home / "backing-up" if nameless else folder, "passer-by")
    worker.erase_user("passer-by")
    assert not files_with(tmp_path, "passer-by") and not list(folder.iterdir())


def test_what_cannot_be_backed_up_or_restored_is_refused(opened, home, backup, tmp_path):
    with pytest.raises(InvalidRequest, match="inside HOME"):
        back_up(opened, home / "live.db")
    file, other = backup(), Home(tmp_path / "other")
    other.stores.open().close()
    with pytest.raises(Conflict, match="another HOME"):
        restore(file, other)
    for content in file.read_bytes()[:100_000], b"text":
        file.write_bytes(content)
        with pytest.raises(InvalidRequest, match="not a whole backup"):
            restore(file, Home(tmp_path / "restored"))
    with tarfile.open(file, "w") as archive:
        archive.addfile(tarfile.TarInfo("../../../escaped"))
    with pytest.raises(InvalidRequest, match="escaped"):
        restore(file, Home(tmp_path / "restored"))
    assert Home(tmp_path / "restored").names() == [] and not (tmp_path / "escaped").exists()
