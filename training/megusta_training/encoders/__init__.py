"""Lists the networks that turn a photo into a vector, and loads or exports them by name.

To add a pretrained one, write a module with `BLOCKS` and a `network` like those of `resnet50`, and list it.
"""

import importlib
import os
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_embeddings.encoder import Encoder
from megusta_training.encoders.weights import weights_folder

PRETRAINED = {
    "siglip": "google/siglip-base-patch16-224",
    "resnet50": "timm/resnet50.tv_in1k",
    "inception_v3": "timm/inception_v3.tv_in1k",
    "dinov2": "facebook/dinov2-small",
}
# Those that keep a cosine of 0.99 in int8, each with how many of its first convolutions stay in floats.
QUANTISED = {"resnet50": 0, "inception_v3": 5}
AUTOENCODER = "autoencoder"
ENCODERS = (*PRETRAINED, AUTOENCODER)
# ImageNet networks learn from close crops, and tell dishes apart better without a photo's edges.
MARGIN = 1 / 16
RECIPE = 1  # raise it when a network or the export changes, so that earlier exports are passed over


def exported(name: str = "resnet50") -> Encoder:
    """Returns a pretrained encoder from the user's cache.

    Only the first call, which exports it, needs Keras.
    """
    check_pretrained(name)
    exports = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "megusta" / "encoders"
    folder = exports / f"{name}-{RECIPE}"
    if not folder.exists():
        exports.mkdir(parents=True, exist_ok=True)
        with FileLock(exports / f"{name}.lock"):
            if not folder.exists():
                _export(name, folder)
    return Encoder(folder)


def network(name: str) -> Any:
    """Builds a pretrained encoder as a flat Keras model, from RGB pictures (0 to 255) to vectors."""
    check_pretrained(name)
    weights = weights_folder(PRETRAINED[name])  # first, so that a failure does not wait for Keras
    return importlib.import_module(f"{__name__}.{name}").network(weights)


def blocks(name: str) -> list[str]:
    """Returns the names of the layers that end each of a pretrained encoder's blocks, in order."""
    return list(importlib.import_module(f"{__name__}.{name}").BLOCKS)


def check_pretrained(name: str) -> None:
    """Raises an error that lists the choices, unless `name` is a pretrained encoder."""
    if name == AUTOENCODER:
        raise MegustaError(f"The autoencoder is not pretrained. Choose from: {', '.join(PRETRAINED)}.")
    if name not in PRETRAINED:
        raise MegustaError(f"There is no encoder called {name!r}. Choose from: {', '.join(ENCODERS)}.")


def _export(name: str, folder: Path) -> None:
    log.info("Exporting the %s encoder to %s. This is done once, and takes up to a minute.", name, folder)
    model = network(name)

    from megusta_training.encoders.export import export

    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / name
        export(model, name, draft)
        draft.rename(folder)
