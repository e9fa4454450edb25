"""Reads dates in the ways that people and programs write them, as days since 1970 in UTC."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.agreement import fullest
from megusta_recommender.data.columns import alphanumeric, match_columns
from megusta_recommender.data.dataset import SECONDS_A_DAY, today
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import SAMPLE_ROWS, Cells
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.layouts import DATE_WORDS
from megusta_recommender.data.values import BLANKS, parse_number

Days = NDArray[np.float64]
Offsets = NDArray[np.float32]  # in hours

NO_ZONE = np.inf  # in place of the offset of a time that is written without one
LAST_DAY = 47_482  # the year 2100
DAYS_AHEAD = 731  # room for bookings; one date from the far future would skew every trend
SERIAL_OF_1970 = 25_569  # a spreadsheet counts days from 1899-12-30
PLACEHOLDERS = r"0|0000-00-00.*|0001-01-01.*"
EITHER_ORDER = r"^(?P<a>\d\d?)[-/.] ?(?P<b>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d),?(?P<time>$|[ T].*)"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A year and a month, without which the parser would fill in today's.
WHOLE_DATE = (
    rf"(?i)^\d{{4}}[-/. ](?:0?[1-9]|1[0-2]|{MONTH})\b|^\d{{8}}T"
    rf"|{MONTH}.*\b(?:19|20)\d\d\b|^\d\d?[- ]{MONTH}[- ]\d\d\b"
)
# Go prints the zone's name after its offset, and then perhaps a reading of its monotonic clock.
GO_TIME = r"^(\d{4}-\d\d-\d\d) ([\d:.]+) ([-+]\d{4}) [-+\w]+(?: m=[-+][\d.]+)?$"
ZONE = r"(?i)(?:\d:|T\d\d)\d\d[:.,\d]*(?: ?[ap]m)? ?(?P<zone>Z|UTC|GMT|[-+]\d[\d:]*)"  # after a time
TIME_OF_DAY = r"(?i)^(\d\d?)(?:[:.h](\d\d)|h| ?(?=[ap]m))"
# A date under such a name is not when the review was written.
OTHER_DATES = re.compile(
    "owner|respon|repl[yi]|answer|scrap|crawl|fetch|extract|export|import|snapshot|birth|dob|signup|join|"
    "regist|since|member|account|open|clos|found|expir|^(user|restaurant)"
)
FIRST_UNIX_TIME = 9.4e8  # the year 2000; a smaller number in a column of any name is likelier an amount


def choose_date(table: Table) -> None:
    """Reads the likeliest column that holds dates. It asks about one whose name does not say what it is."""
    if not table.is_mapped("time"):
        table.choose("time", None)
    if "date" in table.schema.mapping:
        return
    usual = [at for at in table.candidates.get("date", []) if table.sample(at)]
    agreeing = [at for at in match_columns(DATE_WORDS, table.header) if at in table.unread()]
    dated = [at for at in (*usual, *agreeing) if _holds_dates(table.sample(at), table.header[at])]
    table.choose("date", fullest(table, dated) if dated else next(iter(usual), None))
    for at in () if "date" in table.positions else table.unread():
        name = table.header[at]
        if not OTHER_DATES.search(alphanumeric(name)) and _holds_dates(table.sample(at), name):
            raise table.question("date", at, "leaves dates out")


def _holds_dates(texts: list[str], name: str) -> bool:
    """Tells whether most texts are dates. A number must be Unix time, unless the name speaks of time."""
    timed = bool(re.search(r"date|time|day|^ts$|ed(at|on)?$", alphanumeric(name)))
    numbers = np.array([value for text in texts if (value := parse_number(text)) is not None], np.float64)
    days = _from_numbers(numbers)
    dates = (days >= 0) & (days < today() + DAYS_AHEAD)
    if not timed:
        dates &= (numbers >= FIRST_UNIX_TIME) & (
            not re.search("id$|no$|phone|mobile|number|code", alphanumeric(name))
        )
    words = [text for text in texts if parse_number(text) is None]
    short = [text for text in words if len(text) < 70 and (timed or re.search(r"\b(19|20)\d\d", text))]
    count = dates.sum() + sum(bool(re.search(f"{WHOLE_DATE}|{EITHER_ORDER}", text)) for text in short)
    return bool(2 * count > len(texts))


def read_times(table: Table, day_first: bool | None) -> tuple[Days, Offsets]:
    """Returns each row's day, or NaN where there is no date, and the offset from UTC that it is written with.

    The offset is NaN without a time of day. It is `NO_ZONE` for a time without a zone, which is read as UTC.
    """
    if "date" not in table.columns:
        table.choose("time", None)
        return np.full(len(table.kept), np.nan), np.full(len(table.kept), np.nan, np.float32)
    if (times := _cast_times(table.columns["date"])) is None:
        cells = table.cells("date")
        texts = _year_first(table, cells, _spaced(cells), day_first)
        days, offsets = _parse_texts(texts)
        times = days[cells.codes], offsets[cells.codes]
    days, offsets = times
    table.refuse(
        (days < 0) | (days > today() + DAYS_AHEAD),
        "date",
        "is not a date from 1970 to two years from now. Write it like 2024-01-31, "
        "or let --column date= leave dates out",
    )
    offsets[np.isnan(days)] = np.nan
    # Programs write a date as its midnight. But a few midnights in UTC are dinners in New York.
    some = slice(None, None, 1 + len(days) // SAMPLE_ROWS)
    if 2 * _at_midnight(days[some], offsets[some]).sum() > np.count_nonzero(~np.isnan(offsets[some])):
        offsets[_at_midnight(days, offsets)] = np.nan
    return _with_time_column(table, days, offsets)


def moved(days: Days, hours: NDArray[Any]) -> Days:
    """Returns the days so many hours later, to the very number that the same time gives when it is read."""
    microseconds = np.round(days * (SECONDS_A_DAY * 1e6))
    microseconds += np.round(hours * np.float64(3.6e9))
    return np.asarray(microseconds / (SECONDS_A_DAY * 1e6))


def _with_time_column(table: Table, days: Days, offsets: Offsets) -> tuple[Days, Offsets]:
    """Adds the time of day to dates that have none, where the table has it in a column of its own."""

    def holds_times(at: int) -> bool:
        texts = table.sample(at)
        return 2 * sum(bool(re.match(TIME_OF_DAY, text)) for text in texts) > len(texts)

    if not table.is_mapped("time"):
        table.choose_first(
            "time", lambda at: at in table.unread() and holds_times(at) and np.isnan(offsets).all().item()
        )
    if "time" not in table.positions:
        return days, offsets
    cells = table.cells("time")
    texts = (
        _spaced(cells)
        .str.replace(TIME_OF_DAY, r"\1:\2", regex=True)
        .str.replace(r":(\D|$)", r":00\1", regex=True)
    )
    times, written = _parse_texts("1970-01-02 " + texts)
    readable = cells.by_row((times > 0) & (cells.texts.to_pandas().str.match(TIME_OF_DAY).to_numpy()))
    table.note(cells.filled() & ~readable, "without its time of day, which is not like 19:30", "time")
    joined = readable & np.isnan(offsets) & ~np.isnan(days)
    days = moved(days, np.where(joined, 24 * (times - 1)[cells.codes], 0))
    return days, np.where(joined, written[cells.codes], offsets)


def _at_midnight(days: Days, offsets: Offsets) -> NDArray[np.bool_]:
    """Marks the times that are written as 00:00:00."""
    clock = days * SECONDS_A_DAY + np.where(offsets == NO_ZONE, 0, offsets * 3600)
    return np.asarray(np.round(clock) % SECONDS_A_DAY == 0)


def _cast_times(column: pa.ChunkedArray) -> tuple[Days, Offsets] | None:
    """Converts a column that is all times, all ISO dates or all numbers at once. Any other gives None."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _number_times(column.cast(pa.float64(), safe=False).to_numpy())
    if pa.types.is_string(column.type) and pc.min(pc.binary_length(column)).as_py() == 0:
        column = pc.if_else(pc.equal(column, ""), None, column)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.float64()):
        try:
            column[:100].cast(kind, safe=False)  # a cast that fails still goes through every row
            cast = column.cast(kind, safe=False)
        except pa.ArrowException:
            continue
        if kind == pa.float64():
            return _number_times(cast.to_numpy())
        days = pc.divide(cast.cast(pa.int64()).cast(pa.float64(), safe=False), SECONDS_A_DAY * 1e6).to_numpy()
        if (days < 0).any():
            return None
        if getattr(column.type, "tz", None):
            ahead = pc.subtract(pc.local_timestamp(column), column.cast(pa.timestamp(column.type.unit)))
            return days, (ahead.to_numpy() / np.timedelta64(1, "h")).astype(np.float32)
        if kind.tz:
            return days, _written_offsets(pc.utf8_slice_codeunits(column.cast(pa.string()), -6))
        offsets = np.full(len(days), NO_ZONE, np.float32)
        if (midnights := days == np.floor(days)).all():
            offsets[:] = np.nan
        else:
            offsets[midnights] = _zoneless(column.filter(midnights).cast(pa.string()))
        return days, offsets
    return None


