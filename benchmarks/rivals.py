"""Runs the peer libraries, each with a small grid of settings, in an environment of their own."""

import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from megusta_common.progress import log
from megusta_recommender.core.arrays import Floats
from megusta_training.evaluation.baselines import top_lists
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.evaluation.report import Metric
from megusta_training.ranker.calibration import best_threshold

PEERS = Path(__file__).with_name("peers")


@functools.cache
def python_with(requirements: str, folder: str) -> Path:
    environment = Path(__file__).parents[1] / folder
    uv, python = Path(sys.executable).with_name("uv"), environment / "bin" / "python"
    if not python.exists():
        log.info("Installing the peers in %s. With PyTorch, that is several gigabytes.", environment)
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, environment], check=True)
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", python, "-r", PEERS / requirements], check=True
    )
    return python


@dataclass(frozen=True)
class Peer:
    name: str
    function: str  # in peers/fit.py
    grid: Sequence[dict[str, Any]]

    def tune_and_predict(
        self, test: TestSet, validation_set: TestSet, figure: Metric, pictures: Floats
    ) -> Predictions:
        """Predicts with the settings and the like threshold that do best on `validation_set`."""
        if len(self.grid) == 1 and figure != "auc":
            return self.predict(test, self.grid[0], pictures)
        tried = [(self.predict(validation_set, settings, pictures), settings) for settings in self.grid]
        # A validation set that hides restaurants stands for a test of new restaurants alone.
        rows = ~validation_set.listable if validation_set.hidden.any() else validation_set.listable

        def validation_score(predictions: Predictions) -> float:
            found = Evaluator(validation_set, predictions, []).statistic(
                figure, predictions, rows if figure == "auc" else None
            )
            return (found and found.value) or 0

        best, settings = max(tried, key=lambda each: validation_score(each[0]))
        predictions, rows = self.predict(test, settings, pictures), rows & validation_set.rated
        assert best.score is not None and predictions.score is not None
        return replace(
            predictions,
            predicted_like=predictions.score
            >= best_threshold(best.score[rows], validation_set.relevant[rows])[0],
        )

    def predict(self, test: TestSet, settings: dict[str, Any], pictures: Floats) -> Predictions:
        histories = test.interactions.histories
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(
                Path(scratch, "reviews.npz"),
                user=histories.owner,
                restaurant=histories.restaurant,
                rating=histories.centred_rating,
                liked=test.interactions.liked,
                users=len(histories),
                pictures=pictures,
            )
            command = [
                python_with("requirements.txt", ".venv-peers"),
                PEERS / "fit.py",
                self.function,
                json.dumps(settings),
                scratch,
            ]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            with np.load(Path(scratch, "factors.npz")) as factors:
                users, restaurants = factors["users"], factors["restaurants"]
        likes = test.interactions.per_restaurant(test.interactions.liked)
        return Predictions(
            self.name,
            "baseline",
            ", ".join(f"{name} {value}" for name, value in settings.items()),
            lists=top_lists(test, lambda members: lambda some: users[some] @ restaurants[members].T, likes),
            new_lists=test.new_restaurants[
                np.argsort(
                    -users[test.new_restaurant_users] @ restaurants[test.new_restaurants].T, kind="stable"
                )
            ],
            score=np.einsum("ij,ij->i", users[test.reviews.user], restaurants[test.reviews.restaurant]),
        )


BY_REVIEWS = (
    Peer(
        "implicit ALS",
        "als",
        [
            {"on": on, "factors": factors, "regularization": regularization, "alpha": alpha}
            for on in ("likes", "visits")
            for factors, regularization, alpha in ((16, 10, 3), (32, 30, 10), (64, 100, 10))
        ],
    ),
    Peer(
        "LightFM WARP",
        "lightfm",
        [
            {"on": on, "epochs": 20, "no_components": 32, "item_alpha": alpha, "user_alpha": alpha}
            for on, alpha in (("likes", 1e-5), ("visits", 1e-5), ("visits", 2e-4))
        ],
    ),
    Peer(
        "Cornac BPR",
        "bpr",
        [
            {"on": on, "k": 64, "max_iter": 100, "learning_rate": rate, "lambda_reg": penalty}
            for on, rate, penalty in (("likes", 0.02, 0.01), ("visits", 0.02, 0.01), ("visits", 0.05, 0.03))
        ],
    ),
    Peer(
        "Cornac Mult-VAE",
        "mult_vae",
        [
            {"on": "visits", "k": 64, "autoencoder_structure": [], "beta": 1.0, "n_epochs": epochs}
            for epochs in (30, 60)
        ],
    ),
)
BY_DATES = (
    Peer(
        "Cornac SASRec",
        "sasrec",
        [
            {"embedding_dim": 32, "max_len": 12, "num_blocks": 1, "n_epochs": 4, "learning_rate": 0.003}
            # Few negatives from the batch and many at random, as its loss has no correction for popularity.
            | {"batch_size": 128, "n_sample": 2048, "sample_alpha": 0.0}
        ],
    ),
)
BY_PHOTOS = (
    Peer(
        "LightFM with photos",
        "lightfm",
        [{"on": on, "photos": True, "epochs": 10, "no_components": 32} for on in ("likes", "visits")],
    ),
    Peer("Cornac VBPR", "vbpr", [{"on": "likes", "k": 16, "k2": 16, "n_epochs": 15, "batch_size": 256}]),
)
SURPRISE = Peer(
    "Surprise",
    "surprise",
    [
        {"algorithm": "baseline", "reg_u": 15, "reg_i": 10},
        {"algorithm": "baseline", "reg_u": 3, "reg_i": 10},
        {"algorithm": "SVD", "n_factors": 20, "n_epochs": 30, "reg_all": 0.05, "init_std_dev": 0.02},
    ],
)
