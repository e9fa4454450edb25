"""Sets of restaurants as bitmaps, and the inverted lists that make them.

A set among a million restaurants takes 125 kB, and two are intersected in microseconds.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.core.kernels import Bits, Codes, Flags, Kernel, Longs, helper

CACHE_BYTES, MOST_CACHED = 16_000_000, 4096  # of each cache of sets

# Numba would turn a word and a plain integer into a float.
_1, _2, _4, _56 = map(np.uint64, (1, 2, 4, 56))
_PAIRS, _NIBBLES, _BYTES, _SUM = (np.uint64(0x0101010101010101 * byte) for byte in (0x55, 0x33, 0x0F, 1))


@helper
def no_rows(size: int) -> Bits:
    return np.zeros((size + 63) >> 6, np.uint64)


@helper
def all_rows(size: int) -> Bits:
    bits = np.full((size + 63) >> 6, ~np.uint64(0))
    if size & 63:
        bits[-1] = (_1 << np.uint64(size & 63)) - _1
    return bits


@helper
def has_row(bits: Bits, row: int) -> bool:
    return bool((bits[np.uint64(row >> 6)] >> np.uint64(row & 63)) & _1)


@helper
def set_row(bits: Bits, row: int, is_member: bool) -> None:
    word, place = np.uint64(row >> 6), np.uint64(row & 63)
    bits[word] = (bits[word] & ~(_1 << place)) | (np.uint64(is_member) << place)


@helper
def ones_in(word: Any) -> int:
    """The compiler knows this idiom, and makes one instruction of it."""
    word -= (word >> _1) & _PAIRS
    word = (word & _NIBBLES) + ((word >> _2) & _NIBBLES)
    return int(np.int64((((word + (word >> _4)) & _BYTES) * _SUM) >> _56))


@helper
def count_rows(bits: Bits) -> int:
    count = 0
    for at in range(len(bits)):
        count += ones_in(bits[at])
    return count


@helper
def first_rows(bits: Bits, start: int, most: int) -> Codes:
    """Returns up to `most` of a set's rows in order, from `start` on."""
    rows, found = np.empty(most, np.int32), 0
    for at in range(start >> 6, len(bits)):
        word = bits[np.uint64(at)]
        while word:
            if found == most:
                return rows
            rows[found] = row = (at << 6) + ones_in(~word & (word - _1))
            word, found = word & (word - _1), found + (row >= start)
    return rows[:found]


@helper
def nth_row(bits: Bits, number: int) -> int:
    """Returns the row that has `number` of the set's rows before it."""
    at = 0
    while ones_in(bits[at]) <= number:
        at, number = at + 1, number - ones_in(bits[at])
    return int(np.int64(first_rows(bits, at << 6, number + 1)[number]))


