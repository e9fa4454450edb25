"""Finds a data set's files in the folder that it was unpacked into."""

import re
from pathlib import Path

from megusta_recommender.data.errors import DataError


def find_files(source: Path, pattern: str, example: str | None = None) -> list[Path]:
    """The matching files in `source` or a folder within it. With an `example` there must be one."""
    entries = sorted(source.iterdir())
    entries += [inner for entry in entries if entry.is_dir() for inner in sorted(entry.iterdir())]
    named = re.compile(rf"(?:{pattern})(\.(gz|bz2|xz|zst|zip))?", re.IGNORECASE)
    found = [entry for entry in entries if named.fullmatch(entry.name) and entry.is_file()]
    if example and not found:
        raise DataError(f"{source} has no {example}. Unpack the data set, and give its folder.")
    return [file for file in found if file.with_suffix("") not in found]  # once, if it has been unpacked too
