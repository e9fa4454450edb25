"""Cornac's own Flask server under gunicorn, in the peers' environment: serve.py FOLDER WORKERS --port PORT.

FOLDER/reviews.json lists pairs of a user's and a restaurant's id, on which BPR is fitted first.
"""

import json
import os
import sys
from pathlib import Path

from cornac.data import Dataset
from cornac.models import BPR

if __name__ == "__main__":
    folder, workers, _, port = sys.argv[1:]
    reviews = [(*pair, 1.0) for pair in json.loads(Path(folder, "reviews.json").read_text())]
    model = BPR(k=64, max_iter=10, seed=0).fit(Dataset.from_uir(reviews))
    os.environ.update(
        MODEL_PATH=model.save(folder, save_trainset=True),
        MODEL_CLASS="cornac.models.BPR",
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
    )
    flags = ["--workers", workers, "--bind", f"127.0.0.1:{port}", "--preload"]
    os.execv(sys.executable, [sys.executable, "-m", "gunicorn", *flags, "cornac.serving.app:app"])
