"""The exam that a training leaves: the reviews that its model was neither fitted nor tuned on."""

from dataclasses import replace

import msgspec

from megusta_embeddings.progress import log
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.home import Home
from megusta_recommender.model.arrays import Mask
from megusta_training.evaluation import served
from megusta_training.evaluation.exam import Answers, Exam
from megusta_training.learning import Learned, Split, learn
from megusta_training.material import Material
from megusta_training.preparing import Prepared
from megusta_training.settings import Settings

OF_PHOTOS = ("use_photos", "encoder", "fine_tune", "augment", "copies", "tuning", "autoencoder")


def exam_of(material: Material, split: Split, asked: Mask, most_users: int) -> Exam:
    seed = material.settings.seed
    return Exam.cut(material.dataset, material.catalogue, split.held_out, asked, seed).sampled(most_users)


def own_answers(name: str, learned: Learned, exam: Exam) -> Answers:
    return served.of_model(learned.before_refit, exam, name, "model", "before its refit on every review")


def rival_answers(
    name: str, theirs: Settings, ours: Learned, exam: Exam, dataset: Dataset, home: Home
) -> Answers | None:
    """Of another version's settings, learned again on our split; None if that would give our very model.

    The version itself will not do: it may have been fitted on the held-out reviews.
    `dataset` has every photo.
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
    return served.of_model(model, exam, f"{name}'s settings", "version", "learned again on the same split")