def _zoneless(texts: pa.ChunkedArray) -> Offsets:
    """Returns `NO_ZONE` for each text that has a time of day, and NaN for a bare date."""
    timed = pc.match_substring_regex(texts, r"(?i):|\dT\d|\d ?[ap]m").to_numpy()
    return np.where(timed, np.float32(NO_ZONE), np.float32(np.nan))


def _written_offsets(endings: pa.ChunkedArray) -> Offsets:
    """Returns the hours of the offset that ends each text, such as `-04:00`, and 0 for any other ending."""

    def hours(text: str) -> float:
        found = re.search(r"([-+])(\d\d?):?(\d\d)?$", text)
        return float(f"{found[1]}1") * (int(found[2]) + int(found[3] or 0) / 60) if found else 0

    return Cells.of(endings).numbers(hours, np.float32)[0]


def _number_times(numbers: NDArray[np.float64]) -> tuple[Days, Offsets]:
    """Unix time is in UTC. A spreadsheet's serial and 20240131193000 have no zone."""
    is_unix = (numbers >= 1e8) & ((numbers < 1e13) | (numbers >= 1e14))
    offsets = np.where(is_unix, np.float32(0), np.float32(NO_ZONE))
    offsets[(numbers < 1e8) & (numbers == np.floor(numbers))] = np.nan
    return _from_numbers(numbers), offsets


