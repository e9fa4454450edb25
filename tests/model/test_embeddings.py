"""The two-tower model, from its training to the vectors that are served and exported."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import megusta
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.registry.home import Home
from megusta_recommender.retrieval.retriever import Retriever
from tests.conftest import LIGHT, LINEAR

CLIQUES, EACH = 6, 20


@pytest.fixture(scope="module")
def learned_home(tmp_path_factory):
    """Each user eats at eight restaurants of one clique. One restaurant has no visit."""
    rng, home = np.random.default_rng(0), tmp_path_factory.mktemp("embeddings") / "home"
    visits = [
        (f"u{user}", f"r{user % CLIQUES}-{number}")
        for user in range(300)
        for number in rng.permutation(EACH)[:8]
    ]
    reviews = pd.DataFrame(visits, columns=["user_id", "restaurant_id"])
    restaurants = pd.DataFrame({"restaurant_id": [*reviews.restaurant_id.unique(), "unvisited"]})
    embeddings = {"fewest_restaurants": 100, "width": 16, "negatives": 64, "epochs": 6}
    settings = {"embeddings": embeddings, **LINEAR, **LIGHT}
    megusta.train(reviews, home, restaurants=restaurants, **settings)
    return home


@pytest.mark.slow
def test_a_large_catalogue_ranks_and_retrieves_by_embeddings_and_a_small_one_does_not(
    learned_home, trained_home
):
    for home, is_large in (learned_home, True), (trained_home, False):
        model = Home(home).current().model
        assert ("embedding" in model.features.signals) == ("embedding" in model.retriever.sources) == is_large
    listed = megusta.load(learned_home).recommend(history=[{"restaurant_id": "r3-0"}], preview=True).items
    assert {item.restaurant_id[:2] for item in listed} == {"r3"}


@pytest.mark.both_backends
def test_training_finds_what_the_start_lacks(interactions, monkeypatch):
    from megusta_training import two_tower
    from megusta_training.settings import EmbeddingSettings

    monkeypatch.setattr(two_tower, "spectral_factors", lambda *_: np.zeros((interactions.rows, 1), "f"))
    embeddings = two_tower.learn_embeddings(
        interactions, EmbeddingSettings(width=16, negatives=128, learning_rate=0.1)
    )
    visited, region = np.flatnonzero(embeddings.restaurants.any(axis=1)), interactions.region
    nearest = visited[(embeddings.history[visited] @ embeddings.restaurants[visited].T).argsort()[:, -5:]]
    assert (region[nearest] == region[visited, None]).mean() > 0.9  # a quarter by chance
    assert not embeddings.history[interactions.counts == 0].any()


def test_a_fold_in_which_nobody_has_two_visits_learns_nothing_and_proposes_nothing(interactions, query):
    from megusta_training.settings import EmbeddingSettings
    from megusta_training.two_tower import learn_embeddings

    histories = interactions.histories
    singles = histories.take(np.flatnonzero(histories.lengths == 1))
    fold = Interactions(
        singles, interactions.catalogue, 0, None, lambda own: learn_embeddings(own, EmbeddingSettings())
    )
    found = Retriever.fit(fold, ["embedding"]).retrieve(
        query.take(np.arange(4)), fold.catalogue, 10, None, "new"
    )
    assert not fold.embeddings.restaurants.any() and not found.size


@pytest.mark.slow
def test_the_exported_vectors_are_the_served_ones_less_the_deleted(learned_home, tmp_path):
    recommender, file = megusta.load(learned_home), tmp_path / "new" / "vectors.parquet"
    recommender.delete_restaurant("r0-0")
    recommender.put_restaurant("added", name="Added")
    command = [sys.executable, "-m", "megusta", "export-embeddings", "--home", learned_home, "--out", file]
    subprocess.run(command, check=True)
    table = pd.read_parquet(file).set_index("restaurant_id")
    assert len(table) == CLIQUES * EACH - 1 and "r0-0" not in table.index
    served = recommender.embedding(" r2-5 ")
    assert (served.restaurant_id, served.region, served.version) == ("r2-5", 0, table.version.iloc[0])
    np.testing.assert_array_equal(np.float32(served.vector), table.vector["r2-5"])
    assert np.linalg.norm(served.vector) == pytest.approx(1) and len(served.vector) == 16
    cosines = table.vector.map(lambda each: each @ served.vector)
    assert set(cosines.nlargest(EACH).index.str[:2]) == {"r2"}
    assert recommender.embedding("added").vector is recommender.embedding("unvisited").vector is None
    with pytest.raises(megusta.MegustaError, match="r0-0"):
        recommender.embedding("r0-0")
    with pytest.raises(megusta.MegustaError, match="parquet"):
        recommender.export_embeddings(tmp_path / "vectors.csv")
