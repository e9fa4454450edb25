"""What only PostgreSQL has: outages, an address with a password, and the move to it."""

import itertools
import random
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from megusta import MegustaError
from megusta_common.errors import Conflict, InvalidRequest, NotFound, StoreUnavailable, StoreUnreachable
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.moving import move_store
from megusta_recommender.store import replica
from megusta_recommender.store.binding import Stores
from tests.recommender.postgresql import PASSWORD
from tests.recommender.test_backups import known, review

pytestmark = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_in_an_outage_reads_are_stale_and_writes_resume_after_it(
    worker, postgresql, republish, regular, eventually, outage
):
    review(worker, "newcomer")
    worker.erase_user(regular)
    before, held = worker.recommend(user_id="newcomer"), worker.user("newcomer").reviews
    with getattr(postgresql, outage)():
        during = worker.recommend(user_id="newcomer")
        assert (before.stale, during.stale, during.items) == (False, True, before.items)
        assert worker.user("newcomer").reviews == held and worker.restaurant("r1").stale
        assert not worker.recommend(user_id=regular).personalized
        with pytest.raises(StoreUnavailable, match=f"database 127.0.0.1:{postgresql.port}"):
            review(worker, "refused")
        with pytest.raises(StoreUnavailable):  # it may exist, for all that this replica knows
            worker.delete_review("newcomer", "r2")
        assert republish() == worker.catch_up()["version"]
        republish(change=100)  # this one must wait for the changes that came before it
        assert worker.catch_up()["version"] == "v2"
    eventually(lambda: worker.catch_up() == {"version": "v3", "stale": False})
    review(worker, "later")
    assert [worker.recommend(user_id=user).personalized for user in ("later", "refused")] == [True, False]


def test_a_write_that_the_database_leaves_hanging_ends(opened, database, postgresql, monkeypatch, eventually):
    monkeypatch.setattr(replica, "WRITE_PATIENCE", 0.5)
    monkeypatch.setattr(replica, "READ_PATIENCE", 60)
    with closing(Recommender.open(opened.path, database)) as worker:
        with (
            closing(opened.stores.open()) as other,
            other.writing(),
            pytest.raises(StoreUnavailable, match="no answer"),
        ):
            review(worker, "refused")
        eventually(lambda: not worker.recommend().stale)
        assert not worker.recommend(user_id="refused").personalized


