"""Fine-tunes a CNN's last blocks through the recommender's network, on the like label.

First the network learns from the pretrained vectors, as an untrained one's gradients would only do harm.
Then it and the CNN learn together.
"""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_recommender.model.arrays import Mask, Rows
from megusta_training import encoders
from megusta_training.augmentation import altered
from megusta_training.backend import device, every_device, keras, mixed_precision, on_gpu
from megusta_training.batches import Batches
from megusta_training.calibration import best_cut
from megusta_training.encoders.export import export
from megusta_training.encoders.learned import save_weights, with_weights
from megusta_training.fitting import OPTIMIZERS, Output, fit_output, like_output
from megusta_training.material import Material
from megusta_training.network import Network
from megusta_training.tuning import epochs
from megusta_training.tuning.backbone import Backbone, freeze_statistics
from megusta_training.tuning.joint import Joint, Pairs
from megusta_training.tuning.spool import Picture, Spool, spooled_pictures
from megusta_training.tuning.syllabus import Syllabus

ops = keras.ops


def fine_tune(
    material: Material, known: Mask, syllabus: Syllabus, folder: Path, checkpoint: Path
) -> list[float]:
    """Exports the encoder to `folder`, unless the pretrained one stays best. Returns as `epochs.run`."""
    settings = material.settings
    counts = f"{len(syllabus.photo):,} pictures, {len(syllabus.review):,} ratings"
    log.info("Fine-tuning %s on %s: %s", settings.encoder, device(), counts)
    with every_device():
        backbone = Backbone.of(settings.encoder, settings.tuning.blocks)
    activations = _activations(backbone, material, syllabus, folder)
    with mixed_precision(backbone.tail, on_gpu()):
        looks = material.looks(backbone.vectors(activations, np.arange(len(activations))))
        pairs = Pairs.of(material, known, syllabus, looks)
        (slots, weights), stopping = syllabus.slots(), syllabus.held_back[syllabus.picture]
        target = np.stack([pairs.examples.target[slots, 0], weights], axis=-1)

        def load(pictures: Rows) -> tuple[dict[str, Any], Any]:
            own = {"activations": activations[pictures], "look": looks[pictures]}
            return own | pairs.inputs(network, slots[pictures]), target[pictures]

        def loss(wanted: Any, logits: Any) -> Any:
            each = output.loss(ops.reshape(wanted[..., 0], (-1, 1)), ops.reshape(logits, (-1, 1)))
            return ops.mean(wanted[..., 1] * ops.reshape(each, ops.shape(logits)), axis=1)

        def validate() -> float:
            asked = np.flatnonzero(syllabus.held_back)
            logits = Batches(asked, settings.tuning.batch, load).through(model)
            if not output.on_b_score:
                return float(np.mean(loss(target[asked], logits)))
            once = np.unique(slots[asked], return_index=True)[1]
            return 1 - best_cut(logits.ravel()[once], target[asked, :, 0].ravel()[once] > 0)[1]

        def batches(rng: np.random.Generator) -> Batches:
            return Batches(rng.permutation(np.flatnonzero(~syllabus.held_back)), settings.tuning.batch, load)

        with every_device():
            output, network = _network(material, pairs, stopping)
            model = Joint(backbone.tail, material.looks, network.model)
            kind = OPTIMIZERS[settings.network.optimizer]
            model.compile(epochs.optimizer(kind, settings.tuning.learning_rate), loss)
            course = epochs.Course(
                "Fine-tuning", batches, validate, settings.tuning.epochs, settings.seed, checkpoint
            )
            losses = epochs.run(model, course)
    if np.argmin(losses):
        log.info("Exporting the weights of epoch %d", np.argmin(losses))
        save_weights(backbone.network, folder)
        plain = encoders.network(settings.encoder)  # on one device and in float32, whatever trained it
        export(with_weights(plain, folder), settings.encoder, folder, learned=True)
    return losses


def _activations(backbone: Backbone, material: Material, syllabus: Syllabus, folder: Path) -> Spool:
    paths = material.dataset.photos.paths
    pictures, readable = spooled_pictures([paths[row] for row in syllabus.photo], backbone.side, folder)
    if not readable.all():
        raise MegustaError(
            f"{paths[syllabus.photo[readable.argmin()]]} changed during the training. Train again."
        )

    def picture(row: int) -> Picture:
        photo: Picture = pictures[[row]][0]
        rng = np.random.default_rng([material.settings.seed, row])
        return np.asarray(altered(Image.fromarray(photo), rng)) if syllabus.is_copy[row] else photo

    return backbone.activations(len(pictures), picture, folder)


def _network(material: Material, pairs: Pairs, stopping: Mask) -> tuple[Output, Network]:
    """The settings' network, made to read the photo, and trained on the pretrained vectors."""
    dataset, settings = material.dataset, material.settings.network
    settings = msgspec.structs.replace(settings, photo_dropout=(0.0,), id_dropout=(max(settings.id_dropout),))
    training, sizes = pairs.examples[~stopping], (len(dataset.user_ids), len(dataset.restaurants))
    output = like_output("like, to fine-tune through", training, settings)
    network = fit_output(
        output, training, pairs.examples[stopping], sizes, settings, material.settings.seed
    ).network
    freeze_statistics(network.head)
    return output, network
