"""Runs a network that training exported. Its embedding tables are arrays outside the graph."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Arrays, Floats, Rows


@dataclass(frozen=True)
class Ranker(Arrays):
    graph: NDArray[np.uint8]  # ONNX: from some of `signals`, `user`, `place` and `photo` to [pairs, outputs]
    users: Floats  # [users + 1, width]; the last row is the unknown user's. Width 0 if ids did not help.
    places: Floats  # [places + 1, width]

    @cached_property
    def session(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # requests run side by side in workers
        options.enable_cpu_mem_arena = False  # an arena would keep the largest request's memory for good
        return onnxruntime.InferenceSession(self.graph.tobytes(), options, ["CPUExecutionProvider"])

    @cached_property
    def widths(self) -> dict[str, int]:
        """Of each input that the graph reads."""
        return {each.name: each.shape[1] for each in self.session.get_inputs()}

    @cached_property
    def photo_width(self) -> int:
        return self.widths.get("photo", 0)

    @cached_property
    def outputs(self) -> list[str]:
        return [each.name for each in self.session.get_outputs()]

    def logits(self, signals: Floats, users: Rows, places: Rows, photo: Floats | None) -> Floats:
        """[B, K, outputs]. `photo` is [B, K, photo_width], and is needed only if that is not 0."""
        parts: dict[str, Any] = {"signals": signals, "photo": photo}
        if "user" in self.widths:
            own = self.places[np.minimum(places, len(self.places) - 1)]
            parts |= {"user": self.users[users].repeat(places.shape[1], axis=0), "place": own}
        pairs = {name: parts[name].reshape(-1, width) for name, width in self.widths.items()}
        logits: Floats = self.session.run(self.outputs, pairs)[0]
        return logits.reshape(*places.shape, -1)
