"""Which files in a folder are photos."""

import os
from pathlib import Path

SYSTEM_NAMES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"})


def photo_files(folder: Path) -> list[Path]:
    """Every file under `folder`, sorted, but for hidden ones and those that operating systems leave.

    The suffix plays no part: downloads often have none, and a file that turns out not to be a photo
    is named when it is decoded rather than passed over in silence.
    """
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        folders[:] = [name for name in folders if _is_users(name) and not _loops(here / name)]
        found += [here / name for name in files if _is_users(name)]
    return sorted(found, key=lambda path: path.parts)


def _is_users(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in SYSTEM_NAMES


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.parents)
