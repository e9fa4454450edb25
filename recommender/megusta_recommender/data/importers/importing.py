"""Runs an importer into a new DATA folder."""

import importlib
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.importers import IMPORTERS
from megusta_recommender.data.importers.sink import Sink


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
            sink = Sink(draft, cities, files)
            try:
                importer.convert(source, sink)
            except UnicodeDecodeError as error:
                raise DataError(
                    f"A file in {source} is not UTF-8 text, as the published ones are: {error}"
                ) from None
        if not sink.written["reviews"]:
            raise DataError(f"{source} has no reviews to import. " + "; ".join(sink.lines()))
        draft.replace(data)
    return list(sink.lines())
