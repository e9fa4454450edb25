"""Finds a data set's files in the folder that it was unpacked into."""

import re
from pathlib import Path

from megusta_recommender.data.errors import DataError

PHOTO_FOLDER = re.compile(r"photos|(google-)?images(_lowres)?")  # of up to millions of files


def find_files(source: Path, pattern: str, example: str | None = None, depth: int = 1) -> list[Path]:
    """Returns the matching files, down to `depth` folders in. With an `example` there must be one."""
    entries = level = sorted(source.iterdir())
    for _ in range(depth):
        folders = (entry for entry in level if not PHOTO_FOLDER.fullmatch(entry.name) and entry.is_dir())
        entries = entries + (level := [inner for folder in folders for inner in sorted(folder.iterdir())])
    named = re.compile(rf"(?:{pattern})(\.(gz|bz2|xz|zst|zip))?", re.IGNORECASE)
    found = [entry for entry in entries if named.fullmatch(entry.name) and entry.is_file()]
    if example and not found:
        raise DataError(f"{source} has no {example}. Unpack the data set, and give its folder.")
    return [file for file in found if file.with_suffix("") not in found]  # once, if it has been unpacked too
