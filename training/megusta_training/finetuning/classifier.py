"""Fine-tunes a CNN to tell labelled pictures apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from megusta_common.errors import MegustaError
from megusta_embeddings.files import photo_files
from megusta_recommender.core.arrays import Floats, Mask, Rows, groups
from megusta_training.backend import device_scope, keras, mixed_precision, on_gpu, seed_everything, to_numpy
from megusta_training.batches import Batches
from megusta_training.encoders import margin
from megusta_training.finetuning import training_loop
from megusta_training.finetuning.backbone import Backbone
from megusta_training.finetuning.disk_array import Picture, read_pictures
from megusta_training.finetuning.settings import FinetuningSettings, batch_size, photo_limit

VALIDATION_EVERY = 5  # one picture in so many of each class
PENALTY = 0.01  # of the logistic regression on unit vectors that the head starts from


@dataclass(frozen=True)
class Classifier:
    """Holds a fine-tuned image classifier, and how it did on its validation pictures."""

    classes: list[str]
    backbone: Backbone  # tuned
    model: Any  # flat, from pictures to a logit for each class
    losses: list[float]  # on the held-out pictures: with the pretrained weights, then after each epoch
    accuracy: tuple[float, float]  # on them, before and after. They chose the epoch, so the second flatters.


def fine_tune_on_folder(folder: Path, name: str, settings: FinetuningSettings, seed: int = 0) -> Classifier:
    """Fine-tunes the pretrained encoder `name` on a folder in which each subfolder is a class."""
    paths = [path for path in photo_files(folder) if path.parent != folder]
    sample = np.random.default_rng(seed).permutation(len(paths))[: photo_limit(settings)]
    paths = [paths[row] for row in sample]
    _check_classes([path.relative_to(folder).parts[0] for path in paths], f"{folder}'s subfolders")
    with device_scope():
        backbone = Backbone.of(name, settings.blocks)
    pictures, readable = read_pictures(paths, backbone.side, None, margin(name))
    labels = [paths[row].relative_to(folder).parts[0] for row in np.flatnonzero(readable)]
    _check_classes(labels, f"{folder}'s readable photos")
    held_out = np.zeros(len(labels), bool)
    for members in groups(np.unique(labels, return_inverse=True)[1]):
        held_out[members[1::VALIDATION_EVERY]] = True
    return fine_tune_on_pictures(backbone, lambda row: pictures[[row]][0], labels, held_out, settings, seed)


def fine_tune_on_pictures(
    backbone: Backbone,
    picture: Callable[[int], Picture],
    labels: Sequence[str],
    held_out: Mask,
    settings: FinetuningSettings,
    seed: int = 0,
) -> Classifier:
    """Fits a linear probe on `backbone`, then trains the two together by class-weighted cross-entropy.

    `backbone` must have been built within `device_scope()`, and each class needs a training picture.
    """
    seed_everything(seed)
    classes, label = np.unique(labels, return_inverse=True)
    train, validation = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    activations = backbone.activations(len(label), picture, None)
    weight = compute_sample_weight("balanced", label).astype(np.float32)
    with mixed_precision(backbone.tail, on_gpu()), device_scope():
        head = _linear_probe(backbone.vectors(activations, train), label[train], weight[train])
        model = keras.Model(backbone.tail.input, head(backbone.tail.output))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(training_loop.optimizer(keras.optimizers.Adam, settings.learning_rate), loss)
        accuracies = []

        def validate() -> float:
            logits = to_numpy(head(backbone.vectors(activations, validation)))
            accuracies.append(float((np.argmax(logits, axis=1) == label[validation]).mean()))
            return float(keras.ops.mean(loss.call(label[validation], logits)))

        batch = batch_size(settings, len(train))
        batches = Batches(train, batch, lambda rows: (activations[rows], label[rows], weight[rows]))
        schedule = training_loop.Schedule("Fine-tuning", settings.epochs, seed)
        losses = training_loop.fit(model, batches, validate, schedule)
    network = keras.Model(backbone.network.input, head(backbone.network.output))
    accuracy = accuracies[0], accuracies[np.argmin(losses)]
    return Classifier(classes.tolist(), backbone, network, losses, accuracy)


def _linear_probe(vectors: Floats, label: Rows, weight: Floats) -> Any:
    """Returns a dense layer that already fits the frozen vectors, so its first gradients do no harm."""
    scale = np.linalg.norm(vectors, axis=1).mean()
    regression = LogisticRegression(C=1 / PENALTY, max_iter=300).fit(vectors / scale, label, weight)
    # Two classes get one logit from scikit-learn.
    missing = len(regression.classes_) - len(regression.intercept_)
    head = keras.layers.Dense(len(regression.classes_), name="logits")
    head.build(vectors.shape)
    kernel = np.pad(regression.coef_.T / scale, [(0, 0), (missing, 0)])
    head.set_weights([kernel, np.pad(regression.intercept_, (missing, 0))])
    return head


def _check_classes(labels: Sequence[str], source: str) -> None:
    if len(set(labels)) < 2 or len(set(labels)) == len(labels):
        raise MegustaError(
            f"{source} make {len(set(labels))} classes of {len(labels)} photos in all. "
            "Fine-tuning needs two subfolders of photos at least, and two photos in one of them."
        )
