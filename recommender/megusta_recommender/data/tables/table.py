"""The wanted columns of one table, with a record of every row that is set aside."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.report import Remark, TableReport
from megusta_recommender.data.tables.cells import Cells
from megusta_recommender.data.tables.spelling import as_text
from megusta_recommender.data.values import number

Mask = NDArray[np.bool_]
LONGEST_ID = 1000
TOTALS = frozenset({"total", "totals", "total:", "grand total", "sum"})


@dataclass
class Table:
    name: str
    header: Sequence[str]
    positions: dict[str, int]  # our name to its place in the header
    columns: dict[str, pa.ChunkedArray]  # by our name
    lines: Sequence[int]  # where each row begins, as its author counts
    unit: str = "line"
    short: Mask | None = None  # rows with fewer cells than the header
    other_sheets: Sequence[str] = ()
    kept: Mask = field(init=False)
    report: TableReport = field(init=False)

    def __post_init__(self) -> None:
        self.kept = np.ones(len(self.lines), bool)
        names = [name.strip() for name in self.header]
        unread = [name for at, name in enumerate(names) if name and at not in self.positions.values()]
        read = {ours: names[at] for ours, at in self.positions.items()}
        self.report = TableReport(self.name, len(self.lines), read, unread)

    def leave_unread(self, column: str) -> None:
        del self.columns[column], self.positions[column]
        self.report.unread.append(self.report.columns.pop(column))

    def cells(self, column: str, rows: Mask | None = None) -> Cells:
        """All empty for an optional column that is not there."""
        if column not in self.columns:
            return Cells(np.zeros(len(self.kept), np.int32), pa.array([""]))
        try:
            return Cells.of(self.columns[column] if rows is None else self.columns[column].filter(rows))
        except pa.ArrowException as error:
            raise DataError(f"{self.name}: cannot read {self.report.columns[column]!r}: {error}") from None

    def ids(self, column: str) -> Cells:
        """A column of ids, sorted. It changes nothing in the table, so it may run beside other work."""
        cells = self.cells(column)
        whole = pc.or_(pc.ends_with(cells.texts, ".0"), pc.equal(cells.texts, ""))
        if pc.all(whole).as_py():  # whole numbers that went through a column of floats
            cells = Cells(cells.codes, pc.replace_substring_regex(cells.texts, r"^(\d+)\.0$", r"\1"))
        return cells.sorted()

    def require(self, column: str, ids: Cells) -> None:
        """Sets aside the rows that have no id, or are not data: blank rows, a repeated header, the totals."""
        lacking = (ids.codes == 0) & self.kept
        self.skip(self._holding(lacking, dict.fromkeys(self.columns, "")), "empty")
        self.skip(ids.matching("^```"), "a code fence")
        self.skip(self._totals(), "the totals")
        heading = ids.holding(self.report.columns[column])
        self.skip(self._holding(heading, self.report.columns), "the header again")
        self.skip(lacking | ids.matching(r"^(#N/A|\\N)$"), f"no {column}")
        overlong = pc.greater(pc.utf8_length(ids.texts), LONGEST_ID).to_numpy(zero_copy_only=False)
        self.refuse(
            ids.by_row(overlong), column, f"is longer than {LONGEST_ID:,} characters, the limit for an id"
        )
        self.refuse(
            ids.matching(r"^\d([.,]\d+)?E\+\d\d$"),
            column,
            "has lost digits by being kept as a number. Export the column as text",
        )

    def skip(self, rows: Mask, why: str) -> None:
        if remark := self._remark(rows, why):
            self.report.skipped.append(remark)
            self.kept &= ~rows

    def note(self, rows: Mask, what: str, column: str | None = None) -> None:
        if remark := self._remark(rows, what, column):
            self.report.notes.append(remark)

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
        if self.short is not None:
            self.note(self.short, "fewer cells than the header, so the last ones are taken as empty")
        return self.report

    def _remark(self, rows: Mask, what: str, column: str | None = None) -> Remark | None:
        if not (rows := rows & self.kept).any():
            return None
        row = int(rows.argmax())
        value = f": {self.text(column, row)[:60]!r}" if column in self.columns else ""
        return Remark(int(np.count_nonzero(rows)), what, self.where(row) + value)

    def _holding(self, candidates: Mask, texts: dict[str, str]) -> Mask:
        """The candidates that hold just these texts."""
        holding = candidates.copy()
        for ours, text in texts.items():
            if holding.any():
                rows = np.flatnonzero(holding)
                holding[rows] = self.cells(ours, holding).holding(text)
        return holding

    def _totals(self) -> Mask:
        """The last row, if it is a word for a sum, then only numbers and at least one empty cell."""
        totals = np.zeros(len(self.kept), bool)
        if self.kept.any():
            last = len(self.kept) - 1 - int(self.kept[::-1].argmax())
            label, *sums = (
                self.text(ours, last) for ours in sorted(self.positions, key=self.positions.__getitem__)
            )
            numeric = all(number(text) is not None for text in sums if text)
            totals[last] = label.casefold() in TOTALS and "" in sums and numeric
        return totals
