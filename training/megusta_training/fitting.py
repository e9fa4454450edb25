"""Trains the network of one output, and lets validation choose when to stop and which inputs it reads."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from megusta_embeddings.progress import log, track
from megusta_recommender.model.arrays import Floats, Rows
from megusta_training.backend import devices, every_device, keras, seed_everything, shareable
from megusta_training.batches import Shuffled
from megusta_training.blend import Blend, Spread, like_blend, relevance_blend
from megusta_training.calibration import best_cut
from megusta_training.examples import RELEVANCE, Examples
from megusta_training.lists import ABSENT, DRAWN, GAIN, OFFSET, WHOLE
from megusta_training.network import Dropouts, Network
from megusta_training.settings import NetworkSettings

ops = keras.ops

PATIENCE = 4  # epochs
STEPS = 150  # an epoch has at least so many, by smaller batches
# More inputs must cut the validation loss by this share, or they are only fitting its noise.
WORTH_IT = 0.001
# B-score goes by order alone, which a barely trained network can get right with logits that hardly differ.
# So in early stopping, a decision counts in full only well over this many logits from the cut.
FIRM_DECISION = 0.25
CATCHING_UP = 2  # epochs
OVERALL = 0.1
NORMALISING = 0.002
OPTIMIZERS = {"adam": keras.optimizers.AdamW, "rmsprop": keras.optimizers.RMSprop}


@dataclass(frozen=True)
class Output:
    name: str
    loss: Callable[[Any, Any], Any]
    blend: Callable[[Examples, Spread], Blend]
    batch: int
    class_weights: tuple[float, float] = (1, 1)  # of a dislike and of a like, to offset the rarity of one
    on_b_score: bool = False  # whether that stops its training, in place of the loss


@dataclass(frozen=True)
class Trained:
    network: Network
    output: Output
    training_losses: list[float]  # after each epoch
    validation_losses: list[float]  # before the first epoch, then after each
    faults: list[float]  # likewise, what early stopping watches: the loss, or what the B-score lacks of 1

    @property
    def fault(self) -> float:
        return min(self.faults)

    @property
    def epochs(self) -> int:
        return self.faults.index(self.fault)


def listwise_loss(target: Any, logits: Any) -> Any:
    """Softmax cross-entropy within the shortlist and, more lightly, over the whole catalogue.

    A pull towards scores that sum to 1 lets different users' be compared.
    """
    gain, drawn = target[..., GAIN], target[..., DRAWN]
    within = -ops.sum(gain * drawn * ops.log_softmax(logits + ABSENT * (1 - drawn)), axis=1)
    logits = logits + target[..., OFFSET]
    total = ops.logsumexp(logits, axis=1)
    overall = ops.sum(gain * (total[:, None] - logits), axis=1)
    return within + OVERALL * overall + NORMALISING * target[:, 0, WHOLE] * total**2


LISTWISE = Output(RELEVANCE, listwise_loss, relevance_blend, batch=64)


def like_output(name: str, examples: Examples, settings: NetworkSettings) -> Output:
    counts = np.bincount(examples.target[:, 0].astype(int), minlength=2) + 1
    weights = tuple((counts.sum() / 2 / counts).tolist()) if settings.class_weights else (1, 1)

    def loss(liked: Any, logits: Any) -> Any:
        weight = liked * weights[1] + (1 - liked) * weights[0]
        return (weight * ops.binary_crossentropy(liked, logits, from_logits=True))[:, 0]

    blend = partial(like_blend, class_weights=np.array(weights, np.float32))
    return Output(name, loss, blend, 512, weights, on_b_score=settings.monitor == "b_score")


def fit_output(
    output: Output,
    training: Examples,
    validation: Examples,
    sizes: tuple[int, int],
    settings: NetworkSettings,
    seed: int,
) -> Trained:
    """`sizes` counts the users and the places."""
    spread = Spread.of(training)
    blend = output.blend(training, spread)

    def trial(dropouts: Dropouts, rival: Trained | None) -> Trained:
        seed_everything(seed)
        with every_device():
            network = Network(training, sizes, spread, blend, dropouts, settings)
        trained = fit_network(network, output, training, validation, settings, rival, seed)
        return rival if rival and trained.fault >= rival.fault * (1 - WORTH_IT) else trained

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
    model: Any, output: Output, training: Examples, settings: NetworkSettings, rate: float
) -> int:
    """Returns the batch size."""
    batch = shareable(min(max(len(training) // STEPS, output.batch // 4), output.batch))
    steps = math.ceil(len(training) / batch)
    with every_device():
        # What is kept is a running mean of the weights, which is steadier than any one step's.
        optimizer = OPTIMIZERS[settings.optimizer](
            rate, weight_decay=0.01, use_ema=True, ema_momentum=1 - 1 / max(steps, 2)
        )
        # Keras fails on several steps at once where it mirrors a model.
        model.compile(optimizer, output.loss, steps_per_execution=16 if len(devices()) == 1 else 1)
    return batch


def catch_up(trained: Trained, examples: Examples, settings: NetworkSettings, seed: int) -> None:
    """Goes on training, briefly and more gently, as nothing is left to stop on."""
    seed_everything(seed)
    network, examples = trained.network, examples[: shareable(len(examples))]
    batch = compile_for(network.model, trained.output, examples, settings, settings.learning_rate * 2 / 3)
    network.model.fit(fed(network, examples, batch, seed), epochs=CATCHING_UP, shuffle=False, verbose=0)


def fed(network: Network, examples: Examples, batch: int, seed: int) -> Shuffled:
    inputs = network.inputs(examples)

    def load(rows: Rows) -> tuple[dict[str, Any], Floats]:
        return {name: values[rows] for name, values in inputs.items()}, examples.target[rows]

    return Shuffled(len(examples), batch // len(devices()), load, seed)


def fit_network(
    network: Network,
    output: Output,
    training: Examples,
    validation: Examples,
    settings: NetworkSettings,
    rival: Trained | None,
    seed: int,
) -> Trained:
    """Leaves the network with its best weights. Gives up early once it trails its rival."""
    training, validation = (each[: shareable(len(each))] for each in (training, validation))
    if not len(training) or not len(validation):
        return Trained(network, output, [], [0.0], [0.0])
    model = network.model
    batch = compile_for(model, output, training, settings, settings.learning_rate)
    held_out, at_once = (network.inputs(validation), validation.target), shareable(8 * output.batch)

    def fault(loss: float) -> float:
        if not output.on_b_score:
            return loss
        logits = model.predict(held_out[0], at_once, verbose=0)
        return 1 - best_cut(logits[:, 0], validation.target[:, 0] > 0, FIRM_DECISION)[1]

    untrained = model.evaluate(*held_out, batch_size=at_once, verbose=0)
    keeper = KeepBest(fault, untrained, model.get_weights(), rival)
    progress = iter(track(range(settings.epochs), f"Training {output.name}"))
    advance = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: next(progress))
    history = model.fit(
        fed(network, training, batch, seed),
        epochs=settings.epochs,
        shuffle=False,
        verbose=0,
        callbacks=[keras.callbacks.SwapEMAWeights(swap_on_epoch=True), keeper, advance],
        validation_data=held_out,
        validation_batch_size=at_once,
    )
    list(progress)  # ends the bar after an early stop
    model.set_weights(keeper.weights)
    log.debug("%s %s %s", output.name, network.dropouts, np.round(keeper.faults, 4))
    return Trained(
        network, output, history.history["loss"], [untrained, *history.history["val_loss"]], keeper.faults
    )


class KeepBest(keras.callbacks.Callback):  # type: ignore[misc]
    """Early stopping in which the untrained network, being the blend, competes too."""

    def __init__(
        self, fault: Callable[[float], float], loss: float, weights: list[Floats], rival: Trained | None
    ) -> None:
        """`fault` is given the validation loss, and gives what is to be least."""
        super().__init__()
        self.fault, self.faults, self.weights, self.rival = fault, [fault(loss)], weights, rival

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if (fault := self.fault(logs["val_loss"])) < min(self.faults):
            self.weights = self.model.get_weights()
        self.faults.append(fault)
        stalled = min(self.faults[-PATIENCE:]) > min(self.faults)
        trailing = self.rival and epoch > 0 and min(self.faults) >= min(self.rival.faults[: epoch + 2])
        self.model.stop_training = bool(stalled or trailing)
