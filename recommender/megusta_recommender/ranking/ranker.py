"""Runs a network that training exported, and turns its like logit into a probability."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.onnx_session import open_session
from megusta_recommender.core.arrays import Arrays, Floats, Rows
from megusta_recommender.core.kernels import Cube, Kernel, Matrix

# A graph's inputs. Stored graphs have these names, and each reads only some of them.
SIGNALS_INPUT, USER_INPUT, RESTAURANT_INPUT, PHOTO_INPUT = "signals", "user", "place", "photo"


@dataclass(frozen=True)
class Ranker(Arrays):
    """An ONNX graph from one row of each input to a logit.

    Its embedding tables are arrays outside the graph.
    """

    graph: NDArray[np.uint8]
    users: Floats  # [users + 1, width]; the last row is the unknown user's. Width 0 if ids did not help.
    restaurants: Floats  # [restaurants + 1, width]

    @cached_property
    def _session(self) -> Any:
        return open_session(self.graph.tobytes())

    @cached_property
    def widths(self) -> dict[str, int]:
        """The width of each input that the graph reads."""
        return {each.name: each.shape[1] for each in self._session.get_inputs()}

    @cached_property
    def photo_width(self) -> int:
        return self.widths.get(PHOTO_INPUT, 0)

    @cached_property
    def _outputs(self) -> list[str]:
        return [each.name for each in self._session.get_outputs()]

    def logits(self, features: Floats, users: Rows, restaurants: Rows, photo: Floats | None) -> Floats:
        """Returns [B, K, 1]. `photo` is [B, K, photo_width], and is needed only if that width is not 0."""
        parts: dict[str, Any] = {SIGNALS_INPUT: features, PHOTO_INPUT: photo}
        if USER_INPUT in self.widths:
            parts[USER_INPUT] = self.users[users].repeat(restaurants.shape[1], axis=0)
            parts[RESTAURANT_INPUT] = self.restaurants[np.minimum(restaurants, len(self.restaurants) - 1)]
        pairs = {name: parts[name].reshape(-1, width) for name, width in self.widths.items()}
        logits: Floats = self._session.run(self._outputs, pairs)[0]
        return logits.reshape(*restaurants.shape, -1)


class Calibration(msgspec.Struct, frozen=True):
    """Platt scaling of the like logit, and the score from which a like is predicted."""

    slope: float
    intercept: float
    threshold: float

    def score(self, logits: Floats) -> Floats:
        """Returns [B, K], from [B, K, 1]."""
        return sigmoid(logits, self.slope, self.intercept)


@Kernel
def sigmoid(logits: Cube, slope: float, intercept: float) -> Matrix:
    chances = np.empty((len(logits), logits.shape[1]), np.float32)
    for person in range(len(chances)):
        for slot in range(chances.shape[1]):
            chances[person, slot] = 1 / (1 + np.exp(-max(logits[person, slot, 0] * slope + intercept, -80)))
    return chances
