"""Runs an importer into a new DATA folder, and finds a data set's files for it."""

import importlib
import re
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.importers import IMPORTERS
from megusta_recommender.data.importers.writer import DataWriter

PHOTO_FOLDER = re.compile(r"photos|(google-)?images(_lowres)?")  # of up to millions of files


def import_data(kind: str, source: Path, data: Path, cities: Sequence[str] = ()) -> list[str]:
    """Writes the DATA folder whole or not at all, and returns lines that account for every row."""
    if not source.is_dir():
        raise DataError(f"{source} is not a folder. Give the folder that holds the data set's files.")
    if data.exists() and (not data.is_dir() or any(data.iterdir())):
        raise DataError(f"{data} is not empty. Import into a new folder.")
    importer = importlib.import_module(f"{__package__}.{IMPORTERS[kind]}")
    data = data.resolve()
    data.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".importing-", dir=data.parent) as scratch:
        (draft := Path(scratch, data.name)).mkdir()
        with ExitStack() as files:
            writer = DataWriter(draft, cities, files)
            try:
                importer.convert(source, writer)
            except UnicodeDecodeError as error:
                raise DataError(
                    f"A file in {source} is not UTF-8 text, as the published ones are: {error}"
                ) from None
        if not writer.written["reviews"]:
            raise DataError(f"{source} has no reviews to import. " + "; ".join(writer.lines()))
        draft.replace(data)
    return list(writer.lines())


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
