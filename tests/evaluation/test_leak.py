"""On pure noise nothing can be predicted, so any skill that the report shows has leaked."""

from dataclasses import replace

import pytest

import megusta
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.sample_city import write_sample_city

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


def test_noise_shows_no_skill(noise, quick, tmp_path):
    assert skills(megusta.train(noise, tmp_path, **quick).report) == set()


def test_signals_fitted_on_held_out_reviews_are_caught(noise, quick, tmp_path, monkeypatch):
    honest = TrainingSet.fit

    def leaking(self, train=None):
        on_all = honest(self)
        return on_all if train is None else replace(on_all, interactions=self.interactions(train))

    monkeypatch.setattr(TrainingSet, "fit", leaking)
    assert skills(megusta.train(noise, tmp_path, **quick).report) == {"ndcg10", "auc"}
