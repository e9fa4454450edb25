"""Reads CSV and its kin.

pyarrow reads a regular file. One with ragged rows or multi-line cells goes row by row, as pyarrow and pandas
give no row's line and let a stray quote swallow rows.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from megusta_recommender.data.columns import Schema
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import HEADER_WITHIN, SAMPLE_ROWS, Row, to_columns
from megusta_recommender.data.formats.opening import open_native, open_text
from megusta_recommender.data.formats.table import Table

HEAD = 1 << 16  # characters in which the header is looked for
PLACEHOLDER = "\x1f"  # for a separator that the parsers do not take, such as one of two characters


@dataclass(frozen=True)
class Layout:
    separator: str
    line: int  # on which the header ends
    header: list[str]


def read_delimited(file: Path, schema: Schema, encoding: str | None, separator: str | None) -> Table:
    with open_text(file, encoding) as text:
        if not (head := text.read(HEAD)).strip():
            raise DataError(f"{file} is empty.")
    layout = _layout(head, schema, [*filter(None, [separator]), *",;\t|"])
    schema.check(layout.header, f"{file}, line {layout.line or 1}")
    full, short = schema.to_load(layout.header), list[int]()
    # pyarrow takes a quote that follows a space for text.
    regular = _is_simple(layout.separator) and not re.search(f'{re.escape(layout.separator)} "(?!")', head)
    read = _read_at_once(file, layout, full, encoding) if regular else None
    with open_text(file, encoding) as text:
        rows = islice(_rows(file, text, layout, short), SAMPLE_ROWS if read else None)
        arrays, lines = to_columns(rows, len(layout.header), full)
    if read:
        arrays, lines = arrays | read[0], read[1]
    return Table(str(file), schema, layout.header, arrays, lines, short=short)


def _is_simple(separator: str) -> bool:
    return len(separator) == 1 and separator.isascii() and separator not in '"\r\n\0'


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if _is_simple(separator):
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = _split((line.replace(separator, PLACEHOLDER) for line in lines), PLACEHOLDER)
    return ([cell.replace(PLACEHOLDER, separator) for cell in cells] for cells in rows)


def _layout(head: str, schema: Schema, separators: list[str]) -> Layout:
    """Finds the separator and header that fit best. With no header, the separator that splits most wins."""
    lines = list(islice(io.StringIO(head, newline=""), HEADER_WITHIN))
    if schema.headerless:
        widths = {one: sorted(map(len, filter(None, _split(lines, one)))) for one in separators}
        best = max(separators, key=lambda one: widths[one][len(widths[one]) // 2])
        return Layout(best, 0, [str(at + 1) for at in range(widths[best][-1])])
    layouts = []
    for separator in separators:
        for start in range(len(lines)):
            header = next(_split(rest := iter(lines[start:]), separator))
            layouts.append(Layout(separator, len(lines) - len(list(rest)), header))
    return max(layouts, key=lambda layout: (schema.fit(layout.header), -layout.line, len(layout.header)))


def _read_at_once(
    file: Path, layout: Layout, full: set[int], encoding: str | None
) -> tuple[dict[int, pa.ChunkedArray], range] | None:
    """Returns columns and lines if each line is one whole row. Counting shows up a stray quote."""
    types = {str(at): pa.string() for at in full}
    with open_native(file, encoding) as native:
        try:
            read = pyarrow.csv.read_csv(
                native,
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(layout.header)))), skip_rows=layout.line
                ),
                pyarrow.csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
            )
        except pa.ArrowInvalid:
            return None
        blocks = (native.read_at(1 << 18, start) for start in range(0, native.size(), 1 << 18))
        breaks = sum(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) for block in blocks)
        lines = range(layout.line + 1, breaks + 1 + (native.read_at(1, native.size() - 1) != b"\n"))
    return ({at: read[str(at)] for at in full}, lines) if len(lines) == len(read) else None


def _rows(file: Path, text: io.TextIOWrapper, layout: Layout, short: list[int]) -> Iterator[Row]:
    """Yields each row with its line, and adds to `short` the lines with fewer cells than the header."""
    width, line = len(layout.header), layout.line + 1
    last, number = "", 0

    def lines() -> Iterator[str]:
        nonlocal last, number
        for number, last in islice(enumerate(text, 1), layout.line, None):  # noqa: B007
            yield last
        last = ""

    try:
        for cells in _split(lines(), layout.separator):
            if not last or (number > line and not _closes_quote(last, layout.separator)):
                raise csv.Error
            if len(cells) < width:
                short.append(line)
                cells += [""] * (width - len(cells))
            elif len(cells) > width and "".join(cells[width:]).strip():
                raise DataError(
                    f"{file}, line {line}: there are {len(cells)} cells under a header of {width}. "
                    f"Put quotes around any value that holds {layout.separator!r}."
                )
            yield line, cells
            line = number + 1
    except csv.Error:
        raise DataError(
            f"{file}, line {line}: a quote opens and is not closed, or a cell is longer than "
            f'{csv.field_size_limit():,} characters. Inside quotes, write " as "".'
        ) from None


def _closes_quote(line: str, separator: str) -> bool:
    """Tells whether the last line of a multi-line cell ends it, rather than meeting another stray quote."""
    return line.replace('""', "").partition('"')[2].lstrip(" ")[:1] in (separator[0], "\r", "\n", "")
