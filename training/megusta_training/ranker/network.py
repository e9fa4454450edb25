"""The Keras network of one output.

User and restaurant embeddings, the photo vector and the signals are concatenated and batch-normalised, then
pass two reduce blocks and a dense layer to one logit. A linear skip from the signals is added to that logit.
Without the signals it is the network of Blanco Mallo's thesis.
"""

import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.ranking.ranker import RESTAURANT_INPUT, Ranker
from megusta_recommender.signals.feature_set import UNREVIEWED
from megusta_training.backend import keras
from megusta_training.dataset.examples import Examples
from megusta_training.ranker.linear import FeatureScaler, LinearModel
from megusta_training.settings import NetworkSettings

layers, ops = keras.layers, keras.ops

FEWEST_EXAMPLES = 3  # for an id to get an embedding of its own
NARROWEST = 8
IDS = ("user", RESTAURANT_INPUT)


@dataclass(frozen=True)
class Dropouts:
    """How often each input is hidden in training. At 1 the network does not have it."""

    ids: float
    photo: float


@dataclass(frozen=True)
class Vocabulary:
    """The embedding row of each user or restaurant, and last of the unknown one.

    Rare ones share row 0 with it.
    """

    rows: Rows

    @classmethod
    def of(cls, seen: Rows, size: int) -> Self:
        common = np.bincount(seen[seen >= 0], minlength=size + 1) >= FEWEST_EXAMPLES
        return cls((np.cumsum(common) * common).astype(np.int32))

    def embedding(self, width: int) -> Any:
        return layers.Embedding(int(self.rows.max()) + 1, width, keras.initializers.RandomNormal(stddev=0.01))


def dense(width: int) -> Any:
    return layers.Dense(max(width, NARROWEST), "relu", kernel_initializer="he_normal")


def reduce_block(tensor: Any, dropout: float) -> Any:
    """Narrows to half the input's width."""
    width = tensor.shape[-1]
    return layers.Dropout(dropout)(dense(width // 2)(dense(width * 3 // 4)(tensor)))


def build_head(
    scaler: FeatureScaler, linear: LinearModel, widths: dict[str, int], settings: NetworkSettings
) -> Any:
    """From one row of each input in `widths` to a logit. Until it is trained, it is the blend, or else 0."""
    inputs = {name: keras.Input((width,), name=name) for name, width in widths.items()}
    parts = dict(inputs)
    if "signals" in parts:
        parts["signals"] = (clipped(inputs["signals"], scaler) - scaler.mean[None]) * (
            1 / scaler.deviation[None]
        )
    if "photo" in parts:
        parts["photo"] = layers.Dense(settings.width)(parts["photo"])
    joined = layers.BatchNormalization(momentum=0.9)(layers.Concatenate()(list(parts.values())))
    reduced = reduce_block(reduce_block(joined, settings.dropout), settings.dropout)
    unit = layers.Dense(1, use_bias="signals" not in parts, kernel_initializer="zeros")
    logit = unit(dense(reduced.shape[-1])(reduced))
    if "signals" in parts:
        logit += skip(parts["signals"], unreviewed(inputs["signals"]), linear)
    return keras.Model(inputs, logit)


def clipped(signals: Any, scaler: FeatureScaler) -> Any:
    return ops.minimum(ops.maximum(signals, scaler.low[None]), scaler.high[None])


def unreviewed(signals: Any) -> Any:
    return signals[:, UNREVIEWED : UNREVIEWED + 1]


def skip(signals: Any, is_unreviewed: Any, linear: LinearModel) -> Any:
    of_any, of_unreviewed = layers.Dense(1), layers.Dense(1, use_bias=False)
    logit = of_any(signals) + is_unreviewed * of_unreviewed(signals)
    usual, extra = np.split(linear.weights[:, None], 2)
    of_any.set_weights([usual, np.array([linear.bias])])
    of_unreviewed.set_weights([extra])
    return logit


class Network:
    """`model` trains on lists of ids. `head`, all of it but the embedding tables, is what is exported."""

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
        self.users, self.restaurants = (
            Vocabulary.of(examples.user, sizes[0]),
            Vocabulary.of(examples.restaurant, sizes[1]),
        )
        length = examples.restaurant.shape[1]
        inputs, parts = {}, {}
        if settings.signals:
            inputs["signals"] = keras.Input(examples.signals.shape[1:], name="signals", dtype="float16")
            parts["signals"] = ops.cast(inputs["signals"], "float32")
        self.embeddings = []
        if dropouts.ids < 1:
            self.embeddings = [
                self.users.embedding(settings.width),
                self.restaurants.embedding(settings.width),
            ]
            inputs["user"] = keras.Input((1,), name="user", dtype="int32")
            inputs[RESTAURANT_INPUT] = keras.Input((length,), name=RESTAURANT_INPUT, dtype="int32")
            user, restaurant = (
                embedding(Forget(dropouts.ids)(inputs[name]))
                for embedding, name in zip(self.embeddings, IDS, strict=True)
            )
            parts |= {"user": ops.repeat(user, length, axis=1), RESTAURANT_INPUT: restaurant}
        if dropouts.photo < 1:
            inputs["photo"] = keras.Input(examples.photo.shape[1:], name="photo", dtype="float16")
            parts["photo"] = Forget(dropouts.photo)(ops.cast(inputs["photo"], "float32"))
        self.widths = {name: part.shape[-1] for name, part in parts.items()}
        self.head = build_head(scaler, linear, self.widths, settings)
        logits = self.head({name: ops.reshape(part, (-1, self.widths[name])) for name, part in parts.items()})
        self.model = keras.Model(inputs, ops.reshape(logits, (-1, length)))

    def inputs(self, examples: Examples) -> dict[str, Any]:
        given = {
            "signals": examples.signals,
            "user": self.users.rows[examples.user, None],
            RESTAURANT_INPUT: self.restaurants.rows[examples.restaurant],
            "photo": examples.photo,
        }
        return {name: given[name] for name in self.model.input}

    def tables(self) -> list[Floats]:
        """The embeddings by user row and by restaurant row, the unknown one last; none if it reads no ids."""
        return [
            embedding.get_weights()[0][vocabulary.rows]
            for embedding, vocabulary in zip(self.embeddings, (self.users, self.restaurants), strict=False)
        ]


class Forget(keras.layers.Layer):  # type: ignore[misc]
    """In training, zeroes a share of the lists' inputs: an id becomes the unknown one, a photo none."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate, self.seeds = rate, keras.random.SeedGenerator()

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training:
            return inputs
        shape = (ops.shape(inputs)[0], *[1] * (len(inputs.shape) - 1))
        return inputs * ops.cast(keras.random.uniform(shape, seed=self.seeds) >= self.rate, inputs.dtype)


def export_ranker(network: Network) -> Ranker:
    """Returns the ranker that computes the network's logits without Keras."""
    model = network.head
    # Keras exports only a model that has run.
    model({name: np.zeros((1, width), np.float32) for name, width in network.widths.items()})
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        file = Path(folder, "ranker.onnx")
        model.export(str(file), format="onnx", verbose=False)
        return Ranker(np.fromfile(file, np.uint8), *network.tables() or np.zeros((2, 0, 0), np.float32))
