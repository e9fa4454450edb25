"""Reads one sheet of an xlsx, xls or ods workbook."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from megusta_recommender.data.columns import Schema
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import HEADER_WITHIN, Row, as_text, to_columns
from megusta_recommender.data.formats.opening import check_expansion
from megusta_recommender.data.formats.table import Table

FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>')
FREE_CELLS = 4_000_000


def read_workbook(name: str, content: bytes, schema: Schema, sheet: str | None) -> Table:
    if content.startswith(b"PK"):
        _check_size(name, content)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if not (sheets := book.sheet_names):
            raise DataError(f"{name} is empty.")
        load = cache(partial(book.get_sheet_by_name, load_merged_cells=False))
        chosen = schema.choose_sheet(name, sheets, lambda one: _header(_rows(load(one)), schema)[1], sheet)
        rows = _rows(load(chosen))
        line, header = _header(first := list(islice(rows, HEADER_WITHIN)), schema)
    except CalamineError as error:
        raise DataError(f"{name} cannot be read as a workbook: {error}") from None
    name = f"{name}, sheet {chosen!r}"
    if not header:
        raise DataError(f"{name} is empty.")
    schema.check(header, f"{name}, row {line or 1}")
    arrays, lines = to_columns(chain(first[line:], rows), len(header), schema.to_load(header))
    return Table(name, schema, header, arrays, lines, "row", [one for one in sheets if one != chosen])


def _check_size(name: str, content: bytes) -> None:
    """Refuses a huge workbook. A sheet is held as a rectangle, so one far cell could take gigabytes."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_expansion(name, len(content), sum(member.file_size for member in archive.infolist()))
            for xml in map(archive.read, archive.infolist()):  # which holds each to its declared size
                columns, row = {b""}, b"0"
                for cell in FILLED_CELL.finditer(xml):
                    columns.add(cell[1])
                    row = cell[2]
                column = max(columns, key=lambda letters: (len(letters), letters))
                width = sum((letter - ord("@")) * 26**power for power, letter in enumerate(column[::-1]))
                if width * int(row) > FREE_CELLS + len(xml) // 4:
                    corner = (column + row).decode()
                    raise DataError(
                        f"{name} has a nearly empty sheet that reaches {corner}. Delete its stray cells."
                    )
    except (ValueError, RuntimeError) as error:
        raise zipfile.BadZipFile(error) from None


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    rows: Iterable[Iterable[object]] = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
    for number, cells in enumerate(rows, start=1):
        yield number, [cell.value if isinstance(cell, CellError) else cell for cell in cells]


def _header(rows: Iterable[Row], schema: Schema) -> tuple[int, list[str]]:
    texts = [(number, list(map(as_text, cells))) for number, cells in islice(rows, HEADER_WITHIN)]
    line, header = max(texts, key=lambda row: schema.fit(row[1]), default=(0, []))
    return (0, [str(at + 1) for at in range(len(header))]) if schema.headerless else (line, header)
