import io
from importlib.resources import files

import pytest
from PIL import Image

from megusta_training.encoders import exported
from megusta_training.sample_city import write_sample_city


@pytest.fixture(scope="session")
def encoder():
    return exported()


@pytest.fixture(scope="session")
def picture():
    """A real photograph, wider than it is tall."""
    return Image.open(io.BytesIO(files("sklearn").joinpath("datasets/images/china.jpg").read_bytes())).copy()


@pytest.fixture
def dishes(tmp_path):
    """A folder of six different photos."""
    write_sample_city(tmp_path / "small", users=5, restaurants=8, reviews=10, photos=6)
    return tmp_path / "small" / "photos"


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """A DATA folder whose 160 reviews each have a photo. Do not change it."""
    from photos.tiny import write_city

    return write_city(tmp_path_factory.mktemp("colours"))
