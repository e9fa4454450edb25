"""Declares the flags that say how to read DATA, once for every command that reads it."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from megusta_recommender.data.options import ReadOptions


def _flag(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel="Reading DATA", show_default=False
    )


def _options(
    column: Annotated[
        list[str] | None,
        _flag(metavar="OURS=THEIRS", help="Which column is which, such as user_id=Guest. Repeat as needed."),
    ] = None,
    like_from: Annotated[
        float | None, _flag(metavar="RATING", help="The lowest rating that is a like.")
    ] = None,
    scale: Annotated[
        tuple[float, float] | None,
        _flag(metavar="LOW HIGH", help="The ends of the rating scale, if the data does not reach them."),
    ] = None,
    day_first: Annotated[
        bool | None, _flag("--day-first/--month-first", help="How to read a date such as 01/02/2024.")
    ] = None,
    encoding: Annotated[
        list[str] | None,
        _flag(metavar="NAME", help="If not UTF-8: cp1252, or restaurants=cp1252 for one table."),
    ] = None,
    sheet: Annotated[
        str | None, _flag(metavar="NAME", help="The sheet, or the JSON key, that holds the reviews.")
    ] = None,
    no_header: Annotated[
        bool, _flag("--no-header", help="The first row is data. Give columns by position: user_id=1.")
    ] = False,
    separator: Annotated[
        str | None, _flag(metavar="TEXT", help="What stands between cells, if not , ; | or a tab.")
    ] = None,
    unrated: Annotated[
        list[str] | None, _flag(metavar="WORD", help="What stands for no rating. Repeat as needed.")
    ] = None,
    types: Annotated[
        list[str] | None,
        _flag("--type", metavar="THEIRS=OURS", help="Which kind of event a word means, such as swipe=click."),
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        _pairs(column, "--column", "OURS=THEIRS, such as user_id=Guest", str.partition),
        like_from,
        scale,
        day_first,
        ",".join(encoding or ()) or None,
        sheet,
        no_header or None,
        separator,
        tuple(unrated or ()),
        _pairs(types, "--type", "THEIRS=OURS, such as swipe=click", str.rpartition),
    )


def _pairs(
    given: list[str] | None, flag: str, form: str, split: Callable[[str, str], tuple[str, str, str]]
) -> dict[str, str]:
    for pair in (pair for pair in given or [] if "=" not in pair):
        raise typer.BadParameter(f"write {pair!r} as {form}", param_hint=flag)
    return {left.strip(): right for left, _, right in (split(pair, "=") for pair in given or [])}


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the reading flags, and hands them to it as its keyword argument `reading`.

    Typer has no groups of options, and reads a command's from its signature. So this extends that.
    """
    flags = inspect.signature(_options).parameters
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in (*own.values(), *flags.values())
        if parameter.name != "reading"
    ]

    @functools.wraps(command)
    def flagged(**arguments: Any) -> None:
        reading = _options(**{name: arguments.pop(name) for name in flags})
        command(**arguments, reading=reading)

    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flagged
