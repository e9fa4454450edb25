"""The loop that every CNN is trained in: prefetched batches, early stopping, and a checkpoint to resume."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from megusta_embeddings.progress import log, track
from megusta_recommender.files import replacing
from megusta_training.backend import keras, on_gpu
from megusta_training.batches import Batches

PATIENCE = 2  # epochs


def optimizer(kind: Callable[..., Any], learning_rate: float) -> Any:
    """On a GPU it scales the loss, or float16 would round small gradients to zero."""
    plain = kind(learning_rate)
    return keras.optimizers.LossScaleOptimizer(plain) if on_gpu() else plain


@dataclass(frozen=True)
class Course:
    name: str
    batches: Callable[[np.random.Generator], Batches]  # of one epoch
    validate: Callable[[], float]  # lower is better
    epochs: int
    seed: int
    checkpoint: Path | None = None  # it must be named after all that the training depends on


def run(model: Any, course: Course) -> list[float]:
    """Leaves the compiled model with its best weights, and the untouched ones compete.

    Returns `validate` before the first epoch, then after each.
    """
    model.optimizer.build(model.trainable_weights)
    state = [*model.variables, *model.optimizer.variables]
    losses, best = _resumed(course, state) or ([course.validate()], model.get_weights())
    while len(losses) <= course.epochs and len(losses) - 1 - int(np.argmin(losses)) < PATIENCE:
        epoch, started = len(losses), time.perf_counter()
        batches = course.batches(np.random.default_rng([course.seed, epoch]))
        _fit_once(model, batches, f"{course.name}, epoch {epoch}")
        rate = len(batches.rows) / (time.perf_counter() - started)
        losses.append(float(np.nan_to_num(course.validate(), nan=np.finfo(float).max)))
        if losses[-1] < min(losses[:-1]):
            best = model.get_weights()
        if course.checkpoint:
            _save(course.checkpoint, losses, best, state)
        log.info(
            "  epoch %d: validation %.4f from %.4f, %.0f photos a second", epoch, losses[-1], losses[0], rate
        )
    model.set_weights(best)
    return losses


def _fit_once(model: Any, batches: Batches, description: str) -> None:
    progress = iter(track(range(len(batches)), description))
    advance = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda _, logs: next(progress, None))
    model.fit(batches, shuffle=False, verbose=0, callbacks=[advance])
    list(progress)


def _save(file: Path, losses: list[float], best: list[NDArray[Any]], state: Sequence[Any]) -> None:
    arrays = {f"best {number}": each for number, each in enumerate(best)}
    arrays |= {f"state {number}": np.array(each.numpy()) for number, each in enumerate(state)}
    with replacing(file) as draft:
        save_file(arrays | {"losses": np.array(losses)}, draft)


def _resumed(course: Course, state: Sequence[Any]) -> tuple[list[float], list[NDArray[Any]]] | None:
    if not course.checkpoint or not course.checkpoint.exists():
        return None
    try:
        arrays = load_file(course.checkpoint)
    except SafetensorError:
        arrays = {}
    # A GPU's optimizer has more variables than a CPU's.
    if sum(name.startswith("state") for name in arrays) != len(state):
        log.warning("%s starts over: its checkpoint is damaged, or of another kind of device.", course.name)
        return None
    for number, variable in enumerate(state):
        variable.assign(arrays.pop(f"state {number}"))
    losses = arrays.pop("losses").tolist()
    log.info("%s resumes after epoch %d", course.name, len(losses) - 1)
    return losses, [arrays[f"best {number}"] for number in range(len(arrays))]
