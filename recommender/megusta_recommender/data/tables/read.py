"""Reads any table by the columns that are wanted of it."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.options import DEFAULTS, ReadOptions
from megusta_recommender.data.tables.columns import Wanted
from megusta_recommender.data.tables.delimited import read_delimited
from megusta_recommender.data.tables.json_records import read_json
from megusta_recommender.data.tables.opening import open_bytes, open_native, open_text
from megusta_recommender.data.tables.table import Table
from megusta_recommender.data.tables.typed import read_frame, read_parquet
from megusta_recommender.data.tables.workbook import read_workbook

if TYPE_CHECKING:
    import pandas as pd


def read_table(source: "Path | pd.DataFrame", wanted: Wanted, options: ReadOptions = DEFAULTS) -> Table:
    """The form of a file is told by its first bytes, as exports are often misnamed.

    table = read_table(file, Wanted("lists", {"user_id": "user"}, {"rank": "position"}))
    users = table.ids("user_id")
    table.require("user_id", users)
    rank, unreadable = table.cells("rank").numbers(number)
    table.refuse(unreadable, "rank", "is not a number")
    users.codes[table.kept], rank[table.kept]
    """
    wanted = wanted.mapped(options.columns)
    if not isinstance(source, Path):
        return read_frame(source, wanted)
    if not source.is_file():
        raise DataError(f"{source} is not a file." if source.exists() else f"{source} does not exist.")
    with open_bytes(source) as stream:
        start = stream.read(256)
        if start.startswith(b"PAR1"):
            with open_native(source) as native:
                return read_parquet(str(source), native, wanted)
        if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            sheet = options.sheet if wanted.table == "reviews" else None
            return read_workbook(str(source), start + stream.read(), wanted, sheet)
    encoding = options.encoding_of(wanted.table)
    with open_text(source, encoding) as text:
        glimpse = text.read(256).lstrip()
    if re.match(r'(\[\s*)?\{\s*"', glimpse) or re.search(r"(?i)\.(nd)?jsonl?\b", source.name):
        return read_json(source, wanted, encoding, "object" if glimpse.startswith("[") else "line")
    return read_delimited(source, wanted, encoding)
