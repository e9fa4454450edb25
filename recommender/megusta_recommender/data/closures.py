"""Reads which restaurants have closed, for good or for a while. Being shut for the night does not count."""

import re
from functools import partial

import numpy as np

from megusta_recommender.data.columns import alphanumeric
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Mask, Table

# These patterns match a text as `alphanumeric` spells it, so CLOSED_PERMANENTLY is closedpermanently.
CLOSED = re.compile(
    r"(permanently|temporarily|temp|verylikely|likely)closed|closed(permanently|temporarily|down|forgood)"
    r"|outofbusiness|shutdown|ceasedtrading|defunct"
)
PERHAPS_CLOSED = re.compile(r"closed|inactive|disabled|deleted|removed|archived|suspended")
OPEN = re.compile(r"(verylikely|likely)?open|operational|operating|active|enabled|unsure")
TIME_OF_DAY = re.compile(r"(open|closed)now.*|(open|closed)?(opens|closes|reopens).+|open24hours")
YES = re.compile(r"1([.,]0)?|true|t|yes|y")
NO = re.compile(r"0([.,]0)?|false|f|no|n")
COLUMNS = ("closed", "temporarily_closed", "is_open", "status")


def says_closed(status: str | None) -> bool:
    """Tells whether a status such as "Permanently closed" leaves no doubt, unlike "Closed ⋅ Opens 9AM"."""
    return bool(CLOSED.fullmatch(alphanumeric(status or "")))


def read_closed(table: Table) -> Mask:
    """Returns the rows that any of the table's columns marks as closed."""
    for column in COLUMNS:
        if column in table.positions and not table.is_mapped(column):
            table.choose_first(column, partial(_holds_status, table, column))
    closed = np.zeros(len(table.kept), bool)
    for column in (column for column in COLUMNS if column in table.positions):
        marks, unreadable = closed_rows(table.cells(column), column)
        table.note(unreadable, "as open, since this says neither open nor closed", column)
        table.note(marks & ~closed, f"as closed, by {table.report.columns[column]!r}", column)
        closed |= marks
    return closed


def closed_rows(cells: Cells, column: str) -> tuple[Mask, Mask]:
    """Returns the rows that one column marks as closed, and those of which it says neither."""
    # Beside "Open now", a bare "Closed" is about the moment of the export too.
    hourly = any(TIME_OF_DAY.fullmatch(alphanumeric(text)) for text in cells.texts.to_pylist())
    marks, unreadable = cells.numbers(partial(_is_closed, column=column, hourly=hourly))
    return marks == 1, unreadable


def _holds_status(table: Table, column: str, at: int) -> bool:
    """Tells whether a column holds closures. `state` may hold US states, and `closed` an hour of the day."""
    texts = [text.casefold() for text in table.cells_at(at).texts.to_pylist()] if at in table.arrays else []
    if any(re.fullmatch(r"[2-9]|[12]\d", text) for text in texts):
        return False
    return any(_is_closed(text, column, False) is not None for text in texts)


def _is_closed(text: str, column: str, hourly: bool) -> bool | None:
    word = alphanumeric(text)
    if says_closed(text) or PERHAPS_CLOSED.fullmatch(word):
        return says_closed(text) or not hourly
    if OPEN.fullmatch(word) or TIME_OF_DAY.fullmatch(word):
        return False
    if column != "status" and (YES.fullmatch(text) or NO.fullmatch(text)):
        return bool(YES.fullmatch(text)) != (column == "is_open")
    return True if column == "closed" and re.match(r"\d{4}-\d\d-\d\d", text) else None  # the day it closed
