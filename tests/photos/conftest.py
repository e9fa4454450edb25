import io
import shutil
from functools import partial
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
def dishes(made_once, tmp_path):
    """A folder of six different photos."""
    small = made_once("small", partial(write_sample_city, users=5, restaurants=8, reviews=10, photos=6))
    return shutil.copytree(small / "photos", tmp_path / "small" / "photos")


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """A DATA folder whose 160 reviews each have a photo. Do not change it."""
    from photos.tiny import write_city

    return write_city(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="module")
def tiny_cnn(tmp_path_factory):
    """Within the module, `resnet50` is a CNN in miniature."""
    from photos import tiny

    with pytest.MonkeyPatch.context() as patch:
        tiny.stand_in(patch, tmp_path_factory.mktemp("cache"))
        yield