def _from_numbers(numbers: NDArray[np.float64]) -> Days:
    """Tells Unix time in any unit, 20240131 and a spreadsheet's serial apart by size. Others give -1."""
    days = np.where(np.isnan(numbers) | (numbers == 0), np.nan, -1.0)
    for per_second in (1, 1e3, 1e6, 1e9):
        unix = (numbers >= 1e8 * per_second) & (numbers < 1e10 * per_second)
        np.divide(numbers, SECONDS_A_DAY * per_second, out=days, where=unix)
    serial = (numbers >= SERIAL_OF_1970) & (numbers < SERIAL_OF_1970 + LAST_DAY)
    days[serial] = np.round((numbers[serial] - SERIAL_OF_1970) * SECONDS_A_DAY) / SECONDS_A_DAY
    for digits, layout in ((8, "%Y%m%d"), (14, "%Y%m%d%H%M%S")):
        compact = (numbers >= 1970 * 10 ** (digits - 4)) & (numbers < 2100 * 10 ** (digits - 4))
        if compact.any():
            texts = pd.Series(numbers[compact].astype(np.int64)).astype(str)
            days[compact] = _parse_format(texts, layout).fillna(-1)
    return days


def _spaced(cells: Cells) -> "pd.Series[str]":
    texts: pd.Series[str] = cells.texts.to_pandas()
    return texts.str.replace("[\xa0\u202f ]+", " ", regex=True)


