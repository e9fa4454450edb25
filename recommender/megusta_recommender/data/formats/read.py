"""Reads any table by the columns that are wanted of it."""

import re
from pathlib import Path

import pandas as pd

from megusta_recommender.data.columns import Wanted
from megusta_recommender.data.errors import DataError, wrong_encoding
from megusta_recommender.data.formats.delimited import read_delimited
from megusta_recommender.data.formats.json_records import read_json
from megusta_recommender.data.formats.opening import open_bytes, open_text
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.formats.typed import read_frame, read_parquet
from megusta_recommender.data.formats.workbook import read_workbook
from megusta_recommender.data.options import DEFAULTS, ReadOptions


def read_table(source: Path | pd.DataFrame, wanted: Wanted, options: ReadOptions = DEFAULTS) -> Table:
    """The form of a file is told by its first bytes, as exports are often misnamed."""
    wanted = wanted.mapped(options)
    if not isinstance(source, Path):
        return read_frame(source, wanted)
    if not source.is_file():
        raise DataError(f"{source} is not a file." if source.exists() else f"{source} does not exist.")
    sheet = options.sheet if wanted.table == "reviews" else None
    with open_bytes(source) as stream:
        start = stream.read(256)
        if start.startswith(b"PAR1"):
            return read_parquet(source, wanted)
        if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            return read_workbook(str(source), start + stream.read(), wanted, sheet)
    encoding = options.encoding_of(wanted.table)
    try:
        with open_text(source, encoding) as text:
            if "\0" in (glimpse := text.read(256).lstrip()).partition("\n")[0]:
                raise UnicodeError
        if re.match(r'(\[\s*)?\{\s*"', glimpse) or re.search(r"(?i)\.(nd)?jsonl?\b", source.name):
            return read_json(source, wanted, encoding, "object" if glimpse.startswith("[") else "line", sheet)
        return read_delimited(source, wanted, encoding, options.separator)
    except UnicodeError as error:
        raise wrong_encoding(source, wanted.table, encoding, start, error) from None
