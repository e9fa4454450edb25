"""Encoders that learn from the data: a CNN's last blocks, fine-tuned, and the autoencoder."""

import os


def favour_convolutions() -> None:
    """Turns oneDNN on, which trains a CNN twice as fast on a CPU. It counts only before Keras is imported."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
