"""Trains the network of one output, and lets validation choose when to stop and which inputs it reads."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from megusta_common.progress import log, track
from megusta_recommender.core.arrays import Floats, Rows
from megusta_training.backend import (
    device_scope,
    devices,
    keras,
    round_to_devices,
    seed_everything,
    steps_per_execution,
)
from megusta_training.batches import ShuffledBatches
from megusta_training.dataset.examples import Examples
from megusta_training.dataset.listwise import (
    CANDIDATE_CORRECTION,
    GAIN,
    IS_FULL_CATALOGUE,
    LOG_Q_CORRECTION,
    RETRIEVED,
)
from megusta_training.dataset.out_of_fold import RELEVANCE
from megusta_training.early_stopping import EarlyStopping
from megusta_training.ranker.calibration import best_threshold
from megusta_training.ranker.linear import FeatureScaler, LinearModel, linear_likes, linear_relevance
from megusta_training.ranker.network import Dropouts, Network
from megusta_training.settings import NetworkSettings

ops = keras.ops

PATIENCE = 4  # epochs
FEWEST_STEPS = 150  # in an epoch; on little data, batches shrink to reach it
# More inputs must cut the validation loss by this share, or they are only fitting its noise.
MIN_IMPROVEMENT = 0.001
# B-score goes by order alone, which a barely trained network can get right with logits that hardly differ.
# So in early stopping, a decision counts in full only well over this many logits from the cut.
DECISION_MARGIN = 0.25
EXTRA_EPOCHS = 2  # on the held-out lists
ANNEALING_START = 3  # times the learning rate
CATALOGUE_WEIGHT = 0.1  # of the softmax over the whole catalogue
NORMALISATION_WEIGHT = 0.002  # of the squared log-partition function
OPTIMIZERS = {"adam": keras.optimizers.AdamW, "rmsprop": keras.optimizers.RMSprop}


@dataclass(frozen=True)
class Output:
    """Describes one thing that a network predicts: its loss, its linear starting point and its batch size."""

    name: str
    loss: Callable[[Any, Any], Any]
    linear: Callable[[Examples, FeatureScaler], LinearModel]
    batch: int
    class_weights: tuple[float, float] = (1, 1)  # of a dislike and of a like, to offset the rarity of one
    anneals: bool = False  # whether its learning rate starts higher, and falls to nearly 0 by the last epoch
    on_b_score: bool = False  # whether early stopping monitors the B-score, in place of the loss


@dataclass(frozen=True)
class TrainedNetwork:
    """Holds a network at its best epoch, and the learning curves that led there."""

    network: Network
    output: Output
    training_losses: list[float]  # after each epoch
    validation_losses: list[float]  # before the first epoch, then after each
    metrics: list[float]  # the monitored metric at the same times: the loss, or 1 - B-score

    @property
    def best_metric(self) -> float:
        return min(self.metrics)

    @property
    def epochs(self) -> int:
        """The number of the best epoch, which is 0 if training never improved on the start."""
        return self.metrics.index(self.best_metric)

    @property
    def curves(self) -> dict[str, Any]:
        """The learning curves, as a version's record and its report hold them."""
        losses = {"training": self.training_losses, "validation": self.validation_losses}
        dropouts = {"id_dropout": self.network.dropouts.ids, "photo_dropout": self.network.dropouts.photo}
        return {"output": self.output.name, **losses, **dropouts}


def listwise_loss(target: Any, logits: Any) -> Any:
    """Returns each list's softmax cross-entropy, among the candidates and over the whole catalogue.

    `logits` is [lists, slots], and `target` is [lists, slots, columns] as `listwise.py` lays it out. Each
    term is a sampled softmax, corrected by each slot's offset. A penalty on (log Z)², where Z is
    its partition function, pulls a user's scores towards a sum of 1, so that different users' scores can be
    compared.
    """
    gain, retrieved = target[..., GAIN], target[..., RETRIEVED]
    candidate_loss = -ops.sum(
        gain * retrieved * ops.log_softmax(logits + target[..., CANDIDATE_CORRECTION]), axis=1
    )
    logits = logits + target[..., LOG_Q_CORRECTION]
    log_partition = ops.logsumexp(logits, axis=1)
    catalogue_loss = ops.sum(gain * (log_partition[:, None] - logits), axis=1)
    penalty = NORMALISATION_WEIGHT * target[:, 0, IS_FULL_CATALOGUE] * log_partition**2
    return candidate_loss + CATALOGUE_WEIGHT * catalogue_loss + penalty


LISTWISE = Output(RELEVANCE, listwise_loss, linear_relevance, batch=128, anneals=True)


def like_output(name: str, examples: Examples, settings: NetworkSettings) -> Output:
    """Returns the output that predicts a like, by binary cross-entropy with optional class weights."""
    counts = np.bincount(examples.target[:, 0].astype(int), minlength=2) + 1
    weights = tuple((counts.sum() / 2 / counts).tolist()) if settings.class_weights else (1, 1)

    def loss(liked: Any, logits: Any) -> Any:
        weight = liked * weights[1] + (1 - liked) * weights[0]
        return (weight * ops.binary_crossentropy(liked, logits, from_logits=True))[:, 0]

    linear = partial(linear_likes, class_weights=np.array(weights, np.float32))
    return Output(name, loss, linear, 512, weights, on_b_score=settings.monitor == "b_score")


