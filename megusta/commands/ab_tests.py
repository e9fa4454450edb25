"""Defines `megusta ab-test`, which starts, reads and stops A/B tests."""

from contextlib import closing
from typing import Annotated

import msgspec
import typer

import megusta
from megusta.commands.options import DatabaseOption, HomeOption
from megusta.commands.terminal import echo_printable
from megusta_recommender.schemas.controls import AbTest, AbTestResult, AbTests, Assignment, Estimate

app = typer.Typer()

# Each figure, with its format.
FIGURES = {"conversion": ".2%", "clicks_per_user": ".3f", "orders_per_user": ".3f", "value_per_user": ".2f"}


@app.command()
def ab_test(
    home: HomeOption,
    name: Annotated[str | None, typer.Argument(help="Without one, the tests are listed.")] = None,
    version: Annotated[str | None, typer.Option(help="Start the test, of this version.")] = None,
    share: Annotated[
        float | None, typer.Option(help="Of the users, who get that version.", show_default="0.5")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Say which arm this user is in.")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop it, and keep its result.")] = False,
    delete: Annotated[bool, typer.Option("--delete", help="Stop it, and delete its result.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")] = False,
    database: DatabaseOption = None,
) -> None:
    """Show an A/B test's result, or start or stop one. A running service follows by itself."""
    actions = sum([version is not None, user is not None, stop, delete])
    if actions > 1 or (actions and name is None):
        raise typer.BadParameter("give a test's NAME, and only one of --version, --user, --stop and --delete")
    if share is not None and version is None:
        raise typer.BadParameter("it needs --version", param_hint="--share")
    with closing(megusta.load(home, database=database)) as recommender:
        reply: object
        if name is None:
            reply = recommender.ab_tests()
        elif version is not None:
            reply = recommender.put_ab_test(
                name, version=version, **{} if share is None else {"share": share}
            )
        elif user is not None:
            reply = recommender.ab_test_arm(name, user)
        elif delete:
            reply = recommender.delete_ab_test(name)
        else:
            reply = recommender.stop_ab_test(name) if stop else recommender.ab_test(name)
    for line in [msgspec.json.encode(reply).decode()] if as_json else _lines(reply):
        echo_printable(line)


def _lines(reply: object) -> list[str]:
    if isinstance(reply, AbTests):
        return list(map(_heading, reply.items)) or ["There is no A/B test."]
    if isinstance(reply, Assignment):
        return [f"{reply.user_id} is in the {reply.arm} arm, and gets {reply.version}."]
    if not isinstance(reply, AbTestResult):
        return ["Deleted."]
    rows = [
        ["", *(f"{arm.name} ({arm.version})" for arm in reply.arms), "difference"],
        ["users", *(f"{arm.users:,}" for arm in reply.arms), ""],
        ["converted", *(f"{arm.converted:,}" for arm in reply.arms), ""],
    ]
    for name, style in FIGURES.items():
        arms = (_estimate(getattr(arm, name), style) for arm in reply.arms)
        rows.append([name.replace("_", " "), *arms, _estimate(getattr(reply.difference, name), f"+{style}")])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    warnings = [f"Warning: {warning}" for warning in reply.warnings]
    return [_heading(reply), "", *table, "", f"Outcome: {reply.outcome}", *warnings]


def _heading(test: AbTest) -> str:
    end = f"to {test.stopped:%Y-%m-%d %H:%M} UTC" if test.stopped else "UTC, still running"
    tested = f"{test.version} for {test.share * 100:g}% of users"
    return f"{test.name}: {tested}, from {test.started:%Y-%m-%d %H:%M} {end}"


def _estimate(estimate: Estimate, style: str) -> str:
    mean = "" if estimate.mean is None else f"{estimate.mean:{style}}"
    return mean if estimate.low is None else f"{mean} ({estimate.low:{style}} to {estimate.high:{style}})"
