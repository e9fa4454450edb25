import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import megusta
from megusta_training.sample_city import write_sample_city

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def city(tmp_path_factory):
    """The sample city, as a DATA folder. Do not change it."""
    folder = tmp_path_factory.mktemp("sample") / "city"
    write_sample_city(folder)
    return folder


@pytest.fixture(scope="session")
def trained_home(city, tmp_path_factory):
    """Trained once on the sample city, or named by MEGUSTA_TEST_HOME. Do not change it."""
    if ready := os.environ.get("MEGUSTA_TEST_HOME"):
        return Path(ready)
    folder = tmp_path_factory.mktemp("trained") / "home"
    megusta.train(city, folder)
    return folder


@pytest.fixture
def home(trained_home, tmp_path):
    """A private copy of the trained HOME."""
    return shutil.copytree(trained_home, tmp_path / "home")
