"""Workbooks: xlsx, xls and ods."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.report import listed
from megusta_recommender.data.tables.columns import Wanted, plain
from megusta_recommender.data.tables.opening import check_expansion
from megusta_recommender.data.tables.rows import HEADER_WITHIN, Row, gather
from megusta_recommender.data.tables.spelling import as_text
from megusta_recommender.data.tables.table import Table

FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>')
FREE_CELLS = 4_000_000


def read_workbook(name: str, content: bytes, wanted: Wanted, sheet: str | None) -> Table:
    if content.startswith(b"PK"):
        _check_size(name, content)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"{name} has no sheet {sheet!r}, only {listed(book.sheet_names)}.")
        named = [sheet] if sheet else [one for one in book.sheet_names if plain(one) == wanted.table]
        sheets = [book.get_sheet_by_name(one, load_merged_cells=False) for one in named or book.sheet_names]
        chosen = _choose(name, sheets, wanted)
    except CalamineError as error:
        raise DataError(f"{name} cannot be read as a workbook: {error}") from None

    name = f"{name}, sheet {chosen.name!r}"
    line, header = _header(chosen, wanted)
    positions = wanted.match(header, f"{name}, row {line}")
    rows = islice(_rows(chosen), line, None)
    others = [one for one in book.sheet_names if one != chosen.name]
    return Table(name, header, positions, *gather(rows, positions), unit="row", other_sheets=others)


def _check_size(name: str, content: bytes) -> None:
    """A sheet is held as one rectangle, so a single cell in a far corner could take gigabytes."""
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


def _choose(name: str, sheets: list[CalamineSheet], wanted: Wanted) -> CalamineSheet:
    headers = [(sheet, _header(sheet, wanted)[1]) for sheet in sheets if sheet.height]
    if not headers:
        raise DataError(f"{name} is empty.")
    fitting = [sheet.name for sheet, header in headers if set(wanted.required) <= set(wanted.find(header))]
    if len(fitting) > 1:
        raise DataError(
            f"{name}: the sheets {listed(fitting)} could each hold the {wanted.table}. "
            f"Name one of them {wanted.table!r}, or choose the sheet of reviews with --sheet NAME."
        )
    return max(headers, key=lambda pair: (pair[0].name in fitting, wanted.fit(pair[1])))[0]


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for number, cells in enumerate(rows, start=1):
        yield number, [cell.value if isinstance(cell, CellError) else cell for cell in cells]


def _header(sheet: CalamineSheet, wanted: Wanted) -> tuple[int, list[str]]:
    rows = islice(_rows(sheet), HEADER_WITHIN)
    texts = [(number, [as_text(cell) for cell in cells]) for number, cells in rows]
    return max(texts, key=lambda row: wanted.fit(row[1]))
