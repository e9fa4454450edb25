"""Finds the files in a folder that may be photos."""

import os
from pathlib import Path

from megusta_common.progress import log

SYSTEM_NAMES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"})


def photo_files(folder: Path) -> list[Path]:
    """Returns every file under `folder`, sorted, except hidden ones and those that operating systems leave.

    The suffix plays no part: downloads often have none, and a file that turns out not to be a photo
    is named when it is decoded rather than passed over in silence.
    """
    found = []
    for parent, folders, files in os.walk(folder, onerror=_warn, followlinks=True):
        here = Path(parent)
        folders[:] = [name for name in folders if _is_wanted(name) and not _is_link_loop(here / name)]
        found += [here / name for name in files if _is_wanted(name)]
    return sorted(found, key=lambda path: path.parts)


def _warn(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        log.warning("Skipped %s: %s", error.filename, error.strerror)


def _is_wanted(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in SYSTEM_NAMES


def _is_link_loop(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.parents)
