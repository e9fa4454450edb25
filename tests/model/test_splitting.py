"""Nothing that a fold is tested on may reach the signals."""

from dataclasses import replace

import numpy as np
import pytest

from megusta_recommender.data.reader import read_data
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.settings import Settings


@pytest.fixture(scope="module", params=["dated", "undated", "half dated"])
def training_set(request, city):
    dataset, _ = read_data(city)
    share = {"dated": 0, "undated": 1, "half dated": 0.5}[request.param]
    rng = np.random.default_rng(0)
    days = np.where(rng.random(len(dataset.reviews)) < share, np.nan, dataset.reviews.day)
    dataset = replace(dataset, reviews=replace(dataset.reviews, day=days))
    return TrainingSet.of(dataset, rng.random((len(dataset.photos), 16)), Settings())


def test_folds_never_train_on_their_test_reviews_nor_on_what_is_held_out(training_set):
    split, reviews = Split.of(training_set), training_set.dataset.reviews
    assert split.validation.any() and split.test.any()
    assert not set(reviews.user[split.validation]) & set(reviews.user[split.test])
    for fold in (split.held_out, *split.folds):
        assert fold.test.any() and fold.train.any()
        assert not (fold.train & (fold.test | fold.hidden[reviews.restaurant])).any()
        latest_trained = np.nanmax(reviews.day[fold.train], initial=-np.inf)
        assert latest_trained <= np.nanmin(reviews.day[fold.test], initial=np.inf)
    assert not any(((fold.train | fold.test) & split.held_out.test).any() for fold in split.folds)


def test_a_reviews_photos_are_hidden_with_it(training_set):
    photos, reviews = training_set.dataset.photos, training_set.dataset.reviews
    user, restaurant = photos.user[photos.user >= 0][0], photos.restaurant[photos.user >= 0][0]
    without = training_set.interactions((reviews.user != user) | (reviews.restaurant != restaurant)).catalogue
    others = (photos.restaurant == restaurant) & (photos.user != user)
    np.testing.assert_allclose(
        without.photo_features[restaurant], training_set.photo_features[others].mean(axis=0), atol=1e-6
    )
    assert not np.allclose(
        without.photo_features[restaurant], training_set.catalogue.photo_features[restaurant]
    )


def test_large_data_is_given_only_the_folds_that_it_needs(training_set, monkeypatch):
    every = Split.of(training_set).folds
    monkeypatch.setattr(
        "megusta_training.dataset.splits.ENOUGH_TEST_REVIEWS", sum(fold.test.sum() for fold in every[:3])
    )
    few = Split.of(training_set).folds
    assert (len(few), len(every)) == (3, 8)
    assert all((kept.train == fold.train).all() for kept, fold in zip(few, every, strict=False))
