"""Builds the report's parts on photos: what a review's own photo adds, and what the encoder learned."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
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
    test_pairs = pd.Index(test.reviews.pair_keys())
    rescored, measured = [], np.zeros(len(test.reviews), bool)
    for predictions, trained in models:
        if (model := trained.before_refit).photo_conditioned:
            reviews, features = trained.training_set.review_photos(trained.split.test.test, with_copies=False)
            rows = test_pairs.get_indexer(pd.Index(trained.training_set.dataset.reviews[reviews].pair_keys()))
            features = features[rows >= 0]
            rows, first = np.unique(rows[rows >= 0], return_index=True)
            rescored.append(inference.rescore_with_photos(predictions, model, test, rows, features[first]))
            measured[rows] = True
    if not measured.any():
        return []
    without = replace(models[0][0], name="not shown it", role="ablation")
    evaluator = Evaluator(test, rescored[0], [without, *rescored[1:]])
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
