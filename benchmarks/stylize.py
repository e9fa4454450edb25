"""Compares `stylize` with 1,000 plain Adam iterations, and tests the recogniser that picks among those."""

import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.homes import labelled_pictures
from benchmarks.table import Row
from megusta_embeddings.files import photo_files
from megusta_training.finetuning.settings import FinetuningSettings, photo_limit
from megusta_training.pixels.pictures import as_pixels
from megusta_training.style_transfer.loss import Objective, vgg
from megusta_training.style_transfer.pipeline import open_input
from megusta_training.style_transfer.recogniser import (
    FOLDS,
    Paintings,
    Recogniser,
    pick_iteration,
    train_and_test,
)
from megusta_training.style_transfer.settings import THESIS_ITERATIONS, Optimizer
from megusta_training.style_transfer.transfer import Frame, optimise

SIZE = 128  # Adam's part then takes six minutes of one core
EPOCHS = 2  # of the recogniser in each fold


class Moment(NamedTuple):
    frame: Frame
    seconds: float  # of CPU time
    loss: float


def run(data: Path) -> list[Row]:
    photos, paintings = labelled_pictures(data, "*/train"), labelled_pictures(data, "*")
    if not photos or not paintings:
        return []
    random = np.random.default_rng(0)
    photo, style = (files[random.integers(len(files))] for files in map(photo_files, (photos, paintings)))
    objective = Objective(vgg(), open_input(photo, SIZE), open_input(style, 2 * SIZE))
    ours, adam = timed(objective, "lbfgs", None), timed(objective, "adam", THESIS_ITERATIONS)
    lowest = min(each.loss for each in adam)
    recogniser, recognising = cross_validated(paintings)
    pick = adam[pick_iteration(recogniser.scores([each.frame.picture for each in adam]))]
    plain, rule = "1,000 plain Adam iterations", f"the recogniser's pick, iteration {pick.frame.iteration}"
    return [
        Row("`stylize` until it stops", ours[-1].seconds, plain, adam[-1].seconds, "CPU seconds"),
        Row("`stylize` when it stops", ours[-1].loss, f"{plain}, at their lowest", lowest, "loss"),
        Row("`stylize` when it stops", ours[-1].loss, rule, pick.loss, "loss"),
        recognising,
    ]


def timed(objective: Objective, optimizer: Optimizer, iterations: int | None) -> list[Moment]:
    """Returns the frames at full size, each with the loss of the 8-bit picture that would be saved."""
    stamped, start = [], time.process_time()
    optimise(
        objective,
        objective.content,
        optimizer,
        iterations,
        lambda frame: stamped.append((frame, time.process_time())),
    )
    loss = objective.loss(objective.content.size)
    return [
        Moment(frame, clock - start, float(loss(as_pixels(frame.picture))))
        for frame, clock in stamped
        if frame.picture.size == objective.content.size
    ]


def cross_validated(folder: Path) -> tuple[Recogniser, Row]:
    """Returns the last fold's recogniser, and the accuracy of all."""
    settings, predictions = FinetuningSettings(epochs=EPOCHS), []
    paintings = Paintings.read(folder, photo_limit(settings), seed=0)
    counts = Counter(paintings.styles).values()
    for fold in range(min(FOLDS, max(counts))):
        recogniser, fold_predictions = train_and_test(paintings, fold, "resnet50", settings, seed=0)
        predictions += fold_predictions
    return recogniser, Row(
        f"the style recogniser on {len(predictions)} paintings, each unseen",
        float(np.mean([prediction.style == prediction.predicted for prediction in predictions])),
        "the commonest style",
        max(counts) / len(predictions),
        "accuracy",
    )
