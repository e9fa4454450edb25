from importlib.resources import files

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from megusta.commands import inspect, stylize
from megusta_training import encoders


@pytest.fixture(scope="session")
def run():
    """Runs the command line in this process, and raises what `main` would print."""
    app = typer.Typer()
    for command in (inspect, stylize):
        app.add_typer(command.app)

    def run(*arguments):
        done = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return run


@pytest.fixture
def photo(tmp_path):
    path = tmp_path / "flower.png"
    Image.open(str(files("sklearn").joinpath("datasets/images/flower.jpg"))).resize((48, 32)).save(path)
    return path


def stripes(upright, seed):
    random = np.random.default_rng(seed)
    grey = 128 + random.uniform(40, 60) * np.sin(np.arange(64) * random.uniform(0.5, 0.7)) + np.zeros((64, 1))
    return Image.fromarray((grey if upright else grey.T).astype(np.uint8))


@pytest.fixture
def striped(tmp_path):
    """Labelled pictures: five with upright stripes and five with level ones."""
    for name in ("upright", "level"):
        (tmp_path / "striped" / name).mkdir(parents=True)
        for number in range(5):
            stripes(name == "upright", number).save(tmp_path / "striped" / name / f"{number}.png")
    return tmp_path / "striped"


@pytest.fixture
def small_cnn(monkeypatch):
    """Stands in for the pretrained networks. Its channels see upright edges, level ones, and nothing."""
    from megusta_training.backend import keras

    def network(name="small"):
        across = np.array([[-1, 0, 1]] * 3, float)
        edges = np.stack([across, across.T, 0 * across], axis=-1)[:, :, None].repeat(3, axis=2)
        pictures = keras.Input((32, 32, 3))
        x = keras.layers.Rescaling(1 / 255, -0.5)(pictures)
        for layer, kernel in (("edges", edges), ("copies", np.eye(3)[None, None])):
            convolution = keras.layers.Conv2D(3, len(kernel), use_bias=False, name=f"{layer}_conv")
            x = keras.layers.ReLU(name=layer)(convolution(x))
            convolution.set_weights([kernel])
        return keras.Model(pictures, keras.layers.GlobalAveragePooling2D()(x))

    monkeypatch.setattr(encoders, "network", network)
    monkeypatch.setattr(encoders, "blocks", lambda name: ["edges", "copies"])
    return network
