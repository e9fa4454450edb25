"""What nested JSON means: which array is the table, and whose facts surround an array of reviews."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from megusta_recommender.data.columns import Wanted, plain

Record = dict[str, Any]
DEEPEST = 4
LOOKED_AT = 100  # records, to tell how a file is nested


def arrays_in(record: Record, wanted: Wanted) -> dict[str, list[Record]]:
    """Returns the arrays of objects that a file's only object wraps, unless that object is itself data."""
    arrays = list(_arrays(record, ""))
    wraps = any(wanted.fits(header_of(records, wanted)) for _, records in arrays)
    return dict(arrays) if wraps or not wanted.fits(header_of([record], wanted)) else {}


def header_of(records: list[Record], wanted: Wanted) -> list[str]:
    first = records[:LOOKED_AT]
    nesting = _nesting(first, wanted)
    return _keys(row for record in first for row in _rows(record, *nesting))


def flat_rows(
    batches: Iterable[list[tuple[int, Record]]], wanted: Wanted
) -> Iterator[tuple[Sequence[int], Sequence[Record]]]:
    """Yields each batch as line numbers and rows, with keys such as `location.lat`.

    A restaurant or user that holds an array of reviews gives a row for each. Its own keys then start with
    `restaurant.` or `user.`, so that its average `rating` is never taken for a review's.
    """
    nesting = None
    for batch in batches:
        numbers, rows = zip(*batch, strict=True)
        if nesting or {dict, list} & set(map(type, chain.from_iterable(map(dict.values, rows)))):
            nesting = nesting or _nesting(rows, wanted)
            found = [(number, row) for number, record in batch for row in _rows(record, *nesting)]
            numbers, rows = tuple(number for number, _ in found), tuple(row for _, row in found)
        yield numbers, rows


def _nesting(records: Sequence[Record], wanted: Wanted) -> tuple[str, str]:
    """Returns the key of the array of reviews and whose array it is, or two empty texts."""
    holders = [record for record in records if any(map(_is_array, record.values()))][:LOOKED_AT]
    keys = _keys({key: None for key in record if _is_array(record[key])} for record in holders)
    if wanted.table != "reviews" or not keys:
        return "", ""

    def fit(nesting: tuple[str, str]) -> tuple[bool, bool]:
        header = _keys(row for record in holders for row in _rows(record, *nesting))
        fits = wanted.fits(header)
        return fits, not fits and plain(nesting[0]).startswith("reviews")

    return max([("", ""), *((key, owner) for owner in ("restaurant", "user") for key in keys)], key=fit)


def _rows(record: Record, key: str, owner: str) -> list[Record]:
    if not key:
        return [_flat(record)]
    around = _flat({name: value for name, value in record.items() if name != key}, f"{owner}.")
    return [around | _flat(review) for review in record[key]] if _is_array(record.get(key)) else []


def _flat(record: Record, prefix: str = "") -> Record:
    """Opening hours stay whole, as their keys are days."""
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < DEEPEST and not key.lower().endswith("hours"):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _arrays(record: Record, prefix: str) -> Iterator[tuple[str, list[Record]]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < DEEPEST:
            yield from _arrays(value, f"{prefix}{key}.")
        elif value == [] or _is_array(value):
            yield prefix + key, value


def _is_array(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(one, dict) for one in value)


def _keys(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(records)))
