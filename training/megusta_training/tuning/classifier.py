"""Fine-tunes a CNN to tell labelled pictures apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.files import photo_files
from megusta_recommender.model.arrays import Floats, Mask, Rows, groups
from megusta_training.backend import every_device, keras, mixed_precision, on_gpu, seed_everything
from megusta_training.batches import Batches
from megusta_training.tuning import epochs
from megusta_training.tuning.backbone import Backbone
from megusta_training.tuning.settings import TuningSettings
from megusta_training.tuning.spool import Picture, spooled_pictures

HELD_OUT = 5  # one picture in so many of each class
PENALTY = 0.01  # of the logistic regression on unit vectors that the head starts from


@dataclass(frozen=True)
class Classifier:
    classes: list[str]
    backbone: Backbone  # tuned
    model: Any  # flat, from pictures to a logit for each class
    losses: list[float]  # on the held-out pictures: with the pretrained weights, then after each epoch
    accuracy: tuple[float, float]  # on them, before and after. They chose the epoch, so the second flatters.


def tuned_on_folder(folder: Path, name: str, settings: TuningSettings, seed: int = 0) -> Classifier:
    """Each subfolder is a class."""
    paths = [path for path in photo_files(folder) if path.parent != folder]
    paths = [
        paths[row] for row in np.random.default_rng(seed).permutation(len(paths))[: settings.most_photos]
    ]
    _check_classes([path.relative_to(folder).parts[0] for path in paths], f"{folder}'s subfolders")
    with every_device():
        backbone = Backbone.of(name, settings.blocks)
    pictures, readable = spooled_pictures(paths, backbone.side, None)
    labels = [paths[row].relative_to(folder).parts[0] for row in np.flatnonzero(readable)]
    _check_classes(labels, f"{folder}'s readable photos")
    held_out = np.zeros(len(labels), bool)
    for members in groups(np.unique(labels, return_inverse=True)[1]):
        held_out[members[1::HELD_OUT]] = True
    return tuned_on_pictures(backbone, lambda row: pictures[[row]][0], labels, held_out, settings, seed)


def tuned_on_pictures(
    backbone: Backbone,
    picture: Callable[[int], Picture],
    labels: Sequence[str],
    held_out: Mask,
    settings: TuningSettings,
    seed: int = 0,
) -> Classifier:
    """Tunes `backbone`, which was built within `every_device()`. Each class needs a picture not held out."""
    seed_everything(seed)
    classes, label = np.unique(labels, return_inverse=True)
    taught, asked = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    activations = backbone.activations(len(label), picture, None)
    weight = compute_sample_weight("balanced", label).astype(np.float32)
    with mixed_precision(backbone.tail, on_gpu()), every_device():
        head = _probe(backbone.vectors(activations, taught), label[taught], weight[taught])
        model = keras.Model(backbone.tail.input, head(backbone.tail.output))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(epochs.optimizer(keras.optimizers.Adam, settings.learning_rate), loss)
        accuracies = []

        def validate() -> float:
            logits = head(backbone.vectors(activations, asked))
            accuracies.append(float((np.argmax(logits, axis=1) == label[asked]).mean()))
            return float(np.mean(loss.call(label[asked], logits)))

        def batches(rng: np.random.Generator) -> Batches:
            return Batches(
                rng.permutation(taught),
                settings.batch,
                lambda rows: (activations[rows], label[rows], weight[rows]),
            )

        losses = epochs.run(model, epochs.Course("Fine-tuning", batches, validate, settings.epochs, seed))
    whole = keras.Model(backbone.network.input, head(backbone.network.output))
    return Classifier(
        classes.tolist(), backbone, whole, losses, (accuracies[0], accuracies[np.argmin(losses)])
    )


def _probe(vectors: Floats, label: Rows, weight: Floats) -> Any:
    """A dense layer that already fits the frozen vectors, so that its first gradients do the CNN no harm."""
    scale = np.linalg.norm(vectors, axis=1).mean()
    fitted = LogisticRegression(C=1 / PENALTY, max_iter=300).fit(vectors / scale, label, weight)
    # Two classes get one logit from scikit-learn.
    missing = len(fitted.classes_) - len(fitted.intercept_)
    head = keras.layers.Dense(len(fitted.classes_), name="logits")
    head.build(vectors.shape)
    head.set_weights(
        [np.pad(fitted.coef_.T / scale, [(0, 0), (missing, 0)]), np.pad(fitted.intercept_, (missing, 0))]
    )
    return head


def _check_classes(labels: Sequence[str], source: str) -> None:
    if len(set(labels)) < 2 or len(set(labels)) == len(labels):
        raise MegustaError(
            f"{source} make {len(set(labels))} classes of {len(labels)} photos in all. "
            "Fine-tuning needs two subfolders of photos at least, and two photos in one of them."
        )
