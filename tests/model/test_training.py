"""Training as users run it, on whatever data they have."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import megusta
from megusta_recommender.registry.home import Home
from megusta_training.ranker.calibration import platt_scaling
from tests.conftest import LIGHT, LINEAR

QUICK = {"folds": 2, "network": {"epochs": 1, "id_dropout": [1.0], "photo_dropout": [1.0]}}


@pytest.fixture(scope="module")
def reviews(city):
    return pd.read_csv(city / "reviews.csv")[["user_id", "restaurant_id", "rating"]]


def graph_of(home):
    return Home(home).current().model.relevance


@pytest.mark.slow
def test_every_part_of_the_data_is_used(trained_home):
    version = Home(trained_home).current()
    assert set(version.model.features.signals) >= {
        "trend",
        "ratings",
        "distance",
        "chain",
        "cuisine",
        "photos",
    }
    assert version.facts["device"]


@pytest.mark.slow
def test_it_finds_the_planted_taste_for_a_cuisine(trained_home, city):
    restaurants = pd.read_csv(city / "restaurants.csv")
    cuisine = restaurants.categories.str.split(",").str[0]
    recommender = megusta.load(trained_home)
    shares = []
    for name in cuisine.value_counts().index[:4]:
        ids = list(restaurants.restaurant_id[cuisine == name])
        history = [{"restaurant_id": each, "rating": 5} for each in ids[:5]]
        listed = recommender.recommend(history=history, limit=10, diversity=0, preview=True).items
        shares.append(
            np.mean([item.restaurant_id in ids for item in listed]) / ((len(ids) - 5) / len(restaurants))
        )
    assert np.mean(shares) > 2


@pytest.mark.slow
def test_the_same_seed_gives_the_same_model_with_every_input_read(tmp_path):
    city = megusta.write_sample_city(
        tmp_path / "city", users=150, restaurants=60, reviews=2500, photos=60, dated=False
    )
    network = {"epochs": 2, "id_dropout": [0.5], "photo_dropout": [0.5]}

    def answers(name, **settings):
        megusta.train(city, tmp_path / name, **LIGHT | LINEAR | settings)
        items = megusta.load(tmp_path / name).recommend(user_id="u1", limit=50).items
        return [(item.restaurant_id, item.score, item.relevance) for item in items]

    assert answers("a", seed=1, network=network) == answers("b", seed=1, network=network)
    assert graph_of(tmp_path / "a").users.shape[1] == 8 and graph_of(tmp_path / "a").photo_width
    assert answers("c", seed=1) != answers("d", seed=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dropouts", "with_signals", "trained"),
    [((1, 1), True, False), ((1, 1), True, True), ((0.5, 0.5), True, True), ((0.5, 0.5), False, True)],
    ids=["the linear model alone", "signals", "every input", "the thesis'"],
)
@pytest.mark.both_backends
def test_the_exported_graph_is_the_trained_network(dropouts, with_signals, trained):
    from megusta_training.backend import keras
    from megusta_training.dataset.examples import Examples
    from megusta_training.ranker.linear import FeatureScaler, LinearModel
    from megusta_training.ranker.network import Dropouts, Network
    from megusta_training.settings import NetworkSettings

    rng = np.random.default_rng(0)
    signals, photo = (rng.normal(1, 2, size=(60, 4, width)).astype(np.float16) for width in (5, 3))
    examples = Examples(signals, rng.integers(-1, 9, 60), rng.integers(-1, 7, (60, 4)), photo, np.zeros(60))
    linear = LinearModel(rng.normal(size=10), 0.3)
    network = Network(
        examples,
        (9, 7),
        FeatureScaler.fit(examples),
        linear,
        Dropouts(*dropouts),
        NetworkSettings(signals=with_signals, id_dropout=(0.5,)),
    )
    for weight in network.model.weights if trained else []:
        if weight.dtype == "float32":
            values = rng.normal(size=weight.shape) / 2
            weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    served = network.export().logits(
        signals.astype("f"), examples.user, examples.restaurant, photo.astype("f")
    )
    expected = keras.ops.convert_to_numpy(network.model(network.inputs(examples)))
    assert expected.std() > 0.01
    np.testing.assert_allclose(served[..., 0], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ratings alone", "no dislikes", "a dozen reviews", "one review each"])
def test_thin_data_trains_and_answers(reviews, kind, tmp_path):
    frame = {
        "ratings alone": reviews,
        "no dislikes": reviews[reviews.rating >= 4],
        "a dozen reviews": reviews.sort_values("user_id").head(12),
        "one review each": reviews.drop_duplicates("user_id"),
    }[kind]
    megusta.train(frame, tmp_path, **QUICK)
    items = (
        megusta.load(tmp_path).recommend(user_id=frame.user_id.iloc[0], limit=3, include_visited=True).items
    )
    assert len(items) == 3
    assert all(0 < item.score < 1 and 0 < item.relevance < 1 for item in items)


@pytest.mark.slow
def test_visits_alone_rank_but_give_no_like_score(reviews, tmp_path):
    megusta.train(reviews.drop(columns="rating"), tmp_path, **QUICK)
    items = megusta.load(tmp_path).recommend(user_id="u1").items
    assert [(item.score, item.like) for item in items] == [(None, None)] * len(items)
    assert items[0].relevance > items[-1].relevance > 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"folds": 1}, "folds"),
        ({"netwrok": {}}, "netwrok"),
        ({"without_signals": ["taste"]}, "taste"),
        ({"preset": "thesis", "network": {"epochs": 0}}, "needs `epochs`"),
        ({}, "3 reviews"),
    ],
)
def test_what_cannot_train_is_refused_by_name(reviews, settings, cause, tmp_path):
    with pytest.raises(megusta.MegustaError, match=cause):
        megusta.train(reviews.assign(rating=5).head(3), tmp_path, **settings)


@pytest.mark.slow
def test_a_killed_training_leaves_the_current_version_serving(city, home, tmp_path):
    before = megusta.load(home).recommend(user_id="u1")
    data = shutil.copytree(city, tmp_path / "data")
    (data / "photos" / "r1").mkdir(exist_ok=True)
    (data / "photos" / "r1" / "torn.jpg").write_bytes(b"\xff\xd8 not all there")
    said = ""
    command = [sys.executable, "-m", "megusta", "train", data, "--home", home]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as training:
        while "out of fold" not in said and (line := training.stderr.readline()):
            said += line
        training.kill()
    assert "torn.jpg" in said and "out of fold" in said
    assert megusta.load(home).recommend(user_id="u1") == before
    with Home(home).training_lock():
        assert Home(home).names() == [before.version]


def test_calibration_recovers_the_true_chance_from_weighted_logits():
    rng = np.random.default_rng(0)
    chance = expit(rng.normal(1.5, 1, 50_000))
    liked = (rng.random(len(chance)) < chance).astype(np.float32)
    weighted = 2 * logit(chance) - 1
    fitted = platt_scaling(weighted, liked, (1, 1))
    assert np.abs(expit(fitted.slope * weighted + fitted.intercept) - chance).mean() < 0.005
    assert fitted.threshold == pytest.approx(liked.mean(), abs=0.03)
