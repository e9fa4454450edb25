"""Parses opening hours in OpenStreetMap's syntax, such as `Mo-Fr 12:00-15:00,19:00-01:00; Su off`.

https://wiki.openstreetmap.org/wiki/Key:opening_hours/specification
"""

import re

from megusta_common.errors import MegustaError

DAYS = ("Mo", "Tu", "We", "Th", "Fr", "Sa", "Su")
DAY = 24 * 60
WEEK = 7 * DAY
LONGEST = 1000  # characters; OpenStreetMap itself allows 255

_DAY = r"(?:mo(?:n|nday)?|tu(?:e|es|esday)?|we(?:d|dnesday)?|th(?:u|ur|urs|ursday)?|fr(?:i|iday)?|sa(?:t|turday)?|su(?:n|nday)?)"  # noqa: E501
_DAYS = rf"(?:{_DAY}(?:-{_DAY})?|ph|sh)"
_SPAN = r"\d{1,2}:[0-5]\d-\d{1,2}:[0-5]\d\+?"
_RULE = re.compile(
    rf"(?P<days>{_DAYS}(?:,{_DAYS})*)?:? ?"
    rf"(?:(?P<spans>{_SPAN}(?:,{_SPAN})*)(?: open)?|(?P<off>off|closed)|24/7|open)?"
    r"(?:(?P<adds>,)|;|$)"
)
_DAY_NAME = re.compile(r"(?i)\b((?:mon|tues|wednes|thurs|fri|satur|sun)day)\b")
_CLOCK = r"(\d\d?)(?::(\d\d))? ?([AP]M)?"
_CLOCK_SPAN = re.compile(rf"{_CLOCK} ?(?:[-–]|TO) ?{_CLOCK}")


class HoursError(MegustaError):
    def __init__(self, hours: str) -> None:
        super().__init__(
            f"cannot read the hours {hours[:80]!r}: write them like 'Mo-Fr 12:00-15:00,19:00-01:00; Su off'"
        )


def weekly_spans(hours: str) -> list[tuple[int, int]]:
    """Returns when a restaurant is open, as sorted, disjoint, half-open spans of minutes from Monday 00:00.

    A rule after `;` replaces the hours of its days, and one after `,` adds to them. Hours past midnight
    belong to the day on which they start. Rules for holidays (PH, SH) are passed over.
    """
    if len(hours) > LONGEST:
        raise HoursError(hours)
    text = " ".join(re.sub(r'"[^"]*"', " ", hours).lower().replace("–", "-").split())
    text = re.sub(r" ?([-,;]) ?", r"\1", text)
    week: dict[int, list[tuple[int, int]]] = {}
    position, adds = 0, False
    while position < len(text):
        rule = _RULE.match(text, position)
        if not rule or not rule[0].strip(",;: "):
            raise HoursError(hours)
        spans = [] if rule["off"] else [_span(span) for span in (rule["spans"] or "0:00-24:00").split(",")]
        if any(start > DAY or end > 2 * DAY for start, end in spans):
            raise HoursError(hours)
        for day in _days(rule["days"] or "mo-su"):
            week[day] = week.get(day, []) + spans if adds and spans else spans
        position, adds = rule.end(), bool(rule["adds"])
    if not week:
        raise HoursError(hours)
    return _merge_spans([(day * DAY + start, day * DAY + end) for day in week for start, end in week[day]])


def hours_of(days: dict[str, str]) -> str | None:
    """Writes each day's English name and spans in OpenStreetMap's syntax. A day left out is closed."""
    spans = {name[:2].title(): text for name, text in days.items()}
    return "; ".join(f"{day} {spans[day]}" for day in DAYS if day in spans) or None


def hours_by_day(text: str) -> str | None:
    """Returns OpenStreetMap's syntax for hours as Google lists them: each day's name, then `11AM–2PM`.

    The JSON around them, and its keys, make no difference. None means that a day was not understood.
    """
    _, *parts = _DAY_NAME.split(" ".join(text.split()))
    spans = [_spans_on_a_clock(part) for part in parts[1::2]]
    return hours_of(dict(zip(parts[::2], spans, strict=True))) if all(spans) else None


def _spans_on_a_clock(text: str) -> str:
    if whole := re.search(r"(?i)(closed)|open 24 hours", text):
        return "off" if whole[1] else "00:00-24:00"
    spans = []
    for hour, minute, half, end_hour, end_minute, end_half in _CLOCK_SPAN.findall(text.upper()):
        if not end_half and not (minute and end_minute):  # 9-5 could be by day or by night
            return ""
        spans.append(f"{_clock(hour, minute, half or end_half)}-{_clock(end_hour, end_minute, end_half)}")
    return ",".join(spans)


def _clock(hour: str, minute: str, half: str) -> str:
    return f"{int(hour) % 12 + 12 * (half == 'PM') if half else int(hour):02}:{minute or '00'}"


def _days(selector: str) -> set[int]:
    days: set[int] = set()
    for part in set(selector.split(",")) - {"ph", "sh"}:
        ends = [DAYS.index(name[:2].title()) for name in part.split("-")]
        days.update((ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1))
    return days


def _span(span: str) -> tuple[int, int]:
    start, end = (int(hour) * 60 + int(minute) for hour, minute in re.findall(r"(\d+):(\d+)", span))
    return start, end if end > start else end + DAY


def _merge_spans(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    wrapped = [(max(start - WEEK, 0), end - WEEK) for start, end in spans if end > WEEK]
    within = [(start, min(end, WEEK)) for start, end in spans if start < WEEK]
    joined: list[tuple[int, int]] = []
    for start, end in sorted(wrapped + within):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
