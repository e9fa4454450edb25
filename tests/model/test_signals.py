"""The contract that every signal keeps, and what some of them promise besides."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.data.dataset import Restaurant, Reviews
from megusta_recommender.data.reader import read_data
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.base import LONGEST_HISTORY, Batch
from megusta_recommender.signals.content import cross_validated_slopes
from megusta_recommender.signals.feature_set import FeatureSet
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.settings import Settings, SettingsError


@pytest.fixture(scope="module")
def training_set(city):
    dataset, _ = read_data(city)
    return TrainingSet.of(dataset, np.random.default_rng(0).random((len(dataset.photos), 32)), Settings())


@pytest.fixture(scope="module")
def fitted(training_set):
    return training_set.fit()


@pytest.fixture(scope="module", params=SIGNALS)
def features(request, fitted, learn_embeddings):
    interactions = replace(fitted.interactions, learn_embeddings=learn_embeddings)
    return FeatureSet.fit(interactions, {request.param: SIGNALS[request.param].default_settings})


def history(restaurants, centred_rating=0.25):
    size = len(restaurants)
    own = Histories.single(
        np.array(restaurants, np.int32), np.full(size, centred_rating, np.float32), np.full(size, np.nan)
    )
    return Query(own, np.array([-1]))


def test_a_signal_fills_each_of_its_columns(features, fitted):
    query = Query.of_users(fitted.interactions.histories, np.arange(5))
    batch = Batch.of(query, np.tile(np.arange(-1, 6), (5, 1)), features.expected_rating)
    (signal,) = features.signals.values()
    table = np.full((5, 7, len(set(signal.columns)) + 2), np.nan, np.float32)
    signal.score(batch, features.catalogue, table[..., 1:-1])
    assert np.isfinite(table[..., 1:-1]).all()
    assert np.isnan(table[..., [0, -1]]).all()


def test_a_score_does_not_depend_on_what_is_scored_beside_it(features, fitted):
    histories = Query.of_users(fitted.interactions.histories, np.arange(40))
    candidates = np.random.default_rng(0).integers(len(features.catalogue), size=(40, 30))
    together = features.score(histories, candidates)
    for user in (0, 7, 39):
        for slot in (0, 29):
            alone = features.score(histories.take(np.array([user])), candidates[[user]][:, [slot]])
            np.testing.assert_allclose(alone[0, 0], together[user, slot], atol=2e-3)


@given(st.lists(st.integers(0, 99), unique=True, max_size=30), st.sampled_from([-0.75, 0, 0.25, np.nan]))
def test_any_history_gives_finite_scores(fitted, restaurants, centred_rating):
    assert np.isfinite(
        fitted.features.score(history(restaurants, centred_rating), np.arange(100)[None])
    ).all()


def test_a_saved_signal_scores_the_same(features, tmp_path):
    features.save(tmp_path)
    arguments = (history([3, 1, 4]), np.arange(50)[None])
    np.testing.assert_allclose(
        FeatureSet.load(tmp_path, features.signals).score(*arguments), features.score(*arguments), atol=1e-5
    )


def test_a_restaurant_added_after_training_can_be_visited_and_scored(features, training_set):
    new = len(features.catalogue)
    photo_features = np.zeros((2, training_set.photo_projection.width), np.float32)
    content = Catalogue.of(
        [Restaurant("a"), Restaurant("b", "B", 1, 2)], training_set.text_projection, photo_features
    )
    grown = replace(features, catalogue=features.catalogue.with_rows(np.array([new, new + 1]), content))
    assert np.isfinite(grown.score(history([2, new]), np.array([[5, new + 1, new]]))).all()
    arguments = (history([2]), np.array([[5]]))
    np.testing.assert_array_equal(grown.score(*arguments), features.score(*arguments))


@given(st.lists(st.integers(0, 99), unique=True, max_size=60), st.integers(1, 150), st.integers(0, 2**32))
def test_retrieval_is_as_full_as_the_filter_allows(fitted, visited, count, seed):
    rng = np.random.default_rng(seed)
    allowed = rng.random(len(fitted.features.catalogue)) < rng.random()
    (retrieved,) = fitted.retriever.retrieve(
        history(visited), fitted.features.catalogue, count, RowSet.of_mask(allowed), "new"
    )
    eligible = set(np.flatnonzero(allowed)) - set(visited)
    assert len(retrieved) == len(set(retrieved) & eligible) == min(count, len(eligible))


def test_one_review_years_later_does_not_rewrite_the_trend(training_set, fitted):
    old = training_set.dataset.reviews
    late = Reviews.untyped(
        np.append(old.user, np.int32(len(training_set.dataset.user_ids))),
        np.append(old.restaurant, old.restaurant[0]),
        np.append(old.rating, old.rating[0]),
        np.append(old.day, old.day.max() + 4000),
    )
    dataset = replace(training_set.dataset, reviews=late, user_ids=[*training_set.dataset.user_ids, "late"])
    interactions, before = (
        replace(training_set, dataset=dataset).all_interactions,
        fitted.features.signals["trend"],
    )
    trend = before.fit(interactions, before.default_settings)
    assert abs(trend.today[0] - before.today[0]) < 7
    assert np.corrcoef(trend.table[:, 1], before.table[:, 1])[0, 1] > 0.99


def test_content_that_says_nothing_gets_next_to_no_weight():
    rng = np.random.default_rng(0)
    content = rng.normal(size=(400, 100)).astype(np.float32)
    targets = np.column_stack([content[:, 0], rng.normal(size=(400, 20))])
    spread = (content @ cross_validated_slopes(content, targets, 10).T).std(axis=0)
    assert spread[0] > 0.9
    assert spread[1:].mean() < 0.1  # plain ridge regression gives 0.5


def test_candidates_of_several_regions_get_what_each_would_get_alone(interactions):
    features = FeatureSet.fit(
        interactions, {name: SIGNALS[name].default_settings for name in ("taste", "crowd")}
    )
    visits = history([members[0] for members in interactions.regions[:2]])
    mixed = np.random.default_rng(0).permutation(len(interactions.catalogue))[None, :40]
    alone = [features.score(visits, mixed[:, [slot]])[0, 0] for slot in range(40)]
    np.testing.assert_allclose(features.score(visits, mixed)[0], alone, atol=1e-4)


def test_only_the_latest_reviews_of_a_long_history_are_read(fitted):
    restaurants = np.random.default_rng(0).integers(100, size=LONGEST_HISTORY + 50)
    whole, latest = (
        fitted.features.score(history(each), np.arange(20)[None]) for each in (restaurants, restaurants[50:])
    )
    np.testing.assert_array_equal(whole, latest)


@pytest.mark.parametrize(
    ("name", "key", "default"),
    [(name, *each) for name, signal in SIGNALS.items() for each in asdict(signal.default_settings).items()],
)
def test_a_setting_changes_the_fit_of_its_own_signal_alone(training_set, fitted, name, key, default):
    settings = Settings.read(None, signals={name: {key: type(default)(default / 2)}})
    before, after = fitted.features.signals, replace(training_set, settings=settings).fit().features.signals

    def is_unchanged(name):
        return all(map(np.array_equal, vars(before[name]).values(), vars(after[name]).values()))

    assert [each for each in before if not is_unchanged(each)] == [name]


@pytest.mark.parametrize(
    ("signals", "cause"),
    [
        ({"tatse": {}}, "tatse"),
        ({"taste": {"rnak": 32}}, "rnak"),
        ({"popularity": {"rank": 32}}, "rank.*popularity"),
        ({"taste": {"rank": 1}}, "taste.rank"),
    ],
)
def test_an_unknown_signal_or_setting_is_refused_by_name(signals, cause):
    with pytest.raises(SettingsError, match=cause):
        Settings.read(None, signals=signals)
