"""Evaluates on a training's own held-out reviews, which its model was neither fitted nor tuned on."""

from dataclasses import replace

import msgspec

from megusta_common.progress import log
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.registry.home import Home
from megusta_training.dataset.folds import Fold
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.evaluation import inference
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.ranker.training import TrainedModel, train_model
from megusta_training.settings import Settings

OF_PHOTOS = ("use_photos", "encoder", "fine_tune", "augment", "copies", "tuning", "autoencoder")


def test_set_of(
    training_set: TrainingSet, fold: Fold, users: int, fitted: Interactions | None = None
) -> TestSet:
    """Returns the test set of one half of the hold-out, for a sample of users."""
    dataset, seed = training_set.dataset, training_set.settings.seed
    return replace(TestSet.of_fold(dataset, training_set.catalogue, fold, seed), fitted=fitted).sample(users)


def predict_own(name: str, trained: TrainedModel, test: TestSet) -> Predictions:
    """Returns the predictions of the model as it was before its refit on every review."""
    about = "before its refit on every review"
    return inference.predict_model(trained.before_refit, test, name, "model", about)


def predict_rival(
    name: str, theirs: Settings, ours: TrainedModel, test: TestSet, dataset: Dataset, home: Home
) -> Predictions | None:
    """Trains another version's settings on our split, and returns that model's predictions.

    The version itself will not do, as it may have been fitted on the held-out reviews. Returns None if its
    settings would give our very model. `dataset` has every photo.
    """
    split, settings = ours.split, ours.training_set.settings
    shared = ["seed", "validation", "data", *([] if len(dataset.photos) else OF_PHOTOS)]
    theirs = msgspec.structs.replace(theirs, **{each: getattr(settings, each) for each in shared})
    if theirs == settings:
        return None
    log.info("The settings are not those of %s: learning those too, on the same split", name)
    if theirs.folds != settings.folds:
        refolded = msgspec.structs.replace(settings, folds=theirs.folds)
        split = replace(split, folds=Split.of(replace(ours.training_set, settings=refolded)).folds)
    model = train_model(EmbeddedData.of(dataset, home, theirs, split).training_set, split).before_refit
    about = "learned again on the same split"
    return inference.predict_model(model, test, f"{name}'s settings", "version", about)