def fit_output(
    output: Output,
    training: Examples,
    validation: Examples,
    sizes: tuple[int, int],
    settings: NetworkSettings,
    epochs: int,
    seed: int,
) -> TrainedNetwork:
    """Trains a network for each dropout rate worth trying, and returns the best on validation.

    The search is greedy: first the photo's rate, then the ids'. `sizes` counts the users and the restaurants.
    """
    scaler = FeatureScaler.fit(training)
    linear = output.linear(training, scaler)

    def trial(dropouts: Dropouts, rival: TrainedNetwork | None) -> TrainedNetwork:
        seed_everything(seed)
        with device_scope():
            network = Network(training, sizes, scaler, linear, dropouts, settings)
        result = fit_network(network, output, training, validation, settings, epochs, rival, seed)
        return rival if rival and result.best_metric >= rival.best_metric * (1 - MIN_IMPROVEMENT) else result

    ids = sorted(set(settings.id_dropout), reverse=True)
    photo = sorted(set(settings.photo_dropout), reverse=True) if training.photo.size else [1.0]
    best = trial(Dropouts(ids[0], photo[0]), None)
    for rate in photo[1:]:
        best = trial(Dropouts(ids[0], rate), best)
    for rate in ids[1:]:
        best = trial(Dropouts(rate, best.network.dropouts.photo), best)
    chosen = best.network.dropouts
    inputs = {"signals": settings.signals, "ids": chosen.ids < 1, "the photo vector": chosen.photo < 1}
    reads = " and ".join(name for name, read in inputs.items() if read)
    log.info("  %s: reads %s; validation chose %d epochs", output.name, reads, best.epochs)
    return best


def compile_for(
    model: Any, output: Output, training: Examples, settings: NetworkSettings, rate: float, epochs: int
) -> int:
    """Compiles the model with a fresh optimizer, and returns the batch size to train with."""
    batch = round_to_devices(min(max(len(training) // FEWEST_STEPS, output.batch // 4), output.batch))
    steps = math.ceil(len(training) / batch)
    annealed = keras.optimizers.schedules.CosineDecay(ANNEALING_START * rate, steps * epochs, alpha=0.02)
    with device_scope():
        # What is kept is a running mean of the weights, which is steadier than any one step's.
        optimizer = OPTIMIZERS[settings.optimizer](
            annealed if output.anneals else rate,
            weight_decay=settings.weight_decay,
            use_ema=True,
            ema_momentum=1 - 1 / max(steps, 2),
        )
        model.compile(optimizer, output.loss, steps_per_execution=steps_per_execution(16))
        optimizer.build(model.trainable_weights)  # a step that makes variables is traced twice
    return batch


def continue_training(
    result: TrainedNetwork, examples: Examples, settings: NetworkSettings, seed: int
) -> None:
    """Trains on for a few epochs at a lower learning rate, as no examples are left for early stopping."""
    seed_everything(seed)
    network, examples = result.network, examples[: round_to_devices(len(examples))]
    batch = compile_for(
        network.model, result.output, examples, settings, settings.learning_rate / 2, EXTRA_EPOCHS
    )
    batches = training_batches(network, examples, batch, seed)
    network.model.fit(batches, epochs=EXTRA_EPOCHS, shuffle=False, verbose=0)


def training_batches(network: Network, examples: Examples, batch: int, seed: int) -> ShuffledBatches:
    """Returns the examples as the network's inputs and targets, in shuffled batches."""
    inputs = network.inputs(examples)

    def load(rows: Rows) -> tuple[dict[str, Any], Floats]:
        return {name: values[rows] for name, values in inputs.items()}, examples.target[rows]

    return ShuffledBatches(len(examples), batch // len(devices()), load, seed)


def fit_network(
    network: Network,
    output: Output,
    training: Examples,
    validation: Examples,
    settings: NetworkSettings,
    epochs: int,
    rival: TrainedNetwork | None,
    seed: int,
) -> TrainedNetwork:
    """Trains the network with early stopping, and leaves it with its best weights.

    The untrained network, which is the linear model, competes too. It gives up once it trails `rival`.
    """
    training, validation = (each[: round_to_devices(len(each))] for each in (training, validation))
    if not len(training) or not len(validation) or not epochs:
        return TrainedNetwork(network, output, [], [0.0], [0.0])
    model = network.model
    batch = compile_for(model, output, training, settings, settings.learning_rate, epochs)
    held_out = network.inputs(validation), validation.target
    validation_batch = round_to_devices(8 * output.batch)

    def metric(loss: float) -> float:
        if not output.on_b_score:
            return loss
        logits = model.predict(held_out[0], validation_batch, verbose=0)
        return 1 - best_threshold(logits[:, 0], validation.target[:, 0] > 0, DECISION_MARGIN)[1]

    initial = model.evaluate(*held_out, batch_size=validation_batch, verbose=0)
    stopping = EarlyStopping(
        lambda logs: metric(logs["val_loss"]),
        [metric(initial)],
        model.get_weights(),
        PATIENCE,
        rival.metrics if rival else (),
    )
    progress = iter(track(range(epochs), f"Training {output.name}"))
    advance = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: next(progress))
    losses = model.fit(
        training_batches(network, training, batch, seed),
        epochs=epochs,
        shuffle=False,
        verbose=0,
        callbacks=[keras.callbacks.SwapEMAWeights(swap_on_epoch=True), stopping, advance],
        validation_data=held_out,
        validation_batch_size=validation_batch,
    ).history
    list(progress)  # ends the bar after an early stop
    log.debug("%s %s %s", output.name, network.dropouts, np.round(stopping.history, 4))
    return TrainedNetwork(network, output, losses["loss"], [initial, *losses["val_loss"]], stopping.history)
