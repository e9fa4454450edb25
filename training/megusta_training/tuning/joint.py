"""A CNN's tail joined to the recommender's network, so that the like label's gradient reaches it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.model.looks import SHARPNESS, Looks
from megusta_recommender.model.shown import HISTORIES_AT_ONCE, LOOK_COLUMNS
from megusta_recommender.signals.content import DIRECTIONS
from megusta_training.backend import keras
from megusta_training.examples import Examples, pairs_when_shown
from megusta_training.material import Material
from megusta_training.network import Network
from megusta_training.tuning.syllabus import Syllabus

ops = keras.ops

FOLDS = 4


@dataclass(frozen=True)
class Pairs:
    """The syllabus' pairs as the network reads them, and how that changes with a picture's look."""

    examples: Examples
    directions: NDArray[np.float16]  # [pairs, appeal columns, look width]

    @classmethod
    def of(cls, material: Material, known: Mask, syllabus: Syllabus, looks: Floats) -> Self:
        """Signals are fitted without the pair's place, so that it is left to the picture to describe it."""
        reviews = material.dataset.reviews
        fold = np.random.default_rng(material.settings.seed).permutation(len(material.catalogue)) % FOLDS
        fold = fold[reviews.place]
        directions = np.zeros((len(syllabus.review), len(DIRECTIONS), looks.shape[1]), np.float16)
        parts, order = [], []
        for number in np.unique(fold[syllabus.review]):
            asked = np.flatnonzero(fold[syllabus.review] == number)
            fitted, rated = material.fit(known & (fold != number)), reviews[syllabus.review[asked]]
            parts.append(pairs_when_shown(material, fitted, rated, looks[syllabus.picture[asked]]))
            order.append(asked)
            for part, some in fitted.evidence.histories.take(rated.user).parts(HISTORIES_AT_ONCE):
                directions[asked[part]] = fitted.panel.look_directions(some)
        examples = Examples.joined(parts)[np.concatenate(order).argsort()]
        # Beside a place's own photo, its id would be all that the network needs.
        with_review = material.photo_review[syllabus.photo[syllabus.picture]] >= 0
        place = np.where(with_review, reviews.place[syllabus.review], -1)
        return cls(replace(examples, place=place[:, None]), directions)

    def inputs(self, network: Network, pairs: Rows) -> dict[str, Any]:
        """For `Joint`, of `pairs` that are laid out as [pictures, slots]."""
        given = network.inputs(self.examples[pairs.ravel()]) | {"directions": self.directions[pairs.ravel()]}
        return {name: each.reshape(*pairs.shape, *each.shape[1:]) for name, each in given.items()}


class Joint(keras.Model):  # type: ignore[misc]
    """From pictures' `activations` to a logit for each of their slots. Each picture passes the tail once.

    `look` is what each picture's was when its pairs were made. All that the network reads of a picture is
    linear in its look, so those inputs move by how far the look has.
    """

    def __init__(self, tail: Any, looks: Looks, network: Any) -> None:
        super().__init__(autocast=False)
        self.tail, self.network = tail, network
        self.centre, self.landmarks, self.typical, self.axes = (
            np.asarray(each, np.float32)
            for each in (looks.centre, looks.landmarks.T, looks.typical, looks.axes)
        )

    def look(self, vectors: Any) -> Any:
        """`Looks`, in operations that have gradients."""
        photos = ops.normalize(ops.normalize(ops.cast(vectors, "float32")) - self.centre)
        near = ops.exp(SHARPNESS * (ops.matmul(photos, self.landmarks) - 1))
        return ops.matmul(near - self.typical, self.axes)

    def call(self, inputs: dict[str, Any], training: bool = False) -> Any:
        slots = inputs["directions"].shape[1]
        moved = self.look(self.tail(inputs["activations"], training=training)) - inputs["look"]
        moved = ops.repeat(moved, slots, axis=0)[:, None]
        flat = {
            name: ops.reshape(inputs[name], (-1, *inputs[name].shape[2:]))
            for name in (*self.network.input, "directions")
        }
        appeal = ops.einsum("pdw,pow->pod", ops.cast(flat.pop("directions"), "float32"), moved)
        flat["photo"] = _moved(flat["photo"], moved[..., : flat["photo"].shape[-1]])
        if "signals" in flat:
            flat["signals"] = _moved(
                flat["signals"], ops.concatenate([appeal, moved[..., :LOOK_COLUMNS]], -1)
            )
        return ops.reshape(self.network(flat, training=training), (-1, slots))


def _moved(columns: Any, change: Any) -> Any:
    """With `change` added to its last ones."""
    before = columns.shape[-1] - change.shape[-1]
    return ops.cast(columns, "float32") + ops.pad(change, [(0, 0), (0, 0), (before, 0)])
