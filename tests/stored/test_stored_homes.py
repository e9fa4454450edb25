"""A HOME that any release made still opens, with the same answers and the same feedback."""

import json
import shutil
import sqlite3
from contextlib import closing
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, inspect

import megusta
from megusta_common.errors import Conflict, NotFound
from megusta_common.packs import Pack
from megusta_recommender.data.dataset import KINDS
from megusta_recommender.data.reader import read_data
from megusta_recommender.live.overlay import with_live_changes
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.restore import restore
from megusta_recommender.store.schema import events
from megusta_training.evaluation.record import trained_on
from tests.recommender.conftest import files_with, on_both_stores
from tests.stored.make_home import PHOTO, ask

HERE = Path(__file__).parent
RELEASES = {file.stem for file in HERE.glob("*.jsonl")} | {version("megusta")}
ERASED = "u3", "u7 ", "erased-early", "cy   ", "12345", "erased-late"
first_release = pytest.mark.parametrize("release", ["0.1.0"], indirect=True)


@pytest.fixture(params=sorted(RELEASES))
def release(request, tmp_path, monkeypatch):
    """Unpacks its HOME into `tmp_path`. A release that has none yet fails here: run `make stored-home`."""
    monkeypatch.setattr("megusta_recommender.live.request_log.today", lambda: 0.0)  # no list is too old
    shutil.unpack_archive(HERE / f"{request.param}.tar.xz", tmp_path)
    return request.param


@pytest.fixture
def home(release, tmp_path, database):
    """With PostgreSQL, its store is copied there in the revision that it has."""
    home = tmp_path / "home"
    if database:
        engine = create_engine(database.replace("postgresql:", "postgresql+psycopg:"))
        with closing(sqlite3.connect(home / "live.db")) as source, engine.begin() as target:
            target.exec_driver_sql("CREATE SCHEMA megusta; SET LOCAL search_path = megusta")
            config = Config(attributes={"connection": target})
            config.set_main_option("script_location", "megusta_recommender.store:migrations")
            command.upgrade(config, source.execute("SELECT * FROM alembic_version").fetchone()[0])
            target.exec_driver_sql("DELETE FROM clock")
            for table in set(inspect(target).get_table_names("megusta")) - {"alembic_version"}:
                rows = source.execute(f"SELECT * FROM {table}")
                names = ", ".join(f'"{name}"' for name, *_ in rows.description)
                for row in rows:
                    texts = tuple(each if isinstance(each, bytes | None) else str(each) for each in row)
                    target.exec_driver_sql(
                        f"INSERT INTO {table} ({names}) VALUES ({', '.join(['%s'] * len(row))})", texts
                    )
            target.exec_driver_sql("UPDATE clock SET identity = 'stored'; ANALYZE")
        engine.dispose()
        (home / "live.db").unlink()
        binding = json.loads((home / "store.json").read_text())
        (home / "store.json").write_text(json.dumps(binding | {"identity": "stored"}))
    return home


def assert_holds(reply, recorded):
    """A later release may add fields, and another processor may round otherwise."""
    if isinstance(recorded, dict):
        for field, value in recorded.items():
            assert_holds(reply[field], value)
    elif isinstance(recorded, list):
        for pair in zip(reply, recorded, strict=True):
            assert_holds(*pair)
    else:
        assert reply == (pytest.approx(recorded, rel=5e-3) if isinstance(recorded, float) else recorded)


def assert_same_answers(home, url, release, tmp_path):
    photo, answers = (tmp_path / PHOTO).read_bytes(), (HERE / f"{release}.jsonl").read_bytes().splitlines()
    with closing(megusta.load(home, database=url)) as recommender:
        for method, arguments, recorded in map(json.loads, answers):
            assert_holds(ask(recommender, method, arguments, photo), recorded)
        for user_id in "u3", "erased-early", "cy", "erased-late":
            assert not recommender.recommend(user_id=user_id).personalized


def ratings(recommender, user_id, version=None):
    return {review.restaurant_id: review.rating for review in recommender.user(user_id, version).reviews}


@on_both_stores
@pytest.mark.slow
def test_the_same_answers(release, home, database, tmp_path):
    assert_same_answers(home, database, release, tmp_path)  # this opening migrates it
    assert Home(home, database).prune() == []  # and this rewrites its versions without the erased
    assert_same_answers(home, database, release, tmp_path)
    for name in "v1", "v2":
        assert {"u3", "erased-early", "erased-late"}.isdisjoint(trained_on(Home(home).version(name)).user_ids)


@on_both_stores
@pytest.mark.slow
def test_its_backup_is_restored_with_the_deletions_made_since(release, tmp_path, database):
    (restored := tmp_path / "restored").mkdir()
    shutil.copy(tmp_path / "home" / "deletions.jsonl", restored)
    restore(tmp_path / "backup.tar", Home(restored, database))
    assert_same_answers(restored, database, release, tmp_path)


@pytest.mark.slow
def test_its_backup_repairs_a_home_that_was_upgraded_since(release, home, tmp_path):
    with closing(megusta.load(home)) as recommender:
        recommender.erase_user("u10")
    shutil.rmtree(home / "versions")
    (home / "live.db").unlink()
    restore(tmp_path / "backup.tar", Home(home))
    with closing(megusta.load(home)) as recommender:
        assert not recommender.recommend(user_id="u10").personalized
        assert ratings(recommender, "u7") == {"casa": 3} and ratings(recommender, "u1")["bodega"] == 4


