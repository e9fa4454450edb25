"""An experiment's file, the cut of its data, and how a winner is chosen. Nothing here is trained."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import megusta
from megusta_training.evaluation.holdout import Predictions
from megusta_training.experiments import scoring
from megusta_training.experiments.grid import Choice, Grid, settings_of
from megusta_training.experiments.splits import City
from megusta_training.experiments.trial import Result
from megusta_training.settings import overlaid

SEEDS = {"stages": [{"name": "seeds", "vary": {"seed": [1, 2]}}]}


def staged(**stage):
    return {"stages": [{"name": "one", **stage}]}


def read(data, **grid):
    return City.read(data, None, megusta.ReadOptions(), Grid.read(SEEDS | grid))


def pairs(rows):
    return set(zip(rows.user.tolist(), rows.restaurant.tolist(), strict=True))


def test_the_plan_counts_the_thesis_trials(tmp_path):
    command = [sys.executable, "-m", "megusta", "experiment", "thesis", "one", "two", "--plan"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert done.stdout.startswith("25 trials") and "imbalance: 6" in done.stdout
    assert not any(tmp_path.iterdir())


def test_the_thesis_grid_has_all_of_its_axes():
    grid = Grid.read("thesis")
    every = [
        settings_of(overlaid(grid.settings, c.changes)) for stage in grid.stages for c in stage.choices()
    ]
    cnns = {(name, tuned) for name in ("resnet50", "inception_v3") for tuned in (False, True)}
    assert {(each.encoder, each.fine_tune) for each in every} == cnns | {("autoencoder", False)}
    assert len({(each.augment, each.network.class_weights) for each in every}) == 6
    assert len({(each.network.optimizer, each.network.monitor) for each in every}) == 4
    assert len({(each.network.learning_rate, each.network.width) for each in every}) == 8
    assert not any(each.network.signals for each in every)


def test_a_stage_is_each_variant_with_every_combination():
    variants = {"wide": {"network": {"width": 32}}, "thesis": {"preset": "thesis"}}
    vary = {"seed": [1, 2], "network": {"id_dropout": [[0.5], [0.5, 0.2]]}}
    choices = Grid.read(staged(variants=variants, vary=vary)).stages[0].choices()
    assert len(choices) == len({each.name for each in choices}) == 8
    assert choices[1] == Choice(
        "wide, seed 1, id_dropout [0.5,0.2]", {"seed": 1, "network": {"width": 32, "id_dropout": [0.5, 0.2]}}
    )


def test_paths_in_a_file_start_from_its_folder(tmp_path):
    (tmp_path / "grid.toml").write_text(
        'data = ["a"]\ntests = ["t.csv"]\n[[stages]]\nname = "s"\nvary.seed = [1]'
    )
    grid = Grid.read(tmp_path / "grid.toml")
    assert (grid.data, grid.tests) == ([str(tmp_path / "a")], [str(tmp_path / "t.csv")])


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("nowhere.toml", "no file nowhere.toml.*thesis"),
        ({}, "stages"),
        (SEEDS | {"choose_by": "luck"}, "choose_by"),
        (SEEDS | {"settings": {"file": 1}}, "no setting called `file`"),
        (staged(vary={"seed": np.arange(2)}), "numpy.ndarray"),
        (staged(), "neither `vary` nor `variants`"),
        (staged(vary={"seed": 1}), "`vary.seed` must be a list"),
        (staged(vary={"network": {"width": []}}), "`vary.network.width` must be a list"),
        (staged(vary={"network": {"width": [8, 0]}}), r"'one', with width 0.*network\.width"),
        (staged(vary={"encoder": ["resnet5"]}), "'resnet5'"),
        (staged(vary={"data": {"like_from": [3, 4]}}), "`data` cannot vary"),
        (
            staged(vary={name: [*range(999)] for name in ("seed", "folds", "copies", "candidates")}),
            "past the limit",
        ),
    ],
)
def test_a_bad_file_is_refused_before_any_work(village, tmp_path, grid, message):
    with pytest.raises(megusta.MegustaError, match=message):
        megusta.experiment(grid, village, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_data_that_cannot_choose_is_refused_before_any_work(village, tmp_path):
    reviews, out = pd.read_csv(village / "reviews.csv"), tmp_path / "out"
    reviews.drop(columns="rating").to_csv(tmp_path / "visits.csv", index=False)
    reviews[:3].to_csv(tmp_path / "few.csv", index=False)
    for data, choose_by, message in (
        ([], "auc", "There is no DATA"),
        ([tmp_path / "visits.csv"], "b_score", "give no B-score"),
        ([tmp_path / "few.csv"], "ndcg10", "give no NDCG@10"),
        ([village, tmp_path / "missing"], "auc", "missing"),
    ):
        with pytest.raises(megusta.MegustaError, match=message):
            megusta.experiment(SEEDS | {"choose_by": choose_by}, *data, out=out)
    assert not out.exists()


@pytest.mark.parametrize("choose_by", ["auc", "rank_auc"])
def test_no_review_or_photo_is_in_two_parts(city, choose_by):
    splits = read(city, review_photos=True, held_out=0.25, choose_by=choose_by)
    training, validation, test = (
        splits.training.reviews,
        splits.validation.test_set.reviews,
        splits.test.test_set.reviews,
    )
    assert min(len(validation), len(test)) > 1000
    assert len(pairs(training) | pairs(validation) | pairs(test)) == len(training) + len(validation) + len(
        test
    )
    assert not set(validation.user) & set(test.user)
    assert training.day.max() <= min(validation.day.min(), test.day.min())
    photos = splits.training.photos
    assert set() < pairs(photos[photos.user >= 0]) <= pairs(training)
    assert splits.test.test_set.hidden.any() == (choose_by == "rank_auc")
    assert not splits.test.test_set.hidden[training.restaurant].any()
    reviews = pd.read_csv(city / "reviews.csv", index_col="review_id")
    assert splits.test.photos
    for row, path in splits.test.photos.items():
        assert reviews.user_id[path.parent.name] == splits.training.user_ids[test.user[row]]
        assert path not in photos.paths


def test_validation_chooses_even_when_the_test_disagrees(city):
    splits = read(city)

    def predictions(name, test_set, right):
        liked = test_set.relevant ^ (np.random.default_rng(0).random(len(test_set.reviews)) > right)
        return Predictions(name, "model", "", score=liked * np.float32(0.8) + 0.1, predicted_like=liked)

    def result(name, on_validation, on_test):
        return Result(
            predictions(name, splits.validation.test_set, on_validation),
            predictions(name, splits.test.test_set, on_test),
            1,
        )

    lucky = result("lucky", 0.8, 0.7)
    results = [result("good", 0.7, 0.9), "it broke", lucky, replace(lucky), result("poor", 0.5, 0.5)]
    choices = [Choice(name, {}) for name in ("good", "broken", "lucky", "same", "poor")]
    stage = scoring.score_stage("stage", choices, results, "b_score", splits)
    assert [trial.name for trial in stage.trials if trial.chosen] == ["lucky"]
    outcomes = [trial.against_chosen and trial.against_chosen.outcome for trial in stage.trials]
    assert outcomes == ["better", None, None, "level", "worse"]
    assert "worse than “good” beyond noise" in stage.verdict and "within noise of “same”" in stage.verdict
    assert "2 trials tie on validation" in stage.verdict
    good = stage.trials[0]
    assert good.interval[0] < 0.9 < good.interval[1] and good.validation == pytest.approx(0.7, abs=0.06)
    assert good.test == pytest.approx(good.figures["b_score"])
