"""Holds the columns that were read of one table, with a record of every row that is set aside."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.columns import Schema
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import SAMPLE_ROWS, Cells, as_text
from megusta_recommender.data.report import Remark, TableReport
from megusta_recommender.data.values import clean_text, parse_number

Mask = NDArray[np.bool_]
LONGEST_ID = 1000
TOTALS = frozenset({"total", "totals", "total:", "grand total", "sum"})


@dataclass
class Table:
    """Gives a table's columns by our names, and collects what is skipped or noted in its report.

    Each of our columns starts as the first of its candidates that is not empty. `choose` changes that.
    """

    name: str
    schema: Schema
    header: Sequence[str]
    arrays: dict[int, pa.ChunkedArray]  # by position; of a column outside the schema, only the first rows
    lines: Sequence[int] | NDArray[np.int64]  # where each row begins, as its author counts
    unit: str = "line"
    other_sheets: Sequence[str] = ()
    short: Sequence[int] = ()  # the lines that have fewer cells than the header

    def __post_init__(self) -> None:
        self.schema = self.schema.for_header(self.header)
        self.kept = np.ones(len(self.lines), bool)
        self.report = TableReport(self.name, len(self.lines))
        self.positions: dict[str, int] = {}  # by our name
        self.candidates = self.schema.candidates(self.header)
        for ours, positions in self.candidates.items():
            if ours in self.schema.unused:
                continue
            filled = () if len(positions) == 1 or self.is_mapped(ours) else filter(self.sample, positions)
            self.choose(ours, next(iter(filled), positions[0]))

    @property
    def columns(self) -> dict[str, pa.ChunkedArray]:
        return {ours: self.arrays[at] for ours, at in self.positions.items()}

    def is_mapped(self, ours: str) -> bool:
        return bool(self.schema.named_by_user(ours, self.header))

    def choose(self, ours: str, at: int | None) -> None:
        """Reads the column at this position as ours. None leaves ours unread."""
        chosen = dict.fromkeys(self.candidates) | self.positions | {ours: at}  # in the layout's order
        self.positions = {name: one for name, one in chosen.items() if one is not None}
        self.report.columns = {name: self.header[one].strip() for name, one in self.positions.items()}

    def choose_first(self, ours: str, fits: Callable[[int], bool]) -> None:
        """Reads as ours the likeliest candidate that fits, if any does."""
        self.choose(ours, next(filter(fits, self.candidates.get(ours, [])), None))

    def question(self, ours: str, at: int, otherwise: str, doubt: str = "") -> DataError:
        """Returns the error that asks whether a column is ours, with an option for either answer."""
        name = self.header[at]
        return DataError(
            f"{self.name}: is {name!r} the {ours}? {doubt}{self.schema.flag(ours, name)} says that it is, "
            f"and {self.schema.flag(ours, '')} {otherwise}."
        )

    def unread(self) -> list[int]:
        read = self.positions.values()
        return [at for at, name in enumerate(self.header) if name.strip() and at not in read]

    def sample(self, at: int) -> list[str]:
        """Returns distinct texts from the start of any column, without blanks."""
        found = (self.cells_at(at, rows).texts.to_pylist() for rows in (SAMPLE_ROWS, None))
        return next(filter(None, (list(filter(clean_text, texts)) for texts in found)), [])

    def cells_at(self, at: int, rows: int | None = None) -> Cells:
        column = self.arrays[at][:rows]
        try:
            if rows and pa.types.is_dictionary(column.type):  # whose slice still has every row's text
                column = column.cast(column.type.value_type)
            return Cells.of(column)
        except pa.ArrowException as error:
            raise DataError(f"{self.name}: cannot read {self.header[at]!r}: {error}") from None

    def cells(self, column: str) -> Cells:
        """Returns one of our columns. An optional one that the table lacks is all empty."""
        if (at := self.positions.get(column)) is None:
            return Cells(np.zeros(len(self.kept), np.int32), pa.array([""]))
        return self.cells_at(at)

    def ids(self, column: str) -> Cells:
        """Returns a column of ids, sorted. It changes nothing in the table, so it may run in a thread."""
        return self.cells(column).as_ids()

    def release(self, column: str) -> list[pa.Array]:
        """Returns one of our columns in chunks and lets go of it, so that its memory can be freed."""
        at = self.positions.get(column)
        if at is None or list(self.positions.values()).count(at) > 1:
            return [] if at is None else list(self.arrays[at].chunks)
        chunks, self.arrays[at] = self.arrays[at].chunks, pa.chunked_array([pa.nulls(len(self.kept))])
        return list(chunks)

    def subset(self, rows: NDArray[np.int64]) -> "Table":
        """Returns some rows of the chosen columns. Remarks on them go into this table's report."""
        part = copy.copy(self)
        part.arrays = {
            at: column.take(rows) for at, column in self.arrays.items() if len(column) > rows.max()
        }
        part.lines, part.kept = np.array([self.lines[row] for row in rows]), self.kept[rows]
        return part

    def require(self, column: str, ids: Cells) -> None:
        """Sets aside the rows that have no id, or are not data: blank rows, a repeated header, the totals."""
        lacking = (ids.codes == 0) & self.kept
        self.skip(self._rows_with(lacking, dict.fromkeys(self.positions, "")), "empty")
        self.skip(self._totals(), "the totals")
        if not self.schema.headerless:
            heading = ids.equals(self.report.columns[column])
            self.skip(self._rows_with(heading, self.report.columns), "the header again")
        self.skip(lacking | ids.matches(r"^(#N/A|\\N|```)$"), f"no {column}")
        overlong = ids.by_row(pc.greater(pc.utf8_length(ids.texts), LONGEST_ID).to_numpy(False))
        self.refuse(overlong, column, f"is longer than {LONGEST_ID:,} characters, the limit for an id")
        self.refuse_rounded(column, ids)

    def refuse_rounded(self, column: str, ids: Cells) -> None:
        """Stops at an id such as 1.17E+20. `ids` may cover only the first rows."""
        rounded = np.pad(ids.matches(r"^\d([.,]\d+)?E\+\d\d$"), (0, len(self.kept) - len(ids.codes)))
        self.refuse(rounded, column, "has lost digits by being kept as a number. Export the column as text")

    def skip(self, rows: Mask, why: str) -> None:
        if remarks := self._remarks(rows, why):
            self.report.skipped += remarks
            self.kept &= ~rows

    def note(self, rows: Mask, what: str, column: str | None = None) -> None:
        """Records something about rows that are kept all the same."""
        self.report.notes += self._remarks(rows, what, column)

    def refuse(self, rows: Mask, column: str, why: str) -> None:
        """Stops at the first of `rows` that is kept. `why` follows its value in the message."""
        if (rows := rows & self.kept).any():
            row, others = int(rows.argmax()), np.count_nonzero(rows) - 1
            more = f" ({others:,} more below)" if others else ""
            value = f"{self.report.columns[column]} {self.text(column, row)[:60]!r}"
            raise DataError(f"{self.name}, {self.where(row)}: {value}{more} {why}.")

    def where(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def text(self, column: str, row: int) -> str:
        return as_text(self.columns[column][row].as_py()).strip()

    def finish(self) -> TableReport:
        """Makes the checks that wait until every column is chosen, and returns the report."""
        if self.short:
            why = "fewer cells than the header, so the last ones are taken as empty"
            self.note(np.isin(self.lines, self.short), why)
        self.schema.refuse_twins(self.header, self.positions, self.name)
        for ours in self.schema.unused:
            self.choose_first(ours, self.unread().__contains__)
            if ours in self.positions:
                self.report.meanings[ours] = "not used by the model"
        self.report.unread = [self.header[at].strip() for at in self.unread()]
        return self.report

    def _remarks(self, rows: Mask, what: str, column: str | None = None) -> list[Remark]:
        if not (rows := rows & self.kept).any():
            return []
        row = int(rows.argmax())
        value = f": {self.text(column, row)[:60]!r}" if column in self.positions else ""
        return [Remark(int(np.count_nonzero(rows)), what, self.where(row) + value)]

    def _rows_with(self, rows: Mask, texts: dict[str, str]) -> Mask:
        """Narrows `rows` to those that hold just these texts."""
        for ours, text in texts.items():
            if rows.any():
                rows = rows.copy()
                rows[np.flatnonzero(rows)] = Cells.of(self.columns[ours].filter(rows)).equals(text)
        return rows

    def _totals(self) -> Mask:
        """Marks the last row, if it is a word for a sum, then only numbers and at least one empty cell."""
        totals = np.zeros(len(self.kept), bool)
        if self.kept.any():
            last = len(self.kept) - 1 - int(self.kept[::-1].argmax())
            by_position = {at: self.text(ours, last) for ours, at in self.positions.items()}
            label, *sums = (by_position[at] for at in sorted(by_position))
            numeric = all(parse_number(text) is not None for text in sums if text)
            totals[last] = label.casefold() in TOTALS and "" in sums and numeric
        return totals
