"""Prints lines that hold other people's text."""

import typer


def echo_printable(line: str) -> None:
    """Leaves out control characters, so that a name or a review cannot steer the terminal."""
    typer.echo("".join(filter(str.isprintable, line)).rstrip())