def test_its_feedback_and_deletions_hold_and_it_takes_more(home, tmp_path):
    with closing(megusta.load(home)) as recommender:
        photos = recommender.user("ana").photos
        again = {
            "user_id": "ana",
            "restaurant_id": "r4",
            "rating": 2,
            "photo": (tmp_path / PHOTO).read_bytes(),
        }
        recommender.feedback(events=[{"user_id": "ana", "restaurant_id": "r2", "rating": 3}, again])
        assert ratings(recommender, "ana") == {"r1": 5, "r2": 3, "r3": None, "r4": 2, "nova": 4}
        assert recommender.user("ana").photos == photos
        assert recommender.thumbnail("r4", photos[0].photo_id).startswith(b"\xff\xd8")
        assert {item.restaurant_id for item in recommender.recommend(city="gijon").items} == {"casa", "nova"}
        with pytest.raises(NotFound, match="r5"):
            recommender.restaurant("r5")
        recommender.erase_user("ana")
        assert photos[0] not in recommender.photos("r4").items


@first_release
def test_its_thumbnails_and_vectors_are_packed(home):
    files = {file: file.read_bytes() for file in [*home.glob("thumbnails/*/*"), *home.glob("vectors/*/*/*")]}
    Home(home).open_store().close()
    assert files and not any(file.parent.exists() for file in files)
    assert {file: Pack(file.parents[1]).get(file.stem) for file in files} == files


@first_release
@on_both_stores
def test_each_review_that_it_stored_is_one_event(release, home, database, tmp_path):
    with closing(Home(home, database).open_store()) as store, store.reading() as connection:
        query = events.select().filter_by(user_key=store.user_key("ana"))
        kinds = {row.restaurant_id: (KINDS[row.kind], row.rating) for row in connection.execute(query)}
        before = connection.execute(events.select()).all()
    assert (kinds["r1"], kinds["r3"], kinds["nova"]) == (("review", 5), ("visit", None), ("review", 4))
    with closing(megusta.load(home, database=database)) as recommender:
        assert ratings(recommender, "ana") == {id_: rating for id_, (_, rating) in kinds.items()}
        recommender.feedback(events=[{"user_id": "ana", "restaurant_id": "r1", "rating": 1}])
        assert ratings(recommender, "ana")["r1"] == 1
    with closing(Home(home, database).open_store()) as store, store.reading() as connection:
        after = connection.execute(events.select()).all()
    assert set(before) < set(after) and len(after) == len(before) + 1


@first_release
@on_both_stores
def test_its_padded_ids_are_one_with_their_trimmed_twins(home, database, tmp_path):
    with closing(megusta.load(home, database=database)) as recommender:
        for name in "v1", "v2":
            u1 = ratings(recommender, "u1", name)
            assert (u1["casa"], u1["bodega"], u1["nova"], len(u1)) == (5, 4, 2, 8)
            assert ratings(recommender, "bo", name) == {"r6": 3}
            assert ratings(recommender, "u7", name) == {"casa": 3}  # "u7 " was erased before this one came
            assert recommender.restaurant("r6", name).hours == "Mo 06:00-07:00"
            assert len(recommender.photos("bodega", version=name).items) == 2
            listed = [item.restaurant_id for item in recommender.recommend(limit=100, version=name).items]
            assert len(listed) == len({id_.strip() for id_ in listed}) == 18 and "bodega" in listed
        everyone = [user_id for user_id, _ in recommender.recommend_all(1)]
        assert sorted(everyone) == sorted({user_id.strip() for user_id in everyone} - {""})
    merged, _ = with_live_changes(read_data(tmp_path / "city")[0], Home(home, database))
    assert sorted(merged.user_ids) == sorted(everyone) and len(merged.restaurants) == 18


@first_release
@pytest.mark.parametrize("row_is_known", [True, False])
@pytest.mark.slow
def test_a_restaurant_that_it_put_holds_until_data_is_seen_to_change(home, tmp_path, retrain, row_is_known):
    """Only v1 has DATA's row of r3. Without it, the first training cannot tell what has changed."""
    if not row_is_known:
        shutil.rmtree(home / "versions" / "v1")
    dataset = read_data(tmp_path / "city")[0]
    with closing(megusta.load(home)) as recommender:
        retrain(home, dataset, r3={"closed": True, "city": "Lugo"})
        r3, r8, casa = map(recommender.restaurant, ("r3", "r8", "casa"))
        assert (r3.closed, r3.city == "Lugo", casa.closed) == (True, row_is_known, False)
        assert (r3.name, r8.name) == ("Renamed before training", "Renamed after training")
        retrain(home, dataset, r3={"name": "From DATA"}, r8={"price": None})
        r3, r8 = map(recommender.restaurant, ("r3", "r8"))
        assert (r3.name, r8.name, r8.price) == ("From DATA", "Renamed after training", None)


@first_release
@on_both_stores
@pytest.mark.slow
def test_no_plain_hash_outlives_the_migration(home, database, request):
    hashes = [blake2b(user_id.encode(), digest_size=16).hexdigest() for user_id in (*ERASED, "ana")]
    assert all(files_with(home, hashed) for hashed in hashes)
    megusta.load(home, database=database).close()
    assert not any(files_with(home, hashed) for hashed in hashes)
    if database:
        server = request.getfixturevalue("postgresql")
        assert not server.run(
            "SELECT * FROM pg_stats WHERE schemaname = 'megusta' AND attname = 'user_key'", database
        )
        held = str(
            [server.run(f"SELECT * FROM megusta.{table}", database) for table in ("users", "tombstones")]
        )
        assert "ana" in held and not any(hashed in held for hashed in hashes)


@first_release
@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_another_homes_database_is_not_migrated(home, database, tmp_path, postgresql):
    with pytest.raises(Conflict, match="another live store"):
        Home(tmp_path / "other", database).open_store()
    assert postgresql.run("SELECT * FROM megusta.alembic_version", database) == [("2",)]
