"""Trains user and restaurant embeddings as a model of their own, by a sampled softmax over cosines.

One tower sums a person's other visits, as in FISM (Kabbur et al., 2013), and the other is a restaurant's row.
No user has a row, so the model fits anyone with a history. The loss is that of Wu et al. (2022), "On the
Effectiveness of Sampled Softmax Loss for Item Recommendation".
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from megusta_common.progress import track
from megusta_recommender.core.arrays import Floats, Rows, unit
from megusta_recommender.core.embeddings import Embeddings
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.spectral import SMOOTHING, SPECTRAL_RANK, spectral_factors
from megusta_training.backend import keras, seed_everything
from megusta_training.settings import EmbeddingSettings

ops = keras.ops

VISITS_A_STEP = 2**15
FEWEST_BATCHES = 8  # in an epoch
MOST_STEPS = 600  # a step updates both tables whole, so more would multiply the catalogue by the reviews
POPULARITY_DAMPING = 0.3  # a visit's weight falls with this power of its restaurant's number of visits


class TwoTower(keras.Model):  # type: ignore[misc]
    """Returns the loss of each visit in a batch, which is to be found from its user's other visits."""

    def __init__(self, start: Floats, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        initializer = keras.initializers.Constant(start)
        self.visited = self.add_weight(start.shape, initializer)
        self.restaurants = self.add_weight(start.shape, initializer)
        self.built = True

    def call(self, batch: tuple[Any, ...]) -> Any:
        """`owner`, `restaurant` and `weight` are by visit, user after user. All share the `negatives`."""
        owner, restaurant, weight, negatives = batch
        own = ops.take(self.visited, restaurant, axis=0) * weight[:, None]
        totals = ops.segment_sum(own, owner, sorted=True)
        positive, negative = (
            ops.normalize(ops.take(self.restaurants, rows, axis=0)) for rows in (restaurant, negatives)
        )
        others = ops.normalize(ops.take(totals, owner, axis=0) - own)
        # A user's visits share one partition function, which is most of the work.
        logits = ops.matmul(ops.normalize(totals) / self.temperature, ops.transpose(negative))
        log_partition = ops.log(ops.sum(ops.exp(logits), axis=1))
        return ops.take(log_partition, owner) - ops.sum(others * positive, axis=1) / self.temperature


def learn_embeddings(interactions: Interactions, settings: EmbeddingSettings) -> Embeddings:
    """Trains on the users with several visits."""
    seed_everything(interactions.seed)
    rng, histories = np.random.default_rng(interactions.seed), interactions.histories
    users = np.flatnonzero(histories.lengths > 1)
    is_learned = interactions.per_restaurant(histories.lengths[histories.owner] > 1) > 0
    learned = np.flatnonzero(is_learned).astype(np.int32)
    damping = ((interactions.counts + 1) ** -POPULARITY_DAMPING).astype(np.float32)
    batches = min(max(math.ceil(histories.lengths[users].sum() / VISITS_A_STEP), FEWEST_BATCHES), len(users))
    steps = min(batches * settings.epochs, MOST_STEPS)

    model = TwoTower(_start(interactions, settings.width, rng), settings.temperature)
    rate = keras.optimizers.schedules.CosineDecay(settings.learning_rate, max(steps, 1), alpha=0.05)
    model.compile(keras.optimizers.Adam(rate), lambda _, losses: losses, jit_compile=False)  # shapes vary
    model.optimizer.build(model.trainable_weights)  # a step that makes variables is traced twice
    for some in track(islice(_epochs(users, batches, rng), steps), "Embeddings", steps):
        own = histories.take(some)
        weight, negatives = damping[own.restaurant], rng.choice(learned, settings.negatives)
        model.train_on_batch((own.owner.astype(np.int32), own.restaurant, weight, negatives), weight)
    visited, restaurants = model.get_weights()
    return Embeddings(visited * (damping * is_learned)[:, None], unit(restaurants) * is_learned[:, None])


def _epochs(users: Rows, batches: int, rng: np.random.Generator) -> Iterator[Rows]:
    while True:
        yield from np.array_split(rng.permutation(users), batches)


def _start(interactions: Interactions, width: int, rng: np.random.Generator) -> Floats:
    """Returns a random projection of the spectral factors, which saves most of a random start's epochs."""
    factors = unit(interactions.derive(spectral_factors, SPECTRAL_RANK, SMOOTHING))
    start = rng.normal(0, 0.01, (len(factors), width))
    for members in interactions.regions:  # each has a space of its own
        start[members] += factors[members] @ rng.normal(size=(factors.shape[1], width)) / np.sqrt(width)
    return unit(start)
