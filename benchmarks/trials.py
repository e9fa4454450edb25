"""Runs one training of `benchmarks.approaches`, which gives each a process of its own."""

import resource
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks.planted import write_planted
from megusta_embeddings.cache import embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.files import photo_files
from megusta_recommender.core.arrays import unit
from megusta_recommender.data.options import DEFAULTS
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_training.dataset.augmentation import review_of_photos
from megusta_training.dataset.splits import Split
from megusta_training.encoders import PRETRAINED, exported
from megusta_training.encoders.learned import TrainingLog
from megusta_training.evaluation import external, inference, validation
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.ranker.training import TrainedModel, train_model
from megusta_training.settings import Settings

TIMED = 48  # photos
PROBE_C = 100  # on unit vectors


class Outcome(msgspec.Struct):
    seconds: float  # of CPU, to train, with the pretrained vectors in the cache
    megabytes: float  # the process's peak by then
    encoder_losses: list[float]  # on validation, if it was trained
    figures: dict[str, float] = {}
    # On planted reviews, for each planting and each test photo:
    liked: list[list[bool]] = []
    scores: list[list[float]] = []
    shuffled: list[list[float]] = []  # by the same network, trained and tested with the photos shuffled


def on_new_restaurants(folder: Path, home: Home, settings: Settings) -> Outcome:
    """Measures `rank_auc` on the restaurants that validation hides, and on those of test.csv."""
    dataset = read_data(folder / "train")[0]
    _, trained, outcome = _train(dataset, home, settings)
    training_set, split = trained.training_set, trained.split
    held_out = validation.test_set_of(training_set, split.test, len(dataset.user_ids))
    from_file, _ = external.read_test_set(
        folder / "test.csv", training_set.dataset, training_set.catalogue, DEFAULTS, 0
    )
    for name, test, model in (
        ("validation", held_out, trained.before_refit),
        ("test", from_file, trained.refit()),
    ):
        evaluator = Evaluator(test, inference.predict_model(model, test, name, "model", ""), [])
        if (auc := evaluator.statistic("rank_auc", evaluator.model)) and auc.value:
            outcome.figures |= {name: auc.value, f"{name} error": float(np.nanstd(auc.resample()))}
    return outcome


def on_planted(folder: Path, home: Home, settings: Settings, noise: bool, plantings: int) -> Outcome:
    """Learns from reviews of the photos in `folder`/train, and scores those of `folder`/test."""
    outcomes = [_on_planting(folder, home, settings, noise, seed) for seed in range(plantings)]
    by_planting = {
        name: [getattr(each, name)[0] for each in outcomes] for name in ("liked", "scores", "shuffled")
    }
    return msgspec.structs.replace(outcomes[0], **by_planting)


def _on_planting(folder: Path, home: Home, settings: Settings, noise: bool, seed: int) -> Outcome:
    write_planted([folder / "train", folder / "test"], home.path / "planted", noise, seed)
    whole = read_data(home.path / "planted")[0]
    is_test = np.array([path.is_relative_to(folder / "test") for path in whole.photos.paths])
    review = review_of_photos(whole)
    dataset = replace(whole, reviews=whole.reviews[np.sort(review[~is_test])], photos=whole.photos[~is_test])
    embedded_data, trained, outcome = _train(dataset, home, settings)
    assert embedded_data.encoder
    catalogue = trained.training_set.catalogue
    test = TestSet(dataset, catalogue, whole.reviews[review[is_test]], np.zeros(len(catalogue), bool), seed)

    def scores(trained: TrainedModel, vectors: Any) -> list[float]:
        model, rows = trained.refit(), np.arange(len(vectors))
        blank = Predictions("", "model", "", score=np.zeros(len(rows), np.float32), predicted_like=rows < 0)
        rescored = inference.rescore_with_photos(blank, model, test, rows, model.photo_projection(vectors))
        assert rescored.score is not None
        return list(map(float, rescored.score))

    vectors = embed_photos(whole.photos[is_test].paths, embedded_data.encoder, home.vector_cache).vectors
    outcome.liked, outcome.shuffled = [test.relevant.tolist()], [[]]
    outcome.scores = [scores(trained, vectors)]
    if not noise:
        control = train_model(embedded_data.with_shuffled_photos(), trained.split)
        outcome.shuffled = [scores(control, np.random.default_rng(seed).permutation(vectors))]
        outcome.figures = _linear_probe(folder, embedded_data.encoder, home) if seed == 0 else {}
    return outcome


def _train(dataset: Any, home: Home, settings: Settings) -> tuple[EmbeddedData, TrainedModel, Outcome]:
    if settings.encoder in PRETRAINED:
        embed_photos(dataset.photos.paths, exported(settings.encoder), home.vector_cache)
    start = time.process_time()
    embedded_data = EmbeddedData.of(dataset, home, settings)
    trained = train_model(embedded_data.training_set, Split.of(embedded_data.training_set))
    record = embedded_data.encoder and TrainingLog.read(embedded_data.encoder.folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return (
        embedded_data,
        trained,
        Outcome(time.process_time() - start, peak, record.losses if record else []),
    )


def _linear_probe(folder: Path, encoder: Encoder, home: Home) -> dict[str, float]:
    """Returns a linear probe's accuracy: cross-validated within train, and on test."""
    paths = [photo_files(folder / part) for part in ("train", "test")]
    train, test = (
        (
            unit(embed_photos(some, encoder, home.vector_cache).vectors.astype(float)),
            [p.parent.name for p in some],
        )
        for some in paths
    )
    probe = LogisticRegression(C=PROBE_C, max_iter=1000)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    embed_photos(paths[1][:1], encoder, None)  # loads the runtime
    start = time.process_time()
    embed_photos(paths[1][:TIMED], encoder, None)
    return {
        "ms a photo": 1000 * (time.process_time() - start) / len(paths[1][:TIMED]),
        "validation": float(cross_val_score(probe, *train, cv=folds).mean()),
        "test": float(probe.fit(*train).score(*test)),
    }
