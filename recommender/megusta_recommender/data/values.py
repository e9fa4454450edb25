"""Parses single values as people write them, for files and requests alike, and escapes them for CSV."""

import re
import unicodedata
import zoneinfo
from collections.abc import Sequence
from functools import cache

BLANKS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"})
NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,2})?"
PRICE_WORDS = {"low": 1, "cheap": 1, "inexpensive": 1, "medium": 2, "moderate": 2, "high": 3, "expensive": 3}
PRICE_WORDS["very expensive"] = 4
# A sign followed by letters and digits alone can call nothing, and many ids look so: they are left exact.
FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\w-]*\Z))")
ESCAPED_FORMULA = (
    r"^'(\s*[-+=@])"  # what `escape_formula` or a spreadsheet wrote; the group is what follows the mark
)


def clean_text(text: str) -> str | None:
    """Returns the text with single spaces, or None if it is a blank such as `n/a`."""
    return None if text.strip().casefold() in BLANKS else " ".join(text.split())


def fold_case(text: str) -> str:
    """Returns the text in lower case, with full-width and similar characters as ordinary ones."""
    return unicodedata.normalize("NFKC", text).casefold()


def parse_number(text: str) -> float | None:
    """Parses a number with a decimal point or comma, and a minus as typesetters or accountants write it."""
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text.replace("−", "-"))  # noqa: RUF001
    return float(text.replace(",", ".")) if re.fullmatch(NUMBER, text) else None


def price_level(price: str | int) -> int | None:
    """Returns 1 to 4 for a number, a word or currency signs.

    A range such as `$$ - $$$` gives its lower end.
    """
    if isinstance(price, int):
        level: float | None = price
    elif signs := re.fullmatch(r"([$€£¥₩₹]{1,4})(?: ?[-–] ?[$€£¥₩₹]{1,4})?", price):
        level = len(signs[1])
    elif re.fullmatch(r"\d([.,]00?)?", price):  # and not 1,000, which is an amount
        level = parse_number(price)
    else:
        level = PRICE_WORDS.get(price.replace("_", " ").removeprefix("price level "))
    return int(level) if level and level in (1, 2, 3, 4) else None


def category_names(categories: str | Sequence[str]) -> tuple[str, ...]:
    """Splits categories at commas, semicolons or bars. A text may be a list as JSON or Python prints one."""
    if isinstance(categories, str):
        inside = categories[1:-1] if categories.startswith("[") and categories.endswith("]") else categories
        categories = [name.strip().strip("'\"") for name in re.split(r"[,;|\n]", inside)]
    return tuple(dict.fromkeys(filter(None, map(clean_text, categories))))


def timezone_named(text: str) -> str | None:
    """Returns the name in its proper case, such as America/New_York, or None if there is no such zone."""
    return _names().get(text.strip().casefold().replace(" ", "_"))


@cache
def _names() -> dict[str, str]:
    return {name.casefold(): name for name in zoneinfo.available_timezones() - {"localtime", "Factory"}}


def escape_formula(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run. Our own reader takes it off again."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
