"""Keeps exported encoders in the user's cache, so that each is exported once for all HOMEs."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from megusta_common.files import cache_folder
from megusta_common.progress import log


def cached_export(name: str, recipe: int, export: Callable[[Path], None]) -> Path:
    """Returns an encoder's folder. If there is none yet, `export` is called with a folder to make."""
    exports = cache_folder() / "encoders"
    folder = exports / f"{name}-{recipe}"
    if not folder.exists():
        exports.mkdir(parents=True, exist_ok=True)
        with FileLock(exports / f"{name}.lock"):
            if not folder.exists():
                log.info("Exporting the %s encoder to %s. This is done once.", name, folder)
                with tempfile.TemporaryDirectory(dir=exports) as scratch:
                    export(draft := Path(scratch) / name)
                    draft.rename(folder)
    return folder
