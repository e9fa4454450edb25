"""Measures how well the model ranks restaurants that it has no review of: by photo, by listing, and by both.

The reviewed restaurants are cut into folds, as having a review at all would give a restaurant away. For each
fold the model is trained without its reviews, and every user ranks that fold's restaurants.

    python -m benchmarks.cold_start DATA [--rounds 3] [--home HOME]
"""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.table import Row, markdown
from megusta_common.progress import log
from megusta_recommender.core.arrays import Mask
from megusta_recommender.data.dataset import Dataset, Restaurant
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_training.dataset.splits import Split
from megusta_training.evaluation import inference, metrics
from megusta_training.evaluation.bootstrap import Statistic
from megusta_training.evaluation.holdout import TestSet
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.ranker.training import train_model
from megusta_training.settings import Settings

FOLDS, ROUNDS = 5, 3
LISTING = ("categories", "latitude", "longitude")
PHOTO, RESNET = "photo", "photo, by ResNet50"
LISTED, BOTH = "categories and position", "photo, categories and position"
# What is known of every restaurant, and the settings.
VARIANTS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    PHOTO: ((), {}),
    RESNET: ((), {"encoder": "resnet50"}),
    LISTED: (LISTING, {"use_photos": False}),
    BOTH: (LISTING, {}),
}
CHANCE = "chance"
COMPARISONS = ((PHOTO, CHANCE), (PHOTO, RESNET), (LISTED, CHANCE), (BOTH, LISTED))


def run(data: Path) -> list[Row]:
    """Measures each set that is a DATA folder with photos, and so has no split of its own."""
    folders = [photos.parent for photos in sorted(data.glob("*/photos/"))]
    return [row for folder in folders if (folder / "reviews.csv").exists() for row in compare(folder)]


def compare(folder: Path, rounds: int = ROUNDS, home: Path | None = None) -> list[Row]:
    dataset = read_data(folder)[0]
    with tempfile.TemporaryDirectory() as scratch:
        aucs = {name: rank_auc(dataset, name, rounds, Home(home or Path(scratch))) for name in VARIANTS}
    aucs[CHANCE] = Statistic(len(dataset.restaurants), lambda _: 0.5, len(dataset.restaurants))
    work = f"new restaurants of {folder.name}, known by "
    return [
        Row.of_lead(work + ours, aucs[ours], rival, aucs[rival], "rank_auc") for ours, rival in COMPARISONS
    ]


def rank_auc(dataset: Dataset, variant: str, rounds: int, home: Home) -> Statistic:
    """Returns the mean over all folds of all rounds. It is the restaurants that are resampled."""
    known, table = VARIANTS[variant]
    restaurants = [
        Restaurant(each.restaurant_id, **{field: getattr(each, field) for field in known})
        for each in dataset.restaurants
    ]
    dataset, reviewed = replace(dataset, restaurants=restaurants), np.unique(dataset.reviews.restaurant)
    folds = []
    for seed in range(rounds):
        for rows in np.array_split(np.random.default_rng(seed).permutation(reviewed), FOLDS):
            hidden = np.isin(np.arange(len(restaurants)), rows)
            folds.append(_on_fold(dataset, hidden, Settings.read(None, seed=seed, **table), home))
            log.info("%s, fold %d of %d: %.3f", variant, len(folds), rounds * FOLDS, folds[-1][1].value)

    def mean(counts: Any) -> float:
        return float(np.nanmean([auc.compute(counts[test.new_restaurants]) for test, auc in folds]))

    return Statistic(len(restaurants), mean, len(reviewed))


def _on_fold(dataset: Dataset, hidden: Mask, settings: Settings, home: Home) -> tuple[TestSet, Statistic]:
    held_out = hidden[dataset.reviews.restaurant]
    events = dataset.events[~hidden[dataset.events.restaurant]]
    # A review's photo would go with it.
    photos = dataset.photos[~hidden[dataset.photos.restaurant] | (dataset.photos.user < 0)]
    train = replace(dataset, events=events, reviews=dataset.reviews[~held_out], photos=photos)
    training_set = EmbeddedData.of(train, home, settings).training_set
    model = train_model(training_set, Split.of(training_set)).refit()
    test = TestSet(
        training_set.dataset, training_set.catalogue, dataset.reviews[held_out], hidden, settings.seed
    )
    lists = inference.predict_model(model, test, "the model", "model", "").new_lists
    assert lists is not None
    return test, metrics.rank_auc(test, lists)


def main(
    data: Annotated[Path, typer.Argument(exists=True, help="A DATA folder with photos.")],
    rounds: Annotated[int, typer.Option(min=1, help=f"Each cuts {FOLDS} folds anew.")] = ROUNDS,
    home: Annotated[Path | None, typer.Option(help="Keeps the photos' vectors between runs.")] = None,
) -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    print(markdown(compare(data.absolute(), rounds, home), "cold_start"))


if __name__ == "__main__":
    typer.run(main)
