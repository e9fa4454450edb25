"""Parses single values as people write them, for files and requests alike, and escapes them for CSV."""

import re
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
    return None if text.strip().casefold() in BLANKS else " ".join(text.split())


def parse_number(text: str) -> float | None:
    """With a decimal point or comma, and a minus sign as typesetters and accountants write it."""
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text.replace("−", "-"))  # noqa: RUF001
    return float(text.replace(",", ".")) if re.fullmatch(NUMBER, text) else None


def price_level(price: str | int) -> int | None:
    """1 to 4, from a number, a word or currency signs. TripAdvisor's `$$ - $$$` is 2."""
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
    """One text is separated by commas, semicolons or bars, or is a list as JSON or Python prints one."""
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
    """The apostrophe is how spreadsheets mark text. Our own reader takes it off again."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
