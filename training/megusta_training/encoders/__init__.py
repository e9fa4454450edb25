"""Networks that turn a photo into a vector, and their export.

To add an encoder, write a module with a `network()` like that of `resnet50`, and list it here.
"""

import importlib
import os
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock

from megusta_embeddings.encoder import Encoder
from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log

ENCODERS = ("resnet50",)
RECIPE = 1  # raise it when a network or the export changes, so that earlier exports are passed over


def exported(name: str = "resnet50") -> Encoder:
    """The named encoder, from the user's cache directory. Only the first call needs Keras and the weights."""
    if name not in ENCODERS:
        raise MegustaError(f"There is no encoder called {name!r}. Choose from: {', '.join(ENCODERS)}.")
    exports = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "megusta" / "encoders"
    folder = exports / f"{name}-{RECIPE}"
    if not folder.exists():
        exports.mkdir(parents=True, exist_ok=True)
        with FileLock(exports / f"{name}.lock"):
            if not folder.exists():
                _export(name, folder)
    return Encoder(folder)


def network(name: str) -> Any:
    """One of `ENCODERS` as a Keras model in floats."""
    return importlib.import_module(f"{__name__}.{name}").network()


def _export(name: str, folder: Path) -> None:
    log.info("Exporting the %s encoder to %s. This is done once, and takes half a minute.", name, folder)
    model = network(name)

    from megusta_training.encoders.export import export

    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / name
        export(model, name, draft)
        draft.rename(folder)
