"""On pure noise nothing can be predicted, so any skill that the report shows has leaked."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import megusta
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_training.dataset.replay import Replay
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.evaluation import gate, next_visit, validation
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.sample_city import write_sample_city
from megusta_training.settings import Settings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    write_sample_city(folder, users=1500, restaurants=600, reviews=12_000, photos=0, noise=True)
    return folder


def skills(report):
    """The figures that are about four standard errors above chance."""
    (lists,) = (each for each in report.comparisons if (each.figure, each.rival) == ("ndcg10", "random"))
    likes = report.likes[0]
    leads = {"ndcg10": (lists.ours - lists.theirs, lists.interval), "auc": (likes.auc - 0.5, likes.interval)}
    return {figure for figure, (lead, (low, high)) in leads.items() if lead > high - low}


@pytest.fixture(scope="module")
def trainings(noise, quick, tmp_path_factory):
    """An honest training, then one into the same HOME with another seed and signals that leak."""
    home = tmp_path_factory.mktemp("home")
    honest = TrainingSet.fit

    def leaking(self, fold=None):
        on_all = honest(self)
        return on_all if fold is None else replace(on_all, interactions=self.interactions(fold))

    first = megusta.train(noise, home, **quick)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(TrainingSet, "fit", leaking)
        monkeypatch.setattr(gate, "regressions", lambda *_: ["It is worse than popularity."])
        return first, megusta.train(noise, home, seed=1, **quick), Home(home)


def test_noise_shows_no_skill(trainings):
    assert skills(trainings[0].report) == set()
    assert trainings[0].report.recommendation.decision != "ship"


def test_signals_fitted_on_held_out_reviews_are_caught(trainings):
    assert skills(trainings[1].report) == {"ndcg10", "auc"}


def test_unchanged_data_is_promoted_whatever_the_seed_and_the_figures(trainings):
    _, outcome, home = trainings
    assert outcome.promoted and home.current_name() == "v2"
    assert "version" not in {each.role for each in outcome.report.comparisons}  # nothing was learned twice


@pytest.fixture(scope="module")
def random_orders():
    """Each goes to any of 60 restaurants, so a list of ten has an NDCG of 4.54 / 60 whatever it holds."""
    rng, size = np.random.default_rng(0), 12_000
    times = pd.Timestamp("2025-01-01", tz="+01:00") + pd.to_timedelta(
        rng.integers(300 * 1440, size=size), "min"
    )
    ids = {"user_id": rng.integers(300, size=size), "restaurant_id": rng.integers(60, size=size)}
    return pd.DataFrame({**ids, "type": "order", "date": times})


def test_random_orders_show_no_skill_at_the_next_visit(random_orders, quick, tmp_path):
    figures = megusta.train(random_orders, tmp_path, **quick).report.figures
    assert figures["next_ndcg10"] == pytest.approx(4.54 / 60, abs=0.03)


def test_a_query_that_holds_its_own_visit_is_caught(random_orders, monkeypatch):
    training_set = TrainingSet.without_photos(read_data(random_orders)[0], Settings())
    test, honest = validation.test_set_of(training_set, Split.of(training_set).test, 300), Replay.query

    def ndcg_of_own_visits():
        (baseline,) = next_visit.own_visits(test)
        return Evaluator(test, baseline, []).figures(baseline)["next_ndcg10"]

    def leaking(self):
        return honest(replace(self, entries=np.minimum(self.entries + 1, len(self.log.day) - 1)))

    assert ndcg_of_own_visits() == pytest.approx(4.54 / 60, abs=0.03)
    monkeypatch.setattr(Replay, "query", leaking)
    assert ndcg_of_own_visits() > 0.5
