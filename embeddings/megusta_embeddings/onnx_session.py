"""Opens a graph in ONNX Runtime, which is imported on first use."""

import os
from pathlib import Path
from typing import Any


def open_session(graph: bytes | Path) -> Any:
    """Returns a session of one thread. Weights beside a graph's file stay memory-mapped."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # requests run side by side in workers
    options.enable_cpu_mem_arena = False  # an arena would keep the largest request's memory for good
    if isinstance(graph, Path):  # packing would give each process a copy of the weights
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
