import shutil

import pandas as pd
import pytest

import megusta
from megusta_training.sample_city import write_sample_city
from tests.conftest import LIGHT


@pytest.fixture(scope="session")
def quick():
    return LIGHT | {"folds": 2, "network": {"epochs": 2, "id_dropout": [1.0], "photo_dropout": [1.0]}}


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """train/ is a DATA folder. test.csv has the latest reviews, and all those of 25 restaurants."""
    folder = tmp_path_factory.mktemp("town")
    write_sample_city(folder / "train", users=700, restaurants=150, reviews=9000, photos=190)
    reviews = pd.read_csv(folder / "train" / "reviews.csv")
    new = reviews.restaurant_id.drop_duplicates().sample(25, random_state=0)
    held_out = (reviews.index >= 8000) | reviews.restaurant_id.isin(new)
    reviews[~held_out].to_csv(folder / "train" / "reviews.csv", index=False)
    reviews[held_out].to_csv(folder / "test.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def first(town, quick):
    """The outcome of training into town/home. Do not change that folder."""
    return megusta.train(town / "train", town / "home", **quick)


@pytest.fixture
def town_home(town, first, tmp_path):
    return shutil.copytree(town / "home", tmp_path / "home")
