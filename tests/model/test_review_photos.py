"""The thesis' question, on drawn dishes with planted tastes: would they like it, seen in this photo?"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import megusta
from benchmarks.planted import write_planted
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_training.dataset.augmentation import (
    AugmentedPhotos,
    photos_to_augment,
    random_affine,
    rating_of_photos,
)
from megusta_training.dataset.out_of_fold import LIKE_GIVEN_PHOTO, fold_examples, training_examples
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.ranker.calibration import platt_scaling
from megusta_training.settings import Settings
from tests.conftest import LIGHT

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / "dishes" / name).mkdir(parents=True)
        for number in range(100):
            pixels = np.clip(colour + rng.normal(0, 20, (8, 8, 3)), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / "dishes" / name / f"{number}.png")
    write_planted([folder / "dishes"], folder / "data")
    return folder / "data"


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"network": {"epochs": 1, "id_dropout": [1.0], "photo_dropout": [1.0]}},
        {
            "preset": "thesis",
            "augment": "minority",
            "copies": 1,
            "network": {"width": 16, "learning_rate": 0.01, "optimizer": "rmsprop", "monitor": "b_score"},
        },
    ],
    ids=["default", "thesis"],
)
def test_a_photo_of_the_dish_that_people_like_raises_the_score(planted, settings):
    home = planted.parent / "home"  # shared, for its vectors
    Home(home).promote(megusta.train(planted, home, folds=2, validation=0.3, **LIGHT | settings).version)
    reviews = pd.read_csv(planted / "reviews.csv").merge(pd.read_csv(planted / "photos.csv"))
    dish = reviews.path.str.split("/").str[-2]
    worst, *_, best = reviews.rating.groupby(dish).mean().sort_values().index
    request = {"user_id": "a newcomer", "restaurant_ids": ["r0", "r1", "r2"]}
    recommender = megusta.load(home)

    def seen_in(name):
        photo = (planted.parent / "dishes" / name / "0.png").read_bytes()
        return recommender.scores(**request, photo=photo).items

    assert [item.like for item in seen_in(best) + seen_in(worst)] == [True] * 3 + [False] * 3
    assert min(item.score for item in seen_in(best)) > max(item.score for item in seen_in(worst)) + 0.1
    listed = recommender.recommend(user_id="u1", include_visited=True, explain=True).items
    assert all(item.relevance == item.score for item in listed) == ("preset" in settings)


@pytest.mark.parametrize(
    ("augment", "liked"), [("none", set()), ("minority", {False}), ("both", {False, True})]
)
def test_augmentation_copies_the_classes_asked_for(planted, augment, liked):
    dataset, _ = read_data(planted)
    assert set(rating_of_photos(dataset)[photos_to_augment(dataset, Settings(augment=augment))] >= 0) == liked


@pytest.mark.slow
def test_copies_are_trained_on_and_never_held_out_nor_is_a_held_out_photo_copied(planted):
    dataset, settings = read_data(planted)[0], Settings(augment="both", folds=2)
    vectors = np.random.default_rng(0).normal(size=(len(dataset.photos), 8))
    copied = photos_to_augment(dataset, settings)
    with_copies = TrainingSet.of(dataset, vectors, settings, AugmentedPhotos(copied, vectors[copied]))
    plain, split = TrainingSet.of(dataset, vectors, settings), Split.of(with_copies)
    fitted = plain.fit(split.held_out)
    trained = [training_examples(each, split)[LIKE_GIVEN_PHOTO].photo[:, 0] for each in (plain, with_copies)]
    held_out = [
        fold_examples(each, fitted, split.held_out, 1)[LIKE_GIVEN_PHOTO].photo[:, 0]
        for each in (plain, with_copies)
    ]
    assert len(trained[1]) == 3 * len(trained[0])
    assert np.array_equal(*held_out)
    assert np.abs(trained[1][:, None] - held_out[0]).max(axis=2).min() > 0.01


@given(st.integers(20, 90), st.integers(20, 90), st.integers(0, 1000))
def test_an_altered_photo_differs_and_has_no_blank_corner(width, height, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(150, 250, (height, width, 3), np.uint8)
    copy = np.asarray(random_affine(Image.fromarray(pixels), rng))
    assert copy.shape == pixels.shape and copy.min() > 100 and (copy != pixels).mean() > 0.5


def test_a_file_and_keywords_change_a_preset_key_by_key(tmp_path):
    (tmp_path / "settings.toml").write_text('preset = "thesis"\n[network]\nwidth = 32')
    network = Settings.read(tmp_path / "settings.toml", network={"epochs": 3}).network
    assert (network.signals, network.width, network.epochs) == (False, 32, 3)


def test_the_thesis_preset_needs_ratings(planted, tmp_path):
    visits = pd.read_csv(planted / "reviews.csv").drop(columns="rating")
    with pytest.raises(megusta.MegustaError, match="only from ratings"):
        megusta.train(visits, tmp_path, preset="thesis")


def test_faint_logits_that_tell_likes_from_dislikes_are_calibrated_as_firm_ones_are():
    liked = (np.arange(200) % 4 > 0).astype(np.float32)
    logits = (liked + np.random.default_rng(0).normal(0, 0.5, 200)).astype(np.float32)
    for scale in 1, 0.02:
        score = platt_scaling(logits * scale, liked, (1, 1)).score(logits[None, :, None] * scale)[0]
        assert score[liked > 0].mean() - score[liked == 0].mean() > 0.2