def _parse_texts(texts: "pd.Series[str]") -> tuple[Days, Offsets]:
    """Returns the day of each text, or -1 where it is not a date, and its offset."""
    blank = texts.str.lower().isin(BLANKS) | texts.str.fullmatch(PLACEHOLDERS)
    days, offsets = pd.Series(np.where(blank, np.nan, -1.0)), np.full(len(texts), np.nan, np.float32)
    numeric = ~blank & texts.str.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?")
    numbers = np.asarray(texts[numeric].str.replace(",", ".").astype(float), np.float64)
    days[numeric], offsets[numeric] = _number_times(numbers)

    left = texts[~blank & ~numeric & texts.str.contains(WHOLE_DATE)]
    # Python reads GMT+2 the POSIX way, as two hours behind.
    left = left.str.replace(r"(?:GMT|UTC)([-+]\d)", r"\1", regex=True)
    left = left.str.replace(r" \(.*\)$", "", regex=True).str.replace(GO_TIME, r"\1T\2\3", regex=True)
    column = pa.table([pa.array(left, pa.string())], ["left"])[0]
    written = _written_offsets(pc.extract_regex(column, ZONE).flatten()[0])
    offsets[left.index] = np.where(np.isnan(written), _zoneless(column), written)
    with warnings.catch_warnings(action="ignore"):
        usual = pd.tseries.api.guess_datetime_format(left.iloc[0]) if len(left) else None
        for layout in ("ISO8601", usual or "ISO8601", "mixed"):  # the last is slow, and takes what remains
            parsed = _parse_format(left, layout).dropna()
            days[parsed.index] = parsed
            left = left.drop(parsed.index)
    return np.asarray(days, np.float64), offsets


def _parse_format(texts: "pd.Series[str]", layout: str) -> "pd.Series[float]":
    times = pd.to_datetime(texts, format=layout, errors="coerce", utc=True).dt.as_unit("us")
    return (times - pd.Timestamp(0, unit="us", tz="UTC")) / pd.Timedelta(days=1)


def _year_first(
    table: Table, cells: Cells, texts: "pd.Series[str]", day_first: bool | None
) -> "pd.Series[str]":
    """Turns 31/01/2024 into 2024-01-31, in the one order that the whole column allows."""
    parts = pc.extract_regex(pa.array(texts, pa.string()), EITHER_ORDER)
    found = parts.is_valid().to_numpy(zero_copy_only=False)
    if not (cells.by_row(found) & table.kept).any():
        return texts
    a, b = (part.cast(pa.int8()).fill_null(0).to_numpy() for part in parts.flatten()[:2])
    if day_first is None:
        days_lead, months_lead = (cells.by_row(part > 12) & table.kept for part in (a, b))
        if days_lead.any() and months_lead.any():
            one, other = (int(rows.argmax()) for rows in (days_lead, months_lead))
            raise DataError(
                f"{table.name}: {table.where(one)} has the day first ({table.text('date', one)}) and "
                f"{table.where(other)} the month ({table.text('date', other)}). Write all dates one way."
            )
        if not (days_lead.any() or months_lead.any()):
            table.refuse(
                cells.by_row(a != b),
                "date",
                "could have the day or the month first. Say which: --day-first or --month-first settles it",
            )
        day_first = bool(days_lead.any())
    order = "day first" if day_first else "month first"
    table.report.meanings["date"] = order
    table.refuse(cells.by_row((b if day_first else a) > 12), "date", f"cannot have the {order}")
    dates = texts[found].str.replace(EITHER_ORDER, r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4", regex=True)
    dates = dates.str.replace(r"^([7-9]\d-)", r"19\1", regex=True).str.replace(
        r"^(\d\d-)", r"20\1", regex=True
    )
    return texts.mask(found, dates)
