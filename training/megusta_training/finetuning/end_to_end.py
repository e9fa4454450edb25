"""Fine-tunes a CNN's last blocks end to end, through the recommender's network, on the like label.

First the network learns from the pretrained vectors, as an untrained one's gradients would only do harm. Then
it and the CNN learn together.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.core.projections import RBF_SHARPNESS, PhotoProjection
from megusta_recommender.core.query import Query
from megusta_recommender.signals.content import DIRECTIONS
from megusta_recommender.signals.feature_set import GIVEN_PHOTO_COLUMNS
from megusta_training import encoders
from megusta_training.backend import device_name, device_scope, keras, mixed_precision, on_gpu
from megusta_training.batches import Batches
from megusta_training.dataset.augmentation import random_affine
from megusta_training.dataset.examples import CHUNK, Examples, photo_conditioned_examples
from megusta_training.dataset.folds import Fold
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.encoders.export import export
from megusta_training.encoders.learned import load_weights, save_weights
from megusta_training.finetuning import training_loop
from megusta_training.finetuning.backbone import Backbone, freeze_batch_norm
from megusta_training.finetuning.dataset import FinetuningData
from megusta_training.finetuning.disk_array import DiskArray, Picture, read_pictures
from megusta_training.finetuning.settings import batch_size
from megusta_training.ranker.calibration import best_threshold
from megusta_training.ranker.fitting import OPTIMIZERS, Output, fit_output, like_output
from megusta_training.ranker.network import Network

ops = keras.ops

FOLDS = 4  # of restaurants, for the signals


@dataclass(frozen=True)
class TrainingPairs:
    """Holds the network's inputs for each pair of a picture and a review.

    `directions` is the derivative of a pair's photo signals by the picture's features.
    """

    examples: Examples
    directions: NDArray[np.float16]  # [pairs, directions, photo width]

    @classmethod
    def of(cls, training_set: TrainingSet, train: Mask, data: FinetuningData, photo_features: Floats) -> Self:
        """Builds the pairs from each picture's features, [pictures, photo width].

        Signals are fitted without the pair's restaurant, so that it is left to the picture to describe it.
        """
        reviews, scale = training_set.dataset.reviews, training_set.dataset.scale
        rng = np.random.default_rng(training_set.settings.seed)
        fold = rng.permutation(len(training_set.catalogue))[reviews.restaurant] % FOLDS
        directions = np.zeros((len(data.review), len(DIRECTIONS), photo_features.shape[1]), np.float16)
        parts, order = [], []
        for number in np.unique(fold[data.review]):
            rows = np.flatnonzero(fold[data.review] == number)
            fitted = Fold(train & (fold != number), fold == number, np.zeros(0, bool))
            stages, rated = training_set.fit(fitted), reviews[data.review[rows]]
            parts.append(photo_conditioned_examples(stages, rated, scale, photo_features[data.picture[rows]]))
            order.append(rows)
            for part, query in Query.of_users(stages.interactions.histories, rated.user).chunks(CHUNK):
                directions[rows[part]] = stages.features.photo_directions(query)
        examples = Examples.concatenate(parts)[np.concatenate(order).argsort()]
        # Beside a restaurant's own photo, its id would be all that the network needs.
        with_review = training_set.photo_review[data.photo[data.picture]] >= 0
        restaurant = np.where(with_review, reviews.restaurant[data.review], -1)
        return cls(replace(examples, restaurant=restaurant[:, None]), directions)

    def inputs(self, network: Network, pairs: Rows) -> dict[str, Any]:
        """Returns `JointModel`'s inputs for `pairs`, whose rows are laid out as [pictures, slots]."""
        inputs = network.inputs(self.examples[pairs.ravel()]) | {"directions": self.directions[pairs.ravel()]}
        return {name: each.reshape(*pairs.shape, *each.shape[1:]) for name, each in inputs.items()}


class JointModel(keras.Model):  # type: ignore[misc]
    """Joins a CNN's tail to the recommender's network, so that the like label's gradient reaches the CNN.

    It maps the trunk's `activations` to logits, [pictures, slots], and each picture passes the tail once. The
    input `photo_features` is what a picture's features were when its pairs were built. All that the network
    reads of a picture is linear in them, so its inputs are shifted by how far they have moved since.
    """

    def __init__(self, tail: Any, projection: PhotoProjection, network: Any) -> None:
        super().__init__(autocast=False)
        self.tail, self.network = tail, network
        arrays = projection.centre, projection.landmarks.T, projection.typical, projection.axes
        self.centre, self.landmarks, self.typical, self.axes = (each.astype(np.float32) for each in arrays)

    def project(self, vectors: Any) -> Any:
        """Computes what `PhotoProjection` does, in operations that have gradients."""
        photos = ops.normalize(ops.subtract(ops.normalize(ops.cast(vectors, "float32")), self.centre))
        near = ops.exp(RBF_SHARPNESS * (ops.matmul(photos, self.landmarks) - 1))
        return ops.matmul(ops.subtract(near, self.typical), self.axes)

    def call(self, inputs: dict[str, Any], training: bool = False) -> Any:
        slots = inputs["directions"].shape[1]
        features = self.project(self.tail(inputs["activations"], training=training))
        shift = ops.repeat(features - inputs["photo_features"], slots, axis=0)[:, None]
        flat = {
            name: ops.reshape(inputs[name], (-1, *inputs[name].shape[2:]))
            for name in (*self.network.input, "directions")
        }
        affinity = ops.einsum("pdw,pow->pod", ops.cast(flat.pop("directions"), "float32"), shift)
        flat["photo"] = _add_to_last(flat["photo"], shift[..., : flat["photo"].shape[-1]])
        if "signals" in flat:
            change = ops.concatenate([affinity, shift[..., :GIVEN_PHOTO_COLUMNS]], -1)
            flat["signals"] = _add_to_last(flat["signals"], change)
        return ops.reshape(self.network(flat, training=training), (-1, slots))


