"""Builds the report's parts on photos: what a review's own photo adds, and what the encoder learned."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from megusta_embeddings.encoder import Encoder
from megusta_training.encoders import AUTOENCODER
from megusta_training.encoders.learned import TrainingLog, is_learned
from megusta_training.evaluation import inference
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.evaluation.report import Comparison
from megusta_training.finetuning.disk_array import read_pictures
from megusta_training.ranker.training import TrainedModel

SHEET_PHOTOS = 12


def given_own_photo(test: TestSet, models: Sequence[tuple[Predictions, TrainedModel]]) -> list[Comparison]:
    """Measures the first model's like AUC when it is shown each held-out review's own photo.

    It is compared with the same model without the photo, and with each of the other models with it.
    """
    row_of = {
        pair: row for row, pair in enumerate(zip(test.reviews.user, test.reviews.restaurant, strict=True))
    }
    shown, measured = [], np.zeros(len(test.reviews), bool)
    for predictions, trained_model in models:
        if (model := trained_model.before_refit).photo_conditioned:
            rows, photo_features = trained_model.training_set.review_photos(
                trained_model.split.reported, with_copies=False
            )
            reviews = trained_model.training_set.dataset.reviews[rows]
            pairs = zip(reviews.user, reviews.restaurant, strict=True)
            rows = np.array([row_of.get(pair, -1) for pair in pairs], int)
            rows, photo_features = rows[rows >= 0], photo_features[rows >= 0]
            rows, first = np.unique(rows, return_index=True)
            shown.append(inference.with_photos_shown(predictions, model, test, rows, photo_features[first]))
            measured[rows] = True
    if not measured.any():
        return []
    without = replace(models[0][0], name="not shown it", role="ablation")
    evaluator = Evaluator(test, shown[0], [without, *shown[1:]])
    return [each for rival in evaluator.rivals if (each := evaluator.compare("auc", rival, measured))]


def encoder_notes(encoder: Encoder | None) -> list[str]:
    """Returns a sentence on how the encoder's training went, or none if it was not trained."""
    if not encoder or not (record := TrainingLog.read(encoder.folder)):
        return []
    if not is_learned(encoder):
        return [f"Fine-tuning did not improve on {encoder.name}'s pretrained weights, which were kept."]
    trained = (
        "The autoencoder was trained" if encoder.name == AUTOENCODER else f"{encoder.name} was fine-tuned"
    )
    return [
        f"{trained} up to epoch {np.argmin(record.losses)}. On photos held back from it, what it minimises "
        f"fell from {record.losses[0]:.4f} to {min(record.losses):.4f}."
    ]


def reconstructions(encoder: Encoder | None, paths: Sequence[Path], seed: int) -> str | None:
    """Returns a data URL of some photos in a row, above the autoencoder's reconstructions of them."""
    if not encoder or encoder.name != AUTOENCODER:
        return None
    from megusta_training.encoders.autoencoder import SIDE, Autoencoder

    sample = [paths[row] for row in np.random.default_rng(seed).permutation(len(paths))[:SHEET_PHOTOS]]
    stored, _ = read_pictures(sample, SIDE, None)
    if not len(pictures := stored[range(len(stored))]):
        return None
    outputs = Autoencoder.load(encoder).whole.predict_on_batch(pictures.astype(np.float32))
    sheet = np.vstack([np.hstack(list(row)) for row in (pictures, outputs.clip(0, 255).astype(np.uint8))])
    file = io.BytesIO()
    Image.fromarray(sheet).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
