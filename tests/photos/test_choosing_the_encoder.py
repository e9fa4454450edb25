"""A HOME keeps the encoder that it has until it is told otherwise."""

import shutil
from pathlib import Path

import pytest

import megusta
from megusta_recommender.registry.home import Home
from megusta_training import pipeline
from megusta_training.sample_city import write_sample_city
from tests.conftest import LINEAR

QUICK = LINEAR | {"search": {"meaning": False}}


@pytest.fixture
def chosen(monkeypatch):
    """Returns the encoder that `megusta.train` would train with."""
    monkeypatch.setattr(pipeline, "train", lambda data, home, settings, *_: settings.encoder)
    return lambda home, **settings: megusta.train("city", home, **settings)


@pytest.fixture
def released(tmp_path):
    """The first release's HOME. Its v1 has no photos, and its current v2 has the autoencoder."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "0.1.0.tar.xz", tmp_path)
    return tmp_path / "home"


def test_a_new_home_gets_siglip_and_the_thesis_resnet50(chosen, tmp_path):
    assert (chosen(tmp_path / "home"), chosen(tmp_path / "home", preset="thesis")) == ("siglip", "resnet50")


def test_a_home_keeps_its_encoder_until_a_flag_a_file_or_a_preset_names_another(chosen, released, tmp_path):
    (config := tmp_path / "settings.toml").write_text('encoder = "dinov2"')
    assert chosen(released) == chosen(released, preset="default", encoder=None) == "autoencoder"
    assert chosen(released, encoder="siglip") == "siglip"
    assert chosen(released, config=config) == "dinov2"
    assert chosen(released, preset="thesis") == "resnet50"


def test_a_current_version_without_photos_does_not_lose_the_encoder(chosen, released):
    Home(released).promote("v1")
    assert chosen(released) == "autoencoder"


@pytest.mark.slow
def test_the_first_photos_of_a_home_are_embedded_by_one_encoder_alone(encoder, tmp_path):
    size, home = {"users": 40, "restaurants": 12, "reviews": 200}, Home(tmp_path / "home")
    write_sample_city(tmp_path / "city", photos=0, **size)
    megusta.train(tmp_path / "city", home.path, encoder="resnet50", **QUICK)
    write_sample_city(tmp_path / "city", photos=6, **size)
    name = megusta.train(tmp_path / "city", home.path, **QUICK).version
    assert [folder.name for folder in home.vector_cache.iterdir()] == [encoder.key]
    assert home.version(name).encoder.key == encoder.key
