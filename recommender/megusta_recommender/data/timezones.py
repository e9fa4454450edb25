"""The IANA names of time zones, as DATA and requests spell them."""

import zoneinfo
from functools import cache


def timezone_named(text: str) -> str | None:
    """Returns the name in its proper case, such as America/New_York, or None if there is no such zone."""
    return _names().get(text.strip().casefold().replace(" ", "_"))


@cache
def _names() -> dict[str, str]:
    return {name.casefold(): name for name in zoneinfo.available_timezones() - {"localtime", "Factory"}}
