import io
import json
import shutil
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from PIL import Image

from megusta_recommender.api.recommender import Recommender
from megusta_recommender.data.reader import read_data
from megusta_recommender.live.model_cache import ModelCache
from megusta_recommender.live.overlay import with_live_changes
from megusta_recommender.live.writes import store_feedback
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.moving import move_store
from megusta_recommender.registry.openings import write_openings
from megusta_recommender.registry.version import write_sources, write_version
from megusta_recommender.schemas.changes import Event
from tests.conftest import copy_home
from tests.recommender.postgresql import postgresql  # noqa: F401 (a fixture)

on_both_stores = pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)


def files_with(folder, content):
    content = content.encode() if isinstance(content, str) else content
    return [file for file in folder.rglob("*") if file.is_file() and content in file.read_bytes()]


@pytest.fixture(scope="session")
def dataset(city):
    return read_data(city)[0]


@pytest.fixture(scope="session")
def places(dataset):
    return [place.restaurant_id for place in dataset.restaurants]


@pytest.fixture(scope="session")
def regular(dataset):
    """A user with many reviews, one of them with a photo."""
    photographers = np.unique(dataset.photos.user[dataset.photos.user >= 0])
    return dataset.user_ids[photographers[np.bincount(dataset.reviews.user)[photographers].argmax()]]


@pytest.fixture(scope="session")
def reader(trained_home, tmp_path_factory):
    """For tests that write nothing. It has a HOME of its own all the same, as lists are logged."""
    with closing(
        Recommender.open(copy_home(trained_home, tmp_path_factory.mktemp("read") / "home"))
    ) as recommender:
        yield recommender


@pytest.fixture
def database(request):
    """The URL of an empty PostgreSQL database, or None for SQLite, which is the default."""
    if getattr(request, "param", "sqlite") == "postgresql":
        return request.getfixturevalue("postgresql").emptied("first")
    return None


@pytest.fixture
def empty(tmp_path, database):
    return Home(tmp_path, database)


@pytest.fixture
def store(empty):
    with closing(empty.stores.open()) as store:
        yield store


@pytest.fixture
def send(empty, store):
    def send(rating, date=None, user_id="ana"):
        store_feedback(empty, store, [Event(user_id=user_id, restaurant_id="a", rating=rating, date=date)])

    return send


@pytest.fixture
def opened(home, database):
    """`home`, with its live store in `database`."""
    opened = Home(home, database)
    if database:
        move_store(opened)
    return opened


@pytest.fixture
def worker(opened, database):
    with closing(Recommender.open(opened.path, database)) as recommender:
        yield recommender


@pytest.fixture
def other_worker(opened, database):
    with closing(Recommender.open(opened.path, database)) as recommender:
        yield recommender


@pytest.fixture
def follower(opened):
    """What a worker has under its `Recommender`."""
    model_cache = ModelCache(opened)
    with closing(model_cache.store):
        yield model_cache


@pytest.fixture
def republish(home):
    """Makes a new version out of the current one's files, in place of a training."""

    def republish(promote=True, **changed):
        opened = Home(home)
        with opened.new_version() as folder:
            source = opened.folder(opened.current_name())
            shutil.copytree(
                source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("checksums.json")
            )
            manifest = folder / "version.json"
            manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changed))
        if promote:
            opened.promote(folder.name)
        return folder.name

    return republish


@pytest.fixture
def retrain(database):
    """Publishes DATA and the store as a training would, but with the current version's model.

    Each keyword names a restaurant, and gives the fields that have changed in DATA.
    """

    def retrain(home, dataset, promote=True, **changed):
        opened = Home(home, database)
        rows = [structs.replace(row, **changed.get(row.restaurant_id, {})) for row in dataset.restaurants]
        dataset, overlay = with_live_changes(replace(dataset, restaurants=rows), opened)
        model, rows = opened.current().model, dataset.restaurants
        model = model.with_restaurants(
            np.arange(len(rows)), rows, np.zeros((len(rows), model.photo_projection.width))
        )
        with opened.new_version() as folder:
            write_version(folder, dataset, model, overlay.change, {})
            write_sources(folder, overlay.sources)
            write_openings(folder, dataset, opened)
        if promote:
            opened.promote(folder.name)
        return folder.name

    return retrain


@pytest.fixture(scope="session")
def picture():
    """A JPEG like no other, for each seed."""

    def picture(seed, **options):
        blocks = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
        file = io.BytesIO()
        Image.fromarray(blocks).resize((240, 240), Image.Resampling.NEAREST).save(file, "JPEG", **options)
        return file.getvalue()

    return picture


@pytest.fixture(scope="session")
def ids():
    return lambda reply: [item.restaurant_id for item in reply.items]


@pytest.fixture(scope="session")
def eventually():
    def eventually(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return eventually