@helper
def count_below(ascending: NDArray[Any], value: Any) -> int:
    """Searches by halving, as `np.searchsorted` does, which is slow to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


class RowSet:
    """Some of the rows below `size`. It is never altered, so caches and threads may share one."""

    __slots__ = "bits", "size"

    def __init__(self, bits: Bits, size: int) -> None:
        self.bits, self.size = bits, size

    @classmethod
    def of(cls, rows: Sequence[int] | Rows, size: int) -> Self:
        return cls(_with_rows(_NO_BITS, size, np.asarray(rows, np.int32), True), size)

    @classmethod
    def of_mask(cls, mask: Mask) -> Self:
        bits, packed = no_rows(len(mask)), np.packbits(mask, bitorder="little")
        bits.view(np.uint8)[: len(packed)] = packed
        return cls(bits, len(mask))

    @classmethod
    def everything(cls, size: int) -> Self:
        return cls(_all_rows(size), size)

    def __and__(self, other: "RowSet") -> "RowSet":
        return RowSet(self.bits & other.bits, self.size)

    def __or__(self, other: "RowSet") -> "RowSet":
        return RowSet(self.bits | other.bits, self.size)

    def __sub__(self, other: "RowSet") -> "RowSet":
        return RowSet(self.bits & ~other.bits, self.size)

    def without(self, rows: Sequence[int] | Rows) -> "RowSet":
        return RowSet(_with_rows(self.bits, self.size, np.asarray(rows, np.int32), False), self.size)

    def with_changes(self, rows: Codes, members: "RowSet", size: int) -> "RowSet":
        """Returns a set of `size` rows, which holds `rows[i]` if `members` holds `i`, and else is as this."""
        return RowSet(_with_changes(self.bits, size, rows, members.bits), size)

    def grown_to(self, size: int) -> "RowSet":
        """Returns the set with all the rows that were added to the catalogue since it was made."""
        added = np.arange(self.size, size, dtype=np.int32)
        return RowSet(_with_rows(self.bits, size, added, True), size)

    def holds(self, rows: Sequence[int] | Rows) -> Mask:
        """Marks those of a list of rows that are in the set. -1 is not."""
        return _holds(self.bits, self.size, np.ascontiguousarray(rows, np.int32))

    def count(self) -> int:
        return _count_rows(self.bits)

    def rows(self) -> Codes:
        return _first_rows(self.bits, 0, self.count())

    def mask(self) -> Mask:
        return np.unpackbits(self.bits.view(np.uint8), count=self.size, bitorder="little").view(bool)


def all_but(allowed: RowSet | None, rows: Sequence[int] | Rows, size: int) -> RowSet:
    """Returns the allowed rows less these. None allows all `size` of them."""
    return (allowed or RowSet.everything(size)).without(rows)


def cached_sets(make: Callable[[Any], RowSet], size: int) -> Callable[[Any], RowSet]:
    """Returns `make` behind a cache of bounded memory, for sets of this size."""
    return lru_cache(min(8 * CACHE_BYTES // max(size, 1) + 1, MOST_CACHED))(make)


class InvertedLists:
    """Finds the rows that have a label, in time that grows with those alone.

    `labels` is by row, unless `rows` says whose each one is. `with_label` keeps its latest answers.
    """

    def __init__(self, labels: NDArray[Any], size: int, rows: Rows | None = None) -> None:
        order = labels.argsort(kind="stable")
        ascending = labels[order].astype(np.int64)
        firsts = np.flatnonzero(np.diff(ascending, prepend=ascending[:1] - 1))
        lists = (
            ascending[firsts],
            np.append(firsts, len(order)).astype(np.int32),
            (order if rows is None else rows[order]).astype(np.int32),
        )

        def with_any(wanted: Sequence[int] | Rows) -> RowSet:
            return RowSet(_with_labels(*lists, np.asarray(wanted, np.int64), size), size)

        self.with_any, self.with_label = with_any, cached_sets(lambda label: with_any([label]), size)


_NO_BITS = no_rows(0)
_all_rows, _count_rows, _first_rows = Kernel(all_rows), Kernel(count_rows), Kernel(first_rows)


@helper
def _resized(bits: Bits, size: int) -> Bits:
    resized = no_rows(size)
    for at in range(min(len(bits), len(resized))):
        resized[at] = bits[at]
    return resized


@Kernel
def _with_rows(bits: Bits, size: int, rows: Codes, are_members: bool) -> Bits:
    changed = _resized(bits, size)
    for row in rows:
        if 0 <= row < size:
            set_row(changed, row, are_members)
    return changed


@Kernel
def _with_changes(bits: Bits, size: int, rows: Codes, members: Bits) -> Bits:
    changed = _resized(bits, size)
    for at, row in enumerate(rows):
        set_row(changed, row, has_row(members, at))
    return changed


@Kernel
def _holds(bits: Bits, size: int, rows: Codes) -> Flags:
    found = np.empty(len(rows), np.bool_)
    for at, row in enumerate(rows):
        found[at] = 0 <= row < size and has_row(bits, row)
    return found


@Kernel
def _with_labels(labels: Longs, starts: Codes, rows: Codes, wanted: Longs, size: int) -> Bits:
    bits = no_rows(size)
    for label in wanted:
        at = count_below(labels, label)
        if at < len(labels) and labels[at] == label:
            for entry in range(starts[at], starts[at + 1]):
                set_row(bits, rows[entry], True)
    return bits
