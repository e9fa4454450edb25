"""Runs the network that training exported. Its embedding tables are arrays outside the graph."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Arrays, Floats, Rows
from megusta_recommender.model.catalogue import Catalogue

PHOTO_WIDTH = 16  # how much of a place's look the network reads directly; the photo signal reads all of it


def photo_input(catalogue: Catalogue, candidates: Rows) -> Floats:
    return catalogue.look[candidates, :PHOTO_WIDTH]


@dataclass(frozen=True)
class Ranker(Arrays):
    graph: NDArray[np.uint8]  # ONNX: [pairs, signals + user + restaurant + photo] to [pairs, 2] logits
    users: Floats  # [users + 1, width]; the last row is the unknown user's. Width 0 if ids did not help.
    places: Floats  # [places + 1, width]
    reads_photo: NDArray[np.bool_]  # [1]

    @cached_property
    def session(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # requests run side by side in workers
        options.enable_cpu_mem_arena = False  # an arena would keep the largest request's memory for good
        return onnxruntime.InferenceSession(self.graph.tobytes(), options, ["CPUExecutionProvider"])

    def logits(self, signals: Floats, users: Rows, places: Rows, photo: Floats) -> Floats:
        """[B, K, 2]: of a like given a visit, before calibration, and of relevance."""
        parts = [signals]
        if self.users.size:
            parts += [self.users[users][:, None].repeat(places.shape[1], axis=1), self.places[places]]
        if self.reads_photo[0]:
            parts.append(photo)
        pairs = np.concatenate(parts, axis=2) if len(parts) > 1 else signals
        logits: Floats = self.session.run(None, {"pairs": pairs.reshape(places.size, -1)})[0]
        return logits.reshape(*places.shape, 2)
