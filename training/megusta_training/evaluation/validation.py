"""Evaluates on a training's own held-out reviews, which its model was neither fitted nor tuned on."""

from dataclasses import replace

import msgspec

from megusta_embeddings.progress import log
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.home import Home
from megusta_recommender.model.arrays import Mask
from megusta_training.evaluation import inference
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.learning import Learned, Split, learn
from megusta_training.material import Material
from megusta_training.preparing import Prepared
from megusta_training.settings import Settings

OF_PHOTOS = ("use_photos", "encoder", "fine_tune", "augment", "copies", "tuning", "autoencoder")


def test_set_of(material: Material, split: Split, rows: Mask, users: int) -> TestSet:
    """Returns the test set of those held-out reviews that `rows` marks, for a sample of users."""
    seed = material.settings.seed
    return TestSet.of_fold(material.dataset, material.catalogue, split.held_out, rows, seed).sample(users)


def predict_own(name: str, learned: Learned, test: TestSet) -> Predictions:
    """Returns the predictions of the model as it was before its refit on every review."""
    about = "before its refit on every review"
    return inference.predict_model(learned.before_refit, test, name, "model", about)


def predict_rival(
    name: str, theirs: Settings, ours: Learned, test: TestSet, dataset: Dataset, home: Home
) -> Predictions | None:
    """Trains another version's settings on our split, and returns that model's predictions.

    The version itself will not do, as it may have been fitted on the held-out reviews. Returns None if its
    settings would give our very model. `dataset` has every photo.
    """
    split, material = ours.split, ours.material
    shared = ["seed", "validation", "data", *([] if len(dataset.photos) else OF_PHOTOS)]
    theirs = msgspec.structs.replace(theirs, **{each: getattr(material.settings, each) for each in shared})
    if theirs == material.settings:
        return None
    log.info("The settings are not those of %s: learning those too, on the same split", name)
    if theirs.folds != material.settings.folds:
        refolded = msgspec.structs.replace(material.settings, folds=theirs.folds)
        split = replace(split, folds=Split.of(replace(material, settings=refolded)).folds)
    model = learn(Prepared.of(dataset, home, theirs, split).material, split).before_refit
    about = "learned again on the same split"
    return inference.predict_model(model, test, f"{name}'s settings", "version", about)
