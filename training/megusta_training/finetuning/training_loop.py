"""Trains a CNN with early stopping, and writes a checkpoint after each epoch from which it can resume."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from megusta_common.files import atomic_write
from megusta_common.progress import log, track
from megusta_training.backend import BACKEND, keras, on_gpu, seed_everything
from megusta_training.batches import Batches
from megusta_training.early_stopping import EarlyStopping

PATIENCE = 2  # epochs


def optimizer(kind: Callable[..., Any], learning_rate: float) -> Any:
    """Builds an optimizer. On a GPU it scales the loss, or float16 would round small gradients to zero."""
    unscaled = kind(learning_rate)
    return keras.optimizers.LossScaleOptimizer(unscaled) if on_gpu() else unscaled


@dataclass(frozen=True)
class Schedule:
    """The name, length and seed of one training, and where it keeps its checkpoint."""

    name: str
    epochs: int  # at most
    seed: int
    checkpoint: Path | None = None  # it must be named after all that the training depends on


def fit(model: Any, batches: Batches, validate: Callable[[], float], schedule: Schedule) -> list[float]:
    """Trains a compiled model, and leaves it with the weights for which `validate` was lowest.

    Returns `validate` before the first epoch and after each. An epoch's order depends only on the seed and
    its number, so a resumed training ends with the same weights as an unbroken one.
    """
    model.optimizer.build(model.trainable_weights)
    state, rows = [*model.variables, *model.optimizer.variables], batches.rows
    losses, best = _load_checkpoint(schedule, state) or ([validate()], model.get_weights())
    progress: Iterator[int] = iter(())
    started = rate = 0.0

    def begin_epoch(*_: Any) -> None:
        nonlocal progress, started
        batches.rows = np.random.default_rng([schedule.seed, len(losses)]).permutation(rows)
        if BACKEND == "torch":  # where dropout draws from a global generator, which no checkpoint holds
            seed_everything(schedule.seed + len(losses))
        progress = iter(track(range(len(batches)), f"{schedule.name}, epoch {len(losses)}"))
        started = time.perf_counter()

    def score_epoch(_: Any) -> float:
        nonlocal rate
        list(progress)  # ends the bar
        rate = len(rows) / (time.perf_counter() - started)
        return validate()

    def end_epoch(epoch: int, _: Any) -> None:
        if schedule.checkpoint:
            _save_checkpoint(schedule.checkpoint, losses, stopping.best_weights, state)
        message = "  epoch %d: validation %.4f from %.4f, %.0f photos a second"
        log.info(message, epoch + 1, losses[-1], losses[0], rate)

    stopping = EarlyStopping(score_epoch, losses, best, PATIENCE)
    hooks = keras.callbacks.LambdaCallback(
        begin_epoch, end_epoch, on_train_batch_begin=lambda _, logs: next(progress, None)
    )
    done = len(losses) - 1
    epochs = done if stopping.should_stop() else schedule.epochs
    callbacks = [stopping, hooks]
    model.fit(batches, initial_epoch=done, epochs=epochs, shuffle=False, verbose=0, callbacks=callbacks)
    return losses


def _save_checkpoint(file: Path, losses: list[float], best: list[NDArray[Any]], state: Sequence[Any]) -> None:
    arrays = {f"best {number}": each for number, each in enumerate(best)}
    arrays |= {f"state {number}": np.array(each.numpy()) for number, each in enumerate(state)}
    with atomic_write(file) as draft:
        save_file(arrays | {"losses": np.array(losses)}, draft)


def _load_checkpoint(
    schedule: Schedule, state: Sequence[Any]
) -> tuple[list[float], list[NDArray[Any]]] | None:
    if not schedule.checkpoint or not schedule.checkpoint.exists():
        return None
    try:
        arrays = load_file(schedule.checkpoint)
    except SafetensorError:
        arrays = {}
    # A GPU's optimizer has more variables than a CPU's.
    if sum(name.startswith("state") for name in arrays) != len(state):
        log.warning("%s starts over: its checkpoint is damaged, or of another kind of device.", schedule.name)
        return None
    for number, variable in enumerate(state):
        variable.assign(arrays.pop(f"state {number}"))
    losses = arrays.pop("losses").tolist()
    log.info("%s resumes after epoch %d", schedule.name, len(losses) - 1)
    return losses, [arrays[f"best {number}"] for number in range(len(arrays))]
