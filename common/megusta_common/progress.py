"""Reports on long work, with log lines and, where a terminal is watching, a progress bar."""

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
    """Returns the one console that log lines and progress bars share."""
    from rich.console import Console  # which a serving worker never needs

    return Console(stderr=True)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterable[Step]:
    """Passes `steps` through, with a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        return steps
    import rich.progress

    return rich.progress.track(steps, description, total=total, console=console(), transient=True)
