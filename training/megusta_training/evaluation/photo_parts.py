"""The report's parts on photos: what a review's own photo adds, and what the encoder learned."""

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
from megusta_training.evaluation import served
from megusta_training.evaluation.exam import Answers, Exam
from megusta_training.evaluation.grading import Grading
from megusta_training.evaluation.report import Comparison
from megusta_training.finetuning.disk_array import read_pictures
from megusta_training.learning import Learned

SHEET = 12  # photos


def given_own_photo(exam: Exam, contenders: Sequence[tuple[Answers, Learned]]) -> list[Comparison]:
    """The first one's like AUC when shown each held-out review's photo: against unshown, and the others'."""
    row_of = {pair: row for row, pair in enumerate(zip(exam.asked.user, exam.asked.place, strict=True))}
    shown, measured = [], np.zeros(len(exam.asked), bool)
    for answers, learned in contenders:
        if learned.before_refit.shown:
            rows, looks = learned.material.review_photos(learned.split.reported, with_copies=False)
            reviews = learned.material.dataset.reviews[rows]
            asked = np.array(
                [row_of.get(pair, -1) for pair in zip(reviews.user, reviews.place, strict=True)], int
            )
            asked, looks = asked[asked >= 0], looks[asked >= 0]
            asked, first = np.unique(asked, return_index=True)
            shown.append(served.with_photos_shown(answers, learned.before_refit, exam, asked, looks[first]))
            measured[asked] = True
    if not measured.any():
        return []
    grading = Grading(
        exam, shown[0], [replace(contenders[0][0], name="not shown it", role="ablation"), *shown[1:]]
    )
    compared = (grading.compare("auc", rival, measured) for rival in grading.rivals)
    return [each for each in compared if each]


def lesson_notes(encoder: Encoder | None) -> list[str]:
    if not encoder or not (lesson := TrainingLog.read(encoder.folder)):
        return []
    if not is_learned(encoder):
        return [f"Fine-tuning did not improve on {encoder.name}'s pretrained weights, which were kept."]
    trained = (
        "The autoencoder was trained" if encoder.name == AUTOENCODER else f"{encoder.name} was fine-tuned"
    )
    return [
        f"{trained} up to epoch {np.argmin(lesson.losses)}. On photos held back from it, what it minimises "
        f"fell from {lesson.losses[0]:.4f} to {min(lesson.losses):.4f}."
    ]


def reconstructions(encoder: Encoder | None, paths: Sequence[Path], seed: int) -> str | None:
    """A data URL of some photos in a row, over what the autoencoder makes of their codes."""
    if not encoder or encoder.name != AUTOENCODER:
        return None
    from megusta_training.encoders.autoencoder import SIDE, Autoencoder

    some = [paths[row] for row in np.random.default_rng(seed).permutation(len(paths))[:SHEET]]
    spool, _ = read_pictures(some, SIDE, None)
    if not len(pictures := spool[range(len(spool))]):
        return None
    rebuilt = Autoencoder.load(encoder).whole.predict_on_batch(pictures.astype(np.float32))
    sheet = np.vstack([np.hstack(list(row)) for row in (pictures, rebuilt.clip(0, 255).astype(np.uint8))])
    file = io.BytesIO()
    Image.fromarray(sheet).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