def test_a_replica_that_is_cut_off_still_serves_nothing_deleted(
    worker, home, postgresql, database, regular, ids, eventually
):
    postgresql.run(f"CREATE ROLE remote LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
    review(worker, "erased")
    review(worker, "regretful")
    with closing(Recommender.open(home, database.replace("owner", "remote"))) as remote:
        postgresql.run("ALTER ROLE remote NOLOGIN")
        postgresql.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'remote'")
        eventually(lambda: remote.recommend().stale)
        photo = remote.user(regular).photos[0]
        worker.put_restaurant("nova")
        for user_id in "erased", regular:
            worker.erase_user(user_id)
        worker.delete_review("regretful", "r1")
        worker.delete_restaurant("r2")
        review(worker, "erased", "r3")

        for user_id in "erased", "regretful", regular:
            assert not remote.recommend(user_id=user_id).personalized
            with pytest.raises(NotFound):
                remote.user(user_id)
        assert remote.recommend(among=["r2", "nova"]).items == []
        assert photo not in remote.photos(photo.restaurant_id).items

        postgresql.run("ALTER ROLE remote LOGIN")
        eventually(lambda: not remote.recommend().stale)
        assert ids(remote.recommend(among=["r2", "nova"])) == ["nova"]
        assert remote.user("erased") == worker.user("erased")


def test_a_database_that_goes_back_in_time_gets_its_deletions_again(
    worker, home, postgresql, database, regular, eventually
):
    for number in range(3):
        review(worker, f"lost-{number}")
    worker.erase_user(regular)
    emptied = "; ".join(f"DELETE FROM megusta.{table}" for table in ("events", "users", "tombstones"))
    postgresql.run(
        f"UPDATE megusta.clock SET last_change = 0, last_catalogue_change = 0; {emptied}", database
    )
    eventually(lambda: postgresql.run("SELECT * FROM megusta.tombstones", database))
    review(worker, "later")
    assert worker.recommend(user_id="later").personalized
    assert known(home, database, regular, "later") == ["later"]


def test_reviews_that_every_version_holds_are_still_on_record(worker, opened, database, republish):
    review(worker, "newcomer", "nova")
    worker.close()
    for _ in range(2):
        republish(change=1)
    assert opened.prune(keep=2) == ["v1"]
    with closing(Recommender.open(opened.path, database)) as late:
        assert [one.restaurant_id for one in late.user("newcomer").reviews] == ["nova"]
        late.put_restaurant("nova")
        assert late.recommend(user_id="newcomer").personalized


def test_home_refuses_every_store_but_its_own(home, database, postgresql, tmp_path):
    empty, taken = postgresql.emptied("postgres"), postgresql.emptied("second")
    Home(tmp_path / "other", taken).stores.open().close()
    with pytest.raises(Conflict, match="megusta move"):
        Recommender.open(home, database)
    with pytest.raises(Conflict, match="another live store"):
        move_store(Home(home, taken))
    postgresql.run(
        "CREATE TABLE public.users (); CREATE TABLE public.alembic_version ()", database
    )  # not ours
    for _ in range(2):
        move_store(Home(home, database))
    for url, message in (None, "--database"), (empty, "holds none"), (taken, "holds another"):
        with pytest.raises(Conflict, match=message):
            Recommender.open(home, url)
    assert postgresql.run("SELECT to_regnamespace('megusta')", empty) == [(None,)]
    assert not list(home.glob("live.db*"))
    Recommender.open(home, database.replace("postgresql:", "postgres:") + "?sslmode=disable").close()


def test_a_move_loses_no_write_of_a_running_worker(home, database, regular, eventually):
    def write(name):
        with suppress(StoreUnavailable):
            for number in itertools.count():
                review(old, f"{name}-{number}")
                acknowledged.append(f"{name}-{number}")

    acknowledged = []
    with closing(Recommender.open(home)) as old, ThreadPoolExecutor(2) as pool:
        old.put_restaurant("nova", name="Nova")
        old.delete_restaurant("r2")
        writers = pool.map(write, range(2))
        eventually(lambda: len(acknowledged) > 10)
        move_store(Home(home, database))
        list(writers)
        with pytest.raises(StoreUnavailable, match="moved"):
            old.erase_user(regular)
        with closing(Recommender.open(home, database)) as new:
            assert new.recommend(limit=1000).items == old.recommend(limit=1000).items
            new.erase_user(regular)
        assert old.recommend(user_id=regular).stale and not old.recommend(user_id=regular).personalized
    with closing(Home(home, database).stores.open()) as store:
        assert sorted(store.user_ids()) == sorted(acknowledged)


def test_a_move_that_fails_leaves_sqlite_serving(home, database):
    too_long = "".join(map(chr, random.Random(0).choices(range(0x20000, 0x2A000), k=1000)))
    with closing(Recommender.open(home)) as worker:
        review(worker, "early", too_long)
        with pytest.raises(InvalidRequest, match="too long"):
            move_store(Home(home, database))
        worker.erase_user("early")
        review(worker, "later")
    move_store(Home(home, database))
    assert known(home, database, "later") == ["later"]


def test_a_move_killed_at_its_last_step_loses_nothing(home, database, postgresql, monkeypatch):
    with closing(Recommender.open(home)) as worker:
        review(worker, "early")
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(Stores, "bind", lambda *_: 1 / 0)
            move_store(Home(home, database))
        with pytest.raises(StoreUnavailable, match="unfinished"):
            review(worker, "refused")
    move_store(Home(home, second := postgresql.emptied("second")))
    assert known(home, second, "early") == ["early"]


def test_the_password_is_in_no_file_and_no_error(opened, database, postgresql):
    server = f"127.0.0.1:{postgresql.port}"
    mistaken = [
        database.replace(PASSWORD, f"{PASSWORD}-not"),
        database + "-not",
        database + "?nonsense=1",
        database.replace("postgresql:", "mysql:"),
        f"postgresql://owner:a@{PASSWORD}@{server}/db",
        f"postgresql://owner:a/{PASSWORD}@{server}/db",
        f"postgresql://owner:%{PASSWORD}@{server}/db",
        f"postgresql://127.0.0.1:{PASSWORD}/db",
        f"postgresql://owner@{server}/none?password={PASSWORD}",
    ]
    for url in mistaken:
        with pytest.raises(MegustaError) as raised:
            Recommender.open(opened.path, url)
        assert not isinstance(raised.value, StoreUnreachable)
        assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    files = [file for file in opened.path.iterdir() if file.is_file()]
    assert opened.stores.record in files and not [
        file for file in files if PASSWORD.encode() in file.read_bytes()
    ]
