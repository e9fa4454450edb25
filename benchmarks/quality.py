"""Compares our lists and like scores with the peers', on every NAME/train with a NAME/test.csv beside it.

All learn from `train` alone, and are scored by the formulas of `megusta evaluate`. To run it on some folders:

    python -m benchmarks.quality NAME [NAME ...]
"""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from benchmarks import rivals
from benchmarks.homes import data_sets, trained
from benchmarks.table import Row, markdown
from megusta_common.progress import log
from megusta_embeddings.cache import embed_photos
from megusta_recommender.core.arrays import Floats, unit
from megusta_recommender.core.projections import mean_by_restaurant
from megusta_recommender.data.options import DEFAULTS
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_training.evaluation import baselines, external, inference
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.evaluation.record import trained_on

PICTURE_WIDTH = 128  # principal components: LightFM's time grows with the number of features
FEWEST_NEW_USERS = 100
HIDDEN_IN_VALIDATION = 0.15


def run(data: Path) -> list[Row]:
    return [row for train in data_sets(data) for row in compare(train.parent, Home(trained(train)))]


def compare(folder: Path, home: Home) -> Iterator[Row]:
    """Yields our metrics beside each peer's. `home` was trained on `folder / "train"`."""
    version = home.current()
    test, _ = external.read_test_set(
        folder / "test.csv", trained_on(version), version.model.catalogue, DEFAULTS, 0
    )
    evaluator = Evaluator(
        test, inference.predict_version(version, test, "megusta", "model", "as published"), []
    )
    ours = evaluator.figures(evaluator.model)
    for peer, figures in peers_predictions(test, pictures(folder / "train", home)):
        theirs = evaluator.figures(peer)
        log.info("%s, %s (%s)", folder.name, peer.name, peer.about)
        for figure in figures:
            if figure in ours and figure in theirs:
                if figure != "recall20" and (lead := evaluator.compare(figure, peer)):
                    log.info(
                        "  our %s is %s; 95%% interval of the lead: %s", figure, lead.outcome, lead.interval
                    )
                yield Row(f"quality on {folder.name}", ours[figure], peer.name, theirs[figure], figure)


def peers_predictions(test: TestSet, pictures: Floats) -> Iterator[tuple[Predictions, tuple[str, ...]]]:
    """Yields each peer's predictions, with the metrics that it competes for."""
    by_photos = rivals.BY_PHOTOS if pictures.any() else ()
    validation_set = test.validation_set(HIDDEN_IN_VALIDATION if test.only_new else 0)
    if test.only_new:
        for peer in by_photos:
            yield peer.tune_and_predict(test, validation_set, "rank_auc", pictures), ("rank_auc",)
    else:
        lists = ("ndcg10", "recall20")
        for baseline in (baselines.POPULAR, baselines.EASE):
            yield baseline.predict(test, validation_set), lists
        by_dates = () if np.isnan(test.interactions.histories.day).all() else rivals.BY_DATES
        for peer in (*rivals.BY_REVIEWS, *by_dates, *by_photos):
            yield peer.tune_and_predict(test, validation_set, "ndcg10", pictures), lists
        if len(np.unique(test.reviews.user[test.relevant & (test.history_length == 0)])) >= FEWEST_NEW_USERS:
            yield baselines.TRENDING.predict(test, validation_set), ("ndcg10_new_users",)
    if test.rated.any():
        yield rivals.SURPRISE.tune_and_predict(test, validation_set, "auc", pictures), ("auc", "b_score")
        yield baselines.usual_ratings(test), ("auc", "b_score")


def pictures(train: Path, home: Home) -> Floats:
    """Returns [restaurants, width]: the mean of each one's photo vectors from our encoder, after a PCA."""
    dataset, encoder = read_data(train)[0], home.current().encoder
    if encoder is None:
        return np.zeros((len(dataset.restaurants), 0), np.float32)
    embedded = embed_photos(dataset.photos.paths, encoder, home.vector_cache)
    narrow = PCA(min(PICTURE_WIDTH, *embedded.vectors.shape), random_state=0).fit_transform(
        unit(embedded.vectors.astype(np.float32))
    )
    return unit(
        mean_by_restaurant(narrow, dataset.photos.restaurant[embedded.readable], len(dataset.restaurants))
    )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    folders = [Path(name).absolute() for name in sys.argv[1:]]
    print(markdown([row for each in folders for row in compare(each, Home(trained(each / "train")))]))
