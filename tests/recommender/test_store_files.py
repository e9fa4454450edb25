"""No acknowledged write is lost, whatever happens to HOME's files under a running process."""

import shutil
from contextlib import closing, suppress
from time import sleep

import pytest

from megusta_common.errors import StoreUnavailable
from megusta_common.files import file_lock
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.restore import restore
from megusta_recommender.store import binding, sqlite
from tests.recommender.conftest import on_both_stores
from tests.recommender.test_backups import known, review


@pytest.fixture(autouse=True)
def settled_at_once(monkeypatch):
    monkeypatch.setattr(binding, "SETTLING_SECONDS", 0)


def assert_refuses(worker, picture, cause="removed or replaced"):
    for call in (
        lambda: review(worker, "refused"),
        lambda: worker.erase_user("u1"),
        lambda: worker.put_restaurant("nova"),
        lambda: worker.add_photo("r1", picture(1)),
        worker.recommend,
    ):
        with pytest.raises(StoreUnavailable, match=cause):
            call()
    assert worker.is_store_replaced()


@on_both_stores
def test_a_home_that_is_removed_is_refused_until_it_is_restored(
    worker, opened, home, database, tmp_path, picture, request
):
    review(worker, "early")
    back_up(opened, tmp_path / "backup.tar")
    shutil.rmtree(home)
    assert_refuses(worker, picture)
    assert not home.exists()
    restore(tmp_path / "backup.tar", Home(home, database))
    review(worker, "later")
    worker.close()
    assert known(home, database, "early", "refused", "later") == ["early", "later"]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_home_that_is_restored_into_another_database_is_refused(
    worker, opened, home, postgresql, tmp_path, picture
):
    back_up(opened, tmp_path / "backup.tar")
    restore(tmp_path / "backup.tar", Home(home, postgresql.emptied("second")))
    assert_refuses(worker, picture, "holds another")


def test_a_database_file_that_is_removed_is_refused_until_it_is_back(worker, opened, home, tmp_path, picture):
    back_up(opened, tmp_path / "backup.tar")
    (home / "live.db").rename(tmp_path / "aside")
    assert_refuses(worker, picture, r"live\.db is missing")
    (tmp_path / "aside").rename(home / "live.db")
    worker.erase_user("u1")

    (home / "live.db").unlink()
    restore(tmp_path / "backup.tar", opened)
    review(worker, "later")
    assert not worker.recommend(user_id="u1").personalized
    worker.close()
    assert known(home, None, "later") == ["later"]


def test_a_home_that_is_exchanged_is_opened_once_it_has_settled(worker, home, tmp_path, monkeypatch):
    def still_copying(seconds):
        sleep(0.02)
        (home / "live.db").touch()

    home.rename(tmp_path / "old")
    shutil.copytree(tmp_path / "old", home, ignore=shutil.ignore_patterns("live.db-shm"))
    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable, match="still being written"):
        patch.setattr(binding, "SETTLING_SECONDS", 60)
        patch.setattr(binding.time, "sleep", still_copying)
        review(worker, "refused")
    review(worker, "later")
    worker.close()
    assert known(home, None, "later") == ["later"] and known(tmp_path / "old", None, "later") == []


@pytest.mark.parametrize("put_back", [shutil.move, shutil.copyfile])
def test_a_file_that_is_put_under_the_old_journal_is_refused(worker, home, tmp_path, picture, put_back):
    shutil.copy(home / "live.db", tmp_path / "copy")
    review(worker, "early")
    put_back(tmp_path / "copy", home / "live.db")
    assert_refuses(worker, picture, "write-ahead log")
    worker.close()
    assert known(home, None, "early", "refused") == ["early"]


def test_writes_are_saved_from_a_journal_that_is_removed(worker, home):
    review(worker, "early")
    for file in home.glob("live.db-*"):
        file.unlink()
    with suppress(StoreUnavailable):  # it is refused if it is the first to notice
        review(worker, "unlucky")
    review(worker, "later")
    assert known(home, None, "early", "later") == ["early", "later"]


def test_every_write_and_checkpoint_holds_the_one_lock(home, monkeypatch):
    """SQLite's WAL-reset bug needs a checkpoint and a write at the same instant."""

    def trace(statement):
        if statement.startswith(("INSERT", "UPDATE", "DELETE", "VACUUM", "PRAGMA wal_checkpoint")):
            try:
                with file_lock(home / "live.lock", patience=0):
                    unlocked.append(statement)
            except TimeoutError:
                held.append(statement)

    def traced(*arguments):
        connection = connect(*arguments)
        assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        connection.set_trace_callback(trace)
        return connection

    connect, held, unlocked = sqlite.connect, [], []
    monkeypatch.setattr(sqlite, "connect", traced)
    monkeypatch.setattr(sqlite, "MAX_WAL_BYTES", 100_000)
    with closing(Recommender.open(home)) as worker:
        for number in range(30):
            review(worker, f"diner-{number}")
        assert "PRAGMA wal_checkpoint(PASSIVE)" in held and (home / "live.db-wal").stat().st_size < 200_000
        worker.erase_user("diner-0")
        Home(home).prune()
    assert {"VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"} <= set(held) and unlocked == []


def test_an_erasure_sweep_makes_no_store_in_a_home_that_is_being_removed(home):
    for file in [*home.glob("live.db*"), home / "store.json"]:
        file.unlink()
    with pytest.raises(StoreUnavailable, match="is missing"):
        Home(home).remove_erased()
    assert not (home / "live.db").exists()
