"""One small experiment that is interrupted, resumed, changed, and repeated on a cluster."""

import json
import re
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest

import megusta
from megusta_training.experiments import trial
from megusta_training.settings import Settings
from tests.browser import browser, readable_text  # noqa: F401 (a fixture)

pytestmark = pytest.mark.slow

BROKEN = 13  # a width whose training is made to fail
GRID = {
    "choose_by": "auc",
    "review_photos": True,
    "held_out": 0.2,
    "settings": {"preset": "thesis", "folds": 2, "network": {"epochs": 2, "width": 16}},
    "stages": [
        {"name": "rate", "vary": {"network": {"learning_rate": [1e-7, 0.01]}}},
        {"name": "<b>width</b>", "variants": {r"$\oops$ <i>": {}, "odd": {"network": {"width": BROKEN}}}},
    ],
}
FIRST_TRIAL = GRID | {"stages": [{"name": "rate", "vary": {"network": {"learning_rate": [1e-7]}}}]}


@pytest.fixture(scope="module")
def done(village, tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    data, test, out = shutil.copytree(village, folder / "data"), folder / "test.csv", folder / "out"
    reviews = pd.read_csv(data / "reviews.csv")
    reviews[:-300].to_csv(data / "reviews.csv", index=False)
    reviews[-301:].to_csv(test, index=False)
    other = megusta.write_sample_city(folder / "other", users=150, restaurants=25, reviews=1200, photos=0)
    begun, train_model = [], trial.train_model

    def troubled(training_set, split):
        begun.append(training_set)
        if len(begun) == 2:
            raise KeyboardInterrupt
        if training_set.settings.network.width == BROKEN:
            raise ZeroDivisionError("on purpose")
        return train_model(training_set, split)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "train_model", troubled)
        with pytest.raises(KeyboardInterrupt):
            megusta.experiment(GRID, data, other, test=test, out=out)
        report = megusta.experiment(GRID, data, other, test=test, out=out)
    return SimpleNamespace(report=report, begun=begun, data=data, test=test, out=out)


@pytest.fixture
def again(done, tmp_path, monkeypatch):
    """A copy of it all, elsewhere, where any training fails."""
    folder = shutil.copytree(done.out.parent, tmp_path / "copy")
    monkeypatch.setattr(trial, "train_model", None)

    def run(grid=FIRST_TRIAL, **options):
        report = megusta.experiment(
            grid, folder / "data", test=folder / "test.csv", out=folder / "out", **options
        )
        return report.stages[0].trials[0]

    return SimpleNamespace(folder=folder, run=run)


def test_it_resumes_and_each_stage_keeps_the_last_winner(done):
    trained = [(each.settings.network.learning_rate, each.settings.network.width) for each in done.begun]
    assert trained == [(1e-7, 16), (0.01, 16), (0.01, 16), (0.01, BROKEN), (0.01, 16)]
    slow, fast = done.report.stages[0].trials
    assert fast.chosen and fast.validation > slow.validation and fast.test > 0.55
    winner = Settings.read(done.out / "winner.toml")
    assert winner == done.begun[-1].settings


def test_trials_never_see_the_validation_reviews_or_the_test_file(done):
    first, other = done.report.cities
    assert len(done.begun[0].dataset.reviews) == first.trained_on == 1700 - first.validation_reviews
    assert (first.test_reviews, first.left_out["trained on"]) == (300, 1)
    assert len(done.begun[-1].dataset.reviews) == 1200 - other.validation_reviews - other.test_reviews
    assert other.figures["auc"] > 0.55 and other.left_out is None


def test_a_failed_trial_is_reported_and_the_rest_go_on(done):
    kept, failed = done.report.stages[1].trials
    assert kept.chosen and "ZeroDivisionError: on purpose" in failed.error
    assert done.report.failures == 1 and "1 trial failed" in done.report.summary()


def test_the_page_needs_nothing_else_and_names_stay_text(done, browser):  # noqa: F811
    page = (done.out / "report.html").read_text()
    assert "&lt;b&gt;width" in page and "<b>" not in page and "<i>" not in page
    assert not re.search("src=|href=", page)
    chosen = done.report.stages[0].trials[1]
    assert f"{chosen.test:.4f}" in readable_text(browser, page)
    assert json.loads((done.out / "report.json").read_text())["stages"][0]["trials"][1]["test"] == chosen.test


def test_moving_the_files_or_spelling_out_a_default_trains_nothing(done, again):
    spelled = FIRST_TRIAL | {"settings": GRID["settings"] | {"seed": 0}}
    assert again.run(spelled).figures == done.report.stages[0].trials[0].figures


def rerated(file):
    reviews = pd.read_csv(file)
    reviews.loc[5, "rating"] = reviews.rating[5] % 5 + 1
    reviews.to_csv(file, index=False)


def rephotographed(folder):
    one, another = sorted((folder / "data" / "photos").glob("*/*.jpg"))[:2]
    shutil.copy(one, another)


def cut_short(folder):
    for file in (folder / "out" / "trials").glob("*.npz"):
        file.write_bytes(file.read_bytes()[:500])


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: rerated(folder / "data" / "reviews.csv"),
        lambda folder: rerated(folder / "test.csv"),
        lambda folder: (folder / "data" / "restaurants.csv").unlink(),
        rephotographed,
        cut_short,
    ],
)
def test_changed_files_are_not_taken_for_a_finished_trial(again, change):
    change(again.folder)
    with pytest.raises(megusta.MegustaError, match=r"Every trial of 'rate' failed.*not callable"):
        again.run()


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"held_out": 0.1}, {"review_photos": False}, {"settings": GRID["settings"] | {"folds": 3}}],
)
def test_changed_settings_are_not_taken_for_a_finished_trial(again, change):
    with pytest.raises(megusta.MegustaError, match=r"Every trial of 'rate' failed.*not callable"):
        again.run(FIRST_TRIAL | change)


def test_a_cluster_gives_the_same_figures(done, again, nodes):
    shutil.rmtree(again.folder / "out" / "trials")
    assert again.run(ray=nodes.address).figures == pytest.approx(
        done.report.stages[0].trials[0].figures, abs=1e-3
    )


@pytest.mark.parametrize(
    ("harm", "message"), [("unlink", "cannot see .*same paths"), ("write", "changed during")]
)
def test_a_trial_that_lacks_a_photo_or_finds_another_says_so(again, monkeypatch, harm, message):
    photo, another = sorted((again.folder / "data" / "photos").glob("*/*.jpg"))[:2]
    run = trial.Trial.run

    def elsewhere(self, city):
        photo.unlink() if harm == "unlink" else shutil.copy(another, photo)
        return run(self, city)

    monkeypatch.setattr(trial.Trial, "run", elsewhere)
    with pytest.raises(megusta.MegustaError, match=message):
        again.run(FIRST_TRIAL | {"seed": 1})
