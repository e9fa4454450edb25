"""A small town with planted names, descriptions and review texts, trained once."""

import io
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import megusta
from megusta_training.sample_city import write_sample_city
from megusta_training.sample_city.dishes import draw_dish
from tests.conftest import LINEAR, copy_home

ADDED = [
    {"restaurant_id": "gijon", "name": "Sidrería Muñiz", "categories": "Asturian"},
    {"restaurant_id": "innout", "name": "In-N-Out", "categories": "Burgers"},
    {"restaurant_id": "seoul", "name": "공차 이대익스프레스점", "categories": "Tea"},
    {
        "restaurant_id": "marseille",
        "name": "Chez Fonfon",
        "description": "Since 1952. Famous for bouillabaisse!",
    },
    {"restaurant_id": "shut", "name": "Zanzibar Nights", "closed": True},
    {"restaurant_id": "unnamed"},
]
WRITTEN = [  # the author, the restaurant and the text
    ("author-ana", "r1", "Slow service. A lovely rooftop patio overlooking the ocean."),
    ("author-bo", "r2", "Ask for the quokkaberry sorbet, it is not on the menu."),
    ("author-bo", "r3", "They serve a wombatfish stew."),
    ("author-cy", "r3", "Calm, quiet and romantic: ideal for couples."),
    ("author-cy", "r2", "The quokkaberry tart was stale."),
]


def dish(cuisine, seed=0):
    draw_dish(cuisine, 1, np.random.default_rng(seed)).save(jpeg := io.BytesIO(), "JPEG")
    return jpeg.getvalue()


def ids(reply):
    return [item.restaurant_id for item in reply.items]


@pytest.fixture(scope="session")
def town_data(made_once):
    return made_once("town", write_town)


def write_town(data):
    write_sample_city(data, users=80, restaurants=40, reviews=900, photos=16)
    written = pd.DataFrame(WRITTEN, columns=["user_id", "restaurant_id", "text"]).assign(rating=4)
    for name, more in ("restaurants.csv", pd.DataFrame(ADDED)), ("reviews.csv", written):
        pd.concat([pd.read_csv(data / name, dtype=str), more]).to_csv(data / name, index=False)
    (data / "photos" / "unnamed").mkdir()
    (data / "photos" / "unnamed" / "only.jpg").write_bytes(dish("Pizza"))


@pytest.fixture(scope="session")
def searchable_home(town_data, made_once, tmp_path_factory):
    """It has the default encoders. Do not change it."""
    ready = made_once("town-home", lambda home: megusta.train(town_data, home, **LINEAR))
    return copy_home(ready, tmp_path_factory.mktemp("searchable") / "home")


@pytest.fixture(scope="session")
def reader(searchable_home, tmp_path_factory):
    with closing(
        megusta.load(copy_home(searchable_home, tmp_path_factory.mktemp("read") / "home"))
    ) as loaded:
        yield loaded


@pytest.fixture
def home(searchable_home, tmp_path):
    return copy_home(searchable_home, tmp_path / "home")


@pytest.fixture
def writer(home):
    with closing(megusta.load(home)) as loaded:
        yield loaded
