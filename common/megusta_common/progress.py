"""How long work reports on itself: log lines, and a bar where a terminal is watching."""

import logging
import sys
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

Step = TypeVar("Step")

log = logging.getLogger("megusta")


@cache
def console() -> "Console":
    from rich.console import Console  # which a serving worker never needs

    return Console(stderr=True)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterable[Step]:
    if not sys.stderr.isatty():
        return steps
    import rich.progress

    return rich.progress.track(steps, description, total=total, console=console(), transient=True)