def _add_to_last(columns: Any, change: Any) -> Any:
    """Adds `change` to the last of the columns."""
    before = columns.shape[-1] - change.shape[-1]
    return ops.cast(columns, "float32") + ops.pad(change, [(0, 0), (0, 0), (before, 0)])


def fine_tune(
    training_set: TrainingSet, train: Mask, data: FinetuningData, folder: Path, checkpoint: Path
) -> list[float]:
    """Fine-tunes the encoder and exports it to `folder`, unless the pretrained weights stay best.

    `train` marks the reviews that may be learned from. Returns the monitored metric on the validation
    pictures, before the first epoch and after each.
    """
    settings, tuning = training_set.settings, training_set.settings.tuning
    counts = f"{len(data.photo):,} pictures, {len(data.review):,} ratings"
    log.info("Fine-tuning %s on %s: %s", settings.encoder, device_name(), counts)
    with device_scope():
        backbone = Backbone.of(settings.encoder, tuning.blocks)
    activations = _run_trunk(backbone, training_set, data, folder)
    batch = batch_size(tuning, len(data.photo))
    with mixed_precision(backbone.tail, on_gpu()):
        vectors = backbone.vectors(activations, np.arange(len(activations)))
        photo_features = training_set.photo_projection(vectors)
        pairs = TrainingPairs.of(training_set, train, data, photo_features)
        (slots, weights), is_validation = data.slots(), data.is_validation[data.picture]
        target = np.stack([pairs.examples.target[slots, 0], weights], axis=-1)

        def load(pictures: Rows) -> tuple[dict[str, Any], Any]:
            photo_inputs = {"activations": activations[pictures], "photo_features": photo_features[pictures]}
            return photo_inputs | pairs.inputs(network, slots[pictures]), target[pictures]

        def loss(labels: Any, logits: Any) -> Any:
            each = output.loss(ops.reshape(labels[..., 0], (-1, 1)), ops.reshape(logits, (-1, 1)))
            return ops.mean(labels[..., 1] * ops.reshape(each, ops.shape(logits)), axis=1)

        def validate() -> float:
            rows = np.flatnonzero(data.is_validation)
            logits = Batches(rows, batch, load).predict(model)
            if not output.on_b_score:
                return float(ops.mean(loss(ops.convert_to_tensor(target[rows]), logits)))
            first = np.unique(slots[rows], return_index=True)[1]
            return 1 - best_threshold(logits.ravel()[first], target[rows, :, 0].ravel()[first] > 0)[1]

        with device_scope():
            output, network = _pretrain(training_set, pairs, is_validation)
            model = JointModel(backbone.tail, training_set.photo_projection, network.model)
            kind = OPTIMIZERS[settings.network.optimizer]
            model.compile(training_loop.optimizer(kind, tuning.learning_rate), loss)
            batches = Batches(np.flatnonzero(~data.is_validation), batch, load)
            schedule = training_loop.Schedule("Fine-tuning", tuning.epochs, settings.seed, checkpoint)
            losses = training_loop.fit(model, batches, validate, schedule)
    if np.argmin(losses):
        log.info("Exporting the weights of epoch %d", np.argmin(losses))
        save_weights(backbone.network, folder)
        name = settings.encoder
        export(lambda: load_weights(encoders.network(name), folder), name, folder, learned=True)
    return losses


def _run_trunk(
    backbone: Backbone, training_set: TrainingSet, data: FinetuningData, folder: Path
) -> DiskArray:
    paths = training_set.dataset.photos.paths
    chosen, margin = [paths[row] for row in data.photo], encoders.margin(backbone.name)
    pictures, readable = read_pictures(chosen, backbone.side, folder, margin)
    if not readable.all():
        raise MegustaError(
            f"{paths[data.photo[readable.argmin()]]} changed during the training. Train again."
        )

    def picture(row: int) -> Picture:
        photo: Picture = pictures[[row]][0]
        rng = np.random.default_rng([training_set.settings.seed, row])
        return np.asarray(random_affine(Image.fromarray(photo), rng)) if data.is_copy[row] else photo

    return backbone.activations(len(pictures), picture, folder)


def _pretrain(training_set: TrainingSet, pairs: TrainingPairs, is_validation: Mask) -> tuple[Output, Network]:
    """Trains the settings' network on the pretrained vectors, with the photo input always on."""
    dataset, settings = training_set.dataset, training_set.settings.network
    settings = msgspec.structs.replace(settings, photo_dropout=(0.0,), id_dropout=(max(settings.id_dropout),))
    training, sizes = pairs.examples[~is_validation], (len(dataset.user_ids), len(dataset.restaurants))
    output = like_output("like, to fine-tune through", training, settings)
    validation = pairs.examples[is_validation]
    epochs, seed = settings.most_epochs(training_set.is_dated), training_set.settings.seed
    network = fit_output(output, training, validation, sizes, settings, epochs, seed).network
    freeze_batch_norm(network.head)
    return output, network
