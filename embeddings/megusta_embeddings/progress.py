"""How long work reports on itself: log lines, and a bar where a terminal is watching."""

import logging
from collections.abc import Iterable
from typing import TypeVar

import rich.progress
from rich.console import Console

Step = TypeVar("Step")

log = logging.getLogger("megusta")
console = Console(stderr=True)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterable[Step]:
    return rich.progress.track(
        steps, description, total=total, console=console, transient=True, disable=not console.is_terminal
    )
