"""One training of `benchmarks.approaches`, made to be run in a process of its own."""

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
from megusta_recommender.data.options import DEFAULTS
from megusta_recommender.data.reader import read_data
from megusta_recommender.home import Home
from megusta_recommender.model.arrays import unit
from megusta_training.augmentation import review_of_photos
from megusta_training.encoders import PRETRAINED, exported
from megusta_training.encoders.learned import TrainingLog
from megusta_training.evaluation import external, inference, validation
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.learning import Learned, Split, learn
from megusta_training.preparing import Prepared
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
    shuffled: list[list[float]] = []  # by the same network, learned and asked with the photos shuffled


def on_new_places(folder: Path, home: Home, settings: Settings) -> Outcome:
    """`rank_auc` on the places that validation hides, and on those of test.csv."""
    dataset = read_data(folder / "train")[0]
    _, learned, outcome = _trained(dataset, home, settings)
    material, split = learned.material, learned.split
    held_out = validation.test_set_of(material, split, split.reported, len(dataset.user_ids))
    from_file, _ = external.read_test_set(
        folder / "test.csv", material.dataset, material.catalogue, DEFAULTS, 0
    )
    for name, test, model in (
        ("validation", held_out, learned.before_refit),
        ("test", from_file, learned.refitted),
    ):
        evaluator = Evaluator(test, inference.predict_model(model, test, name, "model", ""), [])
        if (auc := evaluator.statistic("rank_auc", evaluator.model)) and auc.value:
            outcome.figures |= {name: auc.value, f"{name} error": float(np.nanstd(auc.resampled))}
    return outcome


def on_planted(folder: Path, home: Home, settings: Settings, noise: bool, plantings: int) -> Outcome:
    """Learns from reviews of the photos in `folder`/train, and scores those of `folder`/test."""
    outcomes = [_on_planting(folder, home, settings, noise, seed) for seed in range(plantings)]
    joined = {name: [getattr(each, name)[0] for each in outcomes] for name in ("liked", "scores", "shuffled")}
    return msgspec.structs.replace(outcomes[0], **joined)


def _on_planting(folder: Path, home: Home, settings: Settings, noise: bool, seed: int) -> Outcome:
    write_planted([folder / "train", folder / "test"], home.path / "planted", noise, seed)
    whole = read_data(home.path / "planted")[0]
    is_test = np.array([path.is_relative_to(folder / "test") for path in whole.photos.paths])
    review = review_of_photos(whole)
    dataset = replace(whole, reviews=whole.reviews[np.sort(review[~is_test])], photos=whole.photos[~is_test])
    prepared, learned, outcome = _trained(dataset, home, settings)
    assert prepared.encoder
    catalogue = learned.material.catalogue
    test = TestSet(dataset, catalogue, whole.reviews[review[is_test]], np.zeros(len(catalogue), bool), seed)

    def scores(learned: Learned, vectors: Any) -> list[float]:
        model, rows = learned.refitted, np.arange(len(vectors))
        blank = Predictions("", "model", "", score=np.zeros(len(rows), np.float32), predicted_like=rows < 0)
        return inference.with_photos_shown(blank, model, test, rows, model.look(vectors)).score.tolist()

    vectors = embed_photos(whole.photos[is_test].paths, prepared.encoder, home.vector_cache).vectors
    outcome.liked, outcome.scores, outcome.shuffled = (
        [test.relevant.tolist()],
        [scores(learned, vectors)],
        [[]],
    )
    if not noise:
        control = learn(prepared.shuffled(), learned.split)
        outcome.shuffled = [scores(control, np.random.default_rng(seed).permutation(vectors))]
        outcome.figures = _probed(folder, prepared.encoder, home) if seed == 0 else {}
    return outcome


def _trained(dataset: Any, home: Home, settings: Settings) -> tuple[Prepared, Learned, Outcome]:
    if settings.encoder in PRETRAINED:
        embed_photos(dataset.photos.paths, exported(settings.encoder), home.vector_cache)
    start = time.process_time()
    prepared = Prepared.of(dataset, home, settings)
    learned = learn(prepared.material, Split.of(prepared.material))
    record = prepared.encoder and TrainingLog.read(prepared.encoder.folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return prepared, learned, Outcome(time.process_time() - start, peak, record.losses if record else [])


def _probed(folder: Path, encoder: Encoder, home: Home) -> dict[str, float]:
    """A logistic regression's accuracy: cross-validated within train, and on test."""
    paths = [photo_files(folder / part) for part in ("train", "test")]
    train, from_file = (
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
        "test": float(probe.fit(*train).score(*from_file)),
    }
