"""Nothing that a fold is tested on may reach the signals."""

from dataclasses import replace

import numpy as np
import pytest

from megusta_recommender.data.reader import read_data
from megusta_training.dataset.folds import Fold
from megusta_training.dataset.replay import Replay
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.settings import Settings


@pytest.fixture(scope="module", params=["dated", "undated", "half dated"])
def training_set(request, city):
    dataset, _ = read_data(city)
    share = {"dated": 0, "undated": 1, "half dated": 0.5}[request.param]
    rng = np.random.default_rng(0)
    days = np.where(rng.random(len(dataset.reviews)) < share, np.nan, dataset.reviews.day)
    reviews = replace(dataset.reviews, day=days)
    dataset = replace(dataset, events=reviews, reviews=reviews)
    return TrainingSet.of(dataset, rng.random((len(dataset.photos), 16)), Settings())


def test_folds_never_train_on_their_test_reviews_nor_on_what_is_held_out(training_set):
    split, reviews = Split.of(training_set), training_set.dataset.reviews
    assert split.validation.test.any() and split.test.test.any()
    assert not set(reviews.user[split.validation.test]) & set(reviews.user[split.test.test])
    for fold in (split.held_out, *split.folds):
        assert fold.test.any() and fold.train.any()
        assert not (fold.train & (fold.test | fold.hidden[reviews.restaurant])).any()
        latest_trained = np.nanmax(reviews.day[fold.train], initial=-np.inf)
        assert latest_trained <= np.nanmin(reviews.day[fold.test], initial=np.inf)
    assert not any(((fold.train | fold.test) & split.held_out.test).any() for fold in split.folds)


def test_a_reviews_photos_are_hidden_with_it(training_set):
    photos, reviews = training_set.dataset.photos, training_set.dataset.reviews
    user, restaurant = photos.user[photos.user >= 0][0], photos.restaurant[photos.user >= 0][0]
    held_out = (reviews.user == user) & (reviews.restaurant == restaurant)
    without = training_set.interactions(Fold(~held_out, held_out, np.zeros(0, bool))).catalogue
    others = (photos.restaurant == restaurant) & (photos.user != user)
    np.testing.assert_allclose(
        without.photo_features[restaurant], training_set.photo_features[others].mean(axis=0), atol=1e-6
    )
    assert not np.allclose(
        without.photo_features[restaurant], training_set.catalogue.photo_features[restaurant]
    )


def test_large_data_is_given_only_the_folds_that_it_needs(training_set, monkeypatch):
    every = Split.of(training_set).folds
    reviews, module = training_set.dataset.reviews, "megusta_training.dataset.splits"
    monkeypatch.setattr(f"{module}.ENOUGH_RATINGS", 1)
    monkeypatch.setattr(f"{module}.ENOUGH_LISTS", 1)
    assert len(Split.of(training_set).folds) == (1 if np.isnan(reviews.day).all() else 2)
    monkeypatch.setattr(
        f"{module}.ENOUGH_LISTS", sum(len(set(reviews.user[fold.test])) for fold in every[:4])
    )
    assert len(Split.of(training_set).folds) == 4
    monkeypatch.setattr(f"{module}.ENOUGH_LISTS", 1)
    monkeypatch.setattr(f"{module}.ENOUGH_RATINGS", sum(fold.test.sum() for fold in every[:3]))
    few = Split.of(training_set).folds
    assert (len(few), len(every)) == (3, 8)
    assert all((kept.train == fold.train).all() for kept, fold in zip(few, every, strict=False))


@pytest.fixture(scope="module")
def with_orders(city_with_orders):
    return TrainingSet.without_photos(read_data(city_with_orders)[0], Settings())


def test_where_people_return_no_fold_trains_on_an_event_later_than_it_tests_on(with_orders):
    split, dataset = Split.of(with_orders), with_orders.dataset
    for fold in (split.validation, split.test, *split.folds):
        known, (log, _, tested) = fold.training_data(dataset), fold.timeline
        assert max(known.events.day.max(), known.reviews.day.max()) <= log.day[tested].min()
        assert dataset.reviews.day[fold.train].max() <= log.day[tested].min()
        assert (log.visit_number[tested] > 1).any()
        assert not np.isin(dataset.reviews.pair_keys()[fold.test], known.reviews.pair_keys()).any()
    first_held_out = log.day[split.held_out.timeline.test].min()
    assert all(
        dataset.reviews[fold.test].day[~np.isnan(dataset.reviews[fold.test].rating)].max() <= first_held_out
        for fold in split.folds
    )


def test_a_replayed_query_is_the_same_whatever_happened_then_and_later(with_orders):
    rng, timeline = np.random.default_rng(0), Split.of(with_orders).held_out.timeline
    replay = Replay.of(timeline, with_orders.dataset.scale, rng)
    log = replay.log
    for number in range(40):
        visit = replay[number : number + 1]
        later = log.day >= log.day[visit.entries]
        columns = {name: getattr(log, name) for name in ("restaurant", "rating", "kind", "visit_number")}
        altered = replace(
            log, **{name: np.where(later, rng.permutation(each), each) for name, each in columns.items()}
        )
        honest, other = visit.query(), replace(visit, log=altered).query()
        np.testing.assert_equal(vars(honest.histories), vars(other.histories))
        np.testing.assert_equal(honest.events, other.events)
    assert len(replay[:40].query().events.restaurant) > 400
