"""A new signal or candidate source is one file and one line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import megusta
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.registry.home import Home
from megusta_recommender.retrieval import SOURCES
from megusta_recommender.signals import SIGNALS
from model.new_components import LeastReviewed, ReviewCount

# In a process of its own, where they are listed before the settings are defined, as in a package's own list.
TRAIN = """
import gc
import sys

gc.set_threshold(100_000)

from megusta_recommender import retrieval, signals
from model.new_components import LeastReviewed, ReviewCount

signals.SIGNALS["review_count"] = ReviewCount
retrieval.SOURCES = {"least_reviewed": LeastReviewed} | retrieval.SOURCES

import megusta

network = {"epochs": 0, "id_dropout": [1.0]}
megusta.train(*sys.argv[1:], folds=2, network=network, signals={"review_count": {"power": 0.5}})
"""


@pytest.mark.slow
def test_a_new_signal_and_source_are_fitted_saved_loaded_and_used(city, tmp_path, monkeypatch):
    reviews = pd.read_csv(city / "reviews.csv")
    reviews.to_csv(tmp_path / "reviews.csv", index=False)
    command = [sys.executable, "-c", TRAIN, tmp_path / "reviews.csv", tmp_path / "home"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    monkeypatch.setitem(SIGNALS, "review_count", ReviewCount)
    monkeypatch.setitem(SOURCES, "least_reviewed", LeastReviewed)
    version = Home(tmp_path / "home").current()
    model, rows = version.model, np.arange(len(version.model.catalogue))
    counts = reviews.restaurant_id.value_counts()[[version.restaurant_ids[row] for row in rows]].to_numpy()
    stranger = Query(Histories.single(np.zeros(0, np.int32), np.zeros(0, "f"), np.zeros(0)), np.array([-1]))

    column = model.features.columns.index("review_count.reviews")
    np.testing.assert_allclose(model.features.score(stranger, rows[None])[0, :, column], counts**0.5, 1e-6)
    relevance, *_, without_it = model.relevance_without_each_signal(stranger, rows)
    assert not np.allclose(relevance, without_it)
    (retrieved,) = model.retrieve(stranger, 20, None, "new")
    assert counts[retrieved[:3]].tolist() == sorted(counts)[:3] and counts[retrieved[3]] > np.median(counts)
    assert len(megusta.load(tmp_path / "home").recommend(user_id="u1", explain=True).items) == 10
