"""CSV and its kin. pyarrow reads a regular file; one with ragged rows or multi-line cells goes row by row."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.tables.columns import Wanted
from megusta_recommender.data.tables.opening import open_native, open_text
from megusta_recommender.data.tables.rows import HEADER_WITHIN, Row, gather
from megusta_recommender.data.tables.table import Table

DELIMITERS = ",;\t|"
HEAD = 1 << 16  # characters in which the header is looked for


@dataclass(frozen=True)
class Layout:
    delimiter: str
    line: int  # on which the header ends
    header: list[str]
    regular: bool  # false where a space stands before a quote, which pyarrow takes for text


def read_delimited(file: Path, wanted: Wanted, encoding: str | None) -> Table:
    layout = _layout(file, wanted, encoding)
    if "\0" in "".join(layout.header):
        raise DataError(f"{file} is not a table of text, or needs an encoding, such as --encoding utf-16-le.")
    positions = wanted.match(layout.header, f"{file}, line {layout.line}")
    if layout.regular and (table := _read_at_once(file, layout, positions, encoding)):
        return table
    short: list[int] = []
    with open_text(file, encoding) as text:
        columns, lines = gather(_rows(file, text, layout, short), positions)
    table = Table(str(file), layout.header, positions, columns, lines)
    table.short = np.isin(lines, short)
    return table


def _layout(file: Path, wanted: Wanted, encoding: str | None) -> Layout:
    with open_text(file, encoding) as text:
        head = text.read(HEAD)
    if not head.strip():
        raise DataError(f"{file} is empty.")
    layouts = []
    for delimiter in DELIMITERS:
        regular = f'{delimiter} "' not in head
        for start in range(len(lines := list(islice(io.StringIO(head, newline=""), HEADER_WITHIN)))):
            reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
            header = next(reader)
            layouts.append(Layout(delimiter, start + reader.line_num, header, regular))
    return max(layouts, key=lambda layout: (wanted.fit(layout.header), -layout.line, len(layout.header)))


def _read_at_once(
    file: Path, layout: Layout, positions: dict[str, int], encoding: str | None
) -> Table | None:
    """None unless each line is one whole row. Counting them shows up a stray quote that swallows rows."""
    names = [str(at) for at in range(len(layout.header))]
    types = {names[at]: pa.string() for at in positions.values()}
    with open_native(file, encoding) as native:
        try:
            read = pyarrow.csv.read_csv(
                native,
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=layout.line),
                pyarrow.csv.ParseOptions(delimiter=layout.delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
            )
        except pa.ArrowInvalid:
            return None
        blocks = (native.read_at(1 << 20, start) for start in range(0, native.size(), 1 << 20))
        breaks = sum(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) for block in blocks)
        lines = range(layout.line + 1, breaks + 1 + (native.read_at(1, native.size() - 1) != b"\n"))
    if len(lines) != len(read):
        return None
    return Table(
        str(file), layout.header, positions, {o: read[names[at]] for o, at in positions.items()}, lines
    )


def _rows(file: Path, text: io.TextIOWrapper, layout: Layout, short: list[int]) -> Iterator[Row]:
    """Adds to `short` the lines that have fewer cells than the header."""
    width, line = len(layout.header), layout.line + 1
    last = ""

    def lines() -> Iterator[str]:
        nonlocal last
        for last in islice(text, layout.line, None):  # noqa: UP028
            yield last
        last = ""

    reader = csv.reader(lines(), delimiter=layout.delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            following = layout.line + reader.line_num + 1
            if not last or (following > line + 1 and not _closes_quote(last, layout.delimiter)):
                raise csv.Error
            if len(cells) < width:
                short.append(line)
                cells += [""] * (width - len(cells))
            elif len(cells) > width and "".join(cells[width:]).strip():
                raise DataError(
                    f"{file}, line {line}: there are {len(cells)} cells under a header of {width}. "
                    f"Put quotes around any value that holds {layout.delimiter!r}."
                )
            yield line, cells
            line = following
    except csv.Error:
        raise DataError(
            f"{file}, line {line}: a quote opens and is not closed, or a cell is longer than "
            f'{csv.field_size_limit():,} characters. Inside quotes, write " as "".'
        ) from None


def _closes_quote(line: str, delimiter: str) -> bool:
    """Whether the last line of a multi-line cell ends that cell, rather than meeting another stray quote."""
    return line.replace('""', "").partition('"')[2].lstrip(" ")[:1] in (delimiter, "\r", "\n", "")
