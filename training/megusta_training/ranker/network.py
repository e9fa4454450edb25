"""Builds the Keras network of one output, and exports it to ONNX.

User and restaurant embeddings, the photo vector and the signals are concatenated and batch-normalised, then
pass two reduce blocks and a dense layer to one logit. A linear skip from the signals is added to that logit.
Without the signals it is the network of Blanco Mallo's thesis.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from megusta_recommender.core.arrays import Rows
from megusta_recommender.ranking.ranker import (
    PHOTO_INPUT,
    RESTAURANT_INPUT,
    SIGNALS_INPUT,
    USER_INPUT,
    Ranker,
)
from megusta_recommender.signals.feature_set import UNREVIEWED
from megusta_training.backend import keras
from megusta_training.dataset.examples import Examples
from megusta_training.ranker.export import to_onnx
from megusta_training.ranker.layers import Column, InputDropout, Standardise
from megusta_training.ranker.linear import FeatureScaler, LinearModel
from megusta_training.settings import NetworkSettings

layers, ops = keras.layers, keras.ops

FEWEST_EXAMPLES = 3  # for an id to get an embedding of its own
NARROWEST = 16  # units in a dense layer


@dataclass(frozen=True)
class Dropouts:
    """Says how often each input is hidden in training. At 1 the network does not have it."""

    ids: float
    photo: float


class Network:
    """Holds two Keras models that share their weights.

    `model` maps [N, K] lists to their logits, and is what trains. `head` is all of it but the embedding
    tables, reads one row for each pair, and is what is exported. `sizes` counts the users and restaurants.
    """

    def __init__(
        self,
        examples: Examples,
        sizes: tuple[int, int],
        scaler: FeatureScaler,
        linear: LinearModel,
        dropouts: Dropouts,
        settings: NetworkSettings,
    ) -> None:
        self.dropouts = dropouts
        self.vocabularies = {
            USER_INPUT: _vocabulary(examples.user, sizes[0]),
            RESTAURANT_INPUT: _vocabulary(examples.restaurant, sizes[1]),
        }
        length = examples.restaurant.shape[1]
        inputs, parts, self.embeddings = {}, {}, {}
        if settings.signals:
            inputs[SIGNALS_INPUT] = keras.Input(
                examples.signals.shape[1:], name=SIGNALS_INPUT, dtype="float16"
            )
            parts[SIGNALS_INPUT] = ops.cast(inputs[SIGNALS_INPUT], "float32")
        if dropouts.ids < 1:
            for name, rows in self.vocabularies.items():
                initializer = keras.initializers.RandomNormal(stddev=0.01)
                size = max(int(rows.max()) + 1, 2)  # on PyTorch, Keras may try a model on inputs of ones
                self.embeddings[name] = layers.Embedding(size, settings.width, initializer)
            for name, count in (USER_INPUT, 1), (RESTAURANT_INPUT, length):
                inputs[name] = keras.Input((count,), name=name, dtype="int32")
                parts[name] = self.embeddings[name](InputDropout(dropouts.ids)(inputs[name]))
            parts[USER_INPUT] = ops.repeat(parts[USER_INPUT], length, axis=1)
        if dropouts.photo < 1:
            inputs[PHOTO_INPUT] = keras.Input(examples.photo.shape[1:], name=PHOTO_INPUT, dtype="float16")
            parts[PHOTO_INPUT] = InputDropout(dropouts.photo)(ops.cast(inputs[PHOTO_INPUT], "float32"))
        self.widths = {name: part.shape[-1] for name, part in parts.items()}
        self.head = _head(scaler, linear, self.widths, settings)
        logits = self.head({name: ops.reshape(part, (-1, self.widths[name])) for name, part in parts.items()})
        self.model = keras.Model(inputs, ops.reshape(logits, (-1, length)))

    def inputs(self, examples: Examples) -> dict[str, Any]:
        """Returns the arrays that `model` reads, by name."""
        arrays = {
            SIGNALS_INPUT: examples.signals,
            USER_INPUT: self.vocabularies[USER_INPUT][examples.user, None],
            RESTAURANT_INPUT: self.vocabularies[RESTAURANT_INPUT][examples.restaurant],
            PHOTO_INPUT: examples.photo,
        }
        return {name: arrays[name] for name in self.model.input}

    def export(self) -> Ranker:
        """Returns the ranker that computes the same logits without Keras."""
        tables = [each.get_weights()[0][self.vocabularies[name]] for name, each in self.embeddings.items()]
        graph = np.frombuffer(to_onnx(self.head), np.uint8)
        return Ranker(graph, *tables or np.zeros((2, 0, 0), np.float32))


def _vocabulary(ids: Rows, size: int) -> Rows:
    """Returns [size + 1]: each id's embedding row, and last the unknown id's: 0, which rare ones share."""
    common = np.bincount(ids[ids >= 0], minlength=size + 1) >= FEWEST_EXAMPLES
    return np.asarray(np.cumsum(common) * common, np.int32)


def _head(
    scaler: FeatureScaler, linear: LinearModel, widths: dict[str, int], settings: NetworkSettings
) -> Any:
    """Returns the model from one row of each input to a logit. Untrained, it gives `linear`'s, or else 0."""
    inputs = {name: keras.Input((width,), name=name) for name, width in widths.items()}
    parts = dict(inputs)
    if has_signals := SIGNALS_INPUT in parts:
        parts[SIGNALS_INPUT] = Standardise(scaler)(inputs[SIGNALS_INPUT])
    if PHOTO_INPUT in parts:
        parts[PHOTO_INPUT] = layers.Dense(settings.width)(parts[PHOTO_INPUT])
    hidden = layers.Concatenate()(list(parts.values()))
    if set(parts) != {SIGNALS_INPUT}:  # which are standardised already; it would take a third of the time
        hidden = layers.BatchNormalization(momentum=0.9)(hidden)
    hidden = reduce_block(reduce_block(hidden, settings.dropout), settings.dropout)
    output = layers.Dense(1, use_bias=not has_signals, kernel_initializer="zeros")
    logit = output(dense(hidden.shape[-1])(hidden))
    if has_signals:
        skip = _skip(parts[SIGNALS_INPUT], Column(UNREVIEWED)(inputs[SIGNALS_INPUT]), linear)
        logit = layers.Add()([logit, skip])
    return keras.Model(inputs, logit)


def dense(width: int) -> Any:
    return layers.Dense(max(width, NARROWEST), "relu", kernel_initializer="he_normal")


def reduce_block(tensor: Any, dropout: float) -> Any:
    """Narrows to half the input's width, by two dense layers and dropout."""
    width = tensor.shape[-1]
    return layers.Dropout(dropout)(dense(width // 2)(dense(width * 3 // 4)(tensor)))


def _skip(signals: Any, is_unreviewed: Any, linear: LinearModel) -> Any:
    """Returns the logit of `linear`, through layers that go on training."""
    of_any, of_unreviewed = layers.Dense(1), layers.Dense(1, use_bias=False)
    logit = layers.Add()([of_any(signals), layers.Multiply()([is_unreviewed, of_unreviewed(signals)])])
    usual, extra = np.split(linear.weights[:, None], 2)
    of_any.set_weights([usual, np.array([linear.bias])])
    of_unreviewed.set_weights([extra])
    return logit
