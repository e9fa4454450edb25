"""Writing tables: whole or not at all, and with no cell that a spreadsheet would run."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from megusta_recommender.data.errors import DataError

# A sign followed by letters and digits alone can call nothing, and many ids look so: they are left exact.
FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\w-]*\Z))")


def inert(cell: object) -> object:
    """For a CSV file. The apostrophe is how spreadsheets mark text, and our reader takes it off again."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path at which to build a file or folder, which becomes `target` if all goes well."""
    target = target.resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise DataError(f"{target} is not an ordinary file or folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".megusta-", dir=target.parent) as scratch:
        yield Path(scratch) / target.name
        (Path(scratch) / target.name).replace(target)
