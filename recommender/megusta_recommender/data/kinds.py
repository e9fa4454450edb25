"""Reads what kind of event each row is, and which orders and bookings were cancelled."""

import re
import shlex
from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.closures import YES
from megusta_recommender.data.columns import alphanumeric
from megusta_recommender.data.dataset import KINDS, REVIEW
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.table import Mask, Table
from megusta_recommender.data.layouts import CANCELLED_FLAG
from megusta_recommender.data.ratings import is_rated_event, verdict_in

# Beside the kinds, a word may leave the kind to the table, cancel an order, or have its row left out.
UNSTATED, CANCELLED, LEFT_OUT = -1, -2, -3
CODES = {name: code for code, name in enumerate(KINDS)} | {"cancelled": CANCELLED, "": LEFT_OUT}
MOST_TYPES = 30  # a column with more distinct words holds something else, such as comments
MOST_FLAGS = 5

# These patterns match a word as `alphanumeric` spells it, and perhaps with one of `AROUND`.
SYNONYMS = {
    "cancelled": "(customer|user|guest|courier|driver|system|auto|fully|late)?"
    "(order|booking|reservation|payment|delivery)?"
    "(cancel(l?ed|lation)?|refund(ed)?|fail(ed|ure)?|noshow(ed)?|void(ed)?|rejected|declined|chargeback)"
    "(order|booking|reservation|payment|delivery|by.+)?",
    "visit": "visit(ed)?|checkin|checkedin|walkin|dinein|dined|seated|read",
    "order": "(re|place)?order(ed|placed|created|completed?|delivered|paid)?|purchased?|buy|bought|"
    "transaction|checkout|sale|deliver(y|ed)|takeaway|takeout|pickup",
    "booking": "(book(ed|ing)?|reserv(ed?|ation))(made|created|confirmed|completed)?",
    "click": "click(ed|through)?|view(ed)?|tap(ped)?|open(ed)?|select(ed)?|shared?|(addto)?cart",
    "save": "saved?|(addto)?(favou?rite[ds]?|wishlist(ed)?)|fav|bookmark(ed)?|star(red)?|follow(ed)?|"
    "wanttogo",
    "dismiss": "dismiss(ed|al)?|hide|hidden|notinterested|block(ed)?",
}
AROUND = "(restaurant|item|page|menu|details?|product)?"
# Under a bare `type`, these may as well say what sort of restaurant it is, or how an order was served.
SERVICES = re.compile("delivery|takeaway|takeout|pickup|dinein|walkin")


def check_types(types: Mapping[str, str]) -> None:
    """Refuses a `--type` whose right side is no kind of ours."""
    for ours in set(types.values()) - CODES.keys():
        raise DataError(
            f"--type takes THEIRS=OURS, and {ours!r} is none of {', '.join(KINDS)}, cancelled or nothing."
        )


def kind_in(text: str, types: Mapping[str, str]) -> int | None:
    """Returns the code of the kind that a word names, or None. `types` holds the user's own words."""
    word = alphanumeric(text)
    if (
        given := next((ours for theirs, ours in types.items() if alphanumeric(theirs) == word), None)
    ) is not None:
        return CODES[given]
    if is_rated_event(word) or verdict_in(word) is not None:
        return REVIEW
    found = (name for name, words in SYNONYMS.items() if re.fullmatch(f"{AROUND}({words}){AROUND}s?", word))
    return next((CODES[name] for name in found), None)


def read_types(table: Table, types: Mapping[str, str]) -> tuple[NDArray[np.int8], Mask]:
    """Returns the code that each row's type and status give it, and the rows of an unknown type."""
    if not table.is_mapped("type"):
        table.choose_first("type", partial(_holds_types, table, types))
    codes, unknown = np.full(len(table.kept), UNSTATED, np.int8), np.zeros(len(table.kept), bool)
    if "type" in table.positions:
        stated, unknown = table.cells("type").numbers(partial(kind_in, types=types), np.float32)
        codes = np.nan_to_num(stated, nan=UNSTATED).astype(np.int8)
    cancelled = _cancelled_by_status(table, types)
    codes[cancelled] = CANCELLED
    return codes, unknown & ~cancelled


def refuse_unknown_types(table: Table, unknown: Mask) -> None:
    """Stops at a type that is no kind of ours, with options that settle every such word of the table."""
    if not (unknown := unknown & table.kept).any():
        return
    words = list(dict.fromkeys(table.cells("type")[unknown].to_list()))[:MOST_FLAGS]
    as_clicks, left_out = (
        " ".join(f"--type {shlex.quote(f'{word[:60]}={ours}')}" for word in words) for ours in ("click", "")
    )
    table.refuse(
        unknown,
        "type",
        f"is none of {', '.join(KINDS)}. Say which it is, as {as_clicks} does, or let {left_out} leave such "
        f"rows out. If these are not kinds of event, {table.schema.flag('type', '')} says so",
    )


def _holds_types(table: Table, types: Mapping[str, str], at: int) -> bool:
    """Tells whether a column holds kinds of event. Under a name as bare as `type`, some word must be one."""
    if re.fullmatch(".+(type|kind)", alphanumeric(table.header[at])):
        return bool(table.sample(at))
    if len(table.sample(at)) > MOST_TYPES:
        return False
    words = table.cells_at(at).texts.to_pylist()
    return any(
        kind_in(word, types) is not None and not SERVICES.fullmatch(alphanumeric(word)) for word in words
    )


def _cancelled_by_status(table: Table, types: Mapping[str, str]) -> Mask:
    """Marks the rows that any status or flag cancels, and reads the columns that cancel some."""
    cancelled, found = np.zeros(len(table.kept), bool), 0
    named = table.schema.named_by_user("cancelled", table.header)
    table.choose("cancelled", None)
    for at in table.candidates.get("cancelled", []):
        name = alphanumeric(table.header[at])
        is_flag = at in named or bool(re.fullmatch(CANCELLED_FLAG, name))
        marks = (
            table.cells_at(at).numbers(partial(_cancels, types=types, is_flag=is_flag), np.float32)[0] == 1
        )
        if marks.any() or is_flag:
            table.choose(f"cancelled {found + 1}" if found else "cancelled", at)
            cancelled, found = cancelled | marks, found + 1
    return cancelled


def _cancels(text: str, types: Mapping[str, str], is_flag: bool) -> bool:
    """A flag holds a yes, or the date when it was set."""
    is_set = is_flag and (YES.fullmatch(text) or re.match(r"[1-9]\d{9}|(?!000)\d+[-/.]\d+[-/.]\d", text))
    return bool(is_set) or kind_in(text, types) == CANCELLED
