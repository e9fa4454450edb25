"""The comparison report: a page that needs nothing else, its figures as JSON, and the winner's settings."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec

from megusta_recommender.data.report import counted
from megusta_recommender.files import replacing
from megusta_training.evaluation.page import rendered
from megusta_training.evaluation.report import Figure
from megusta_training.evaluation.verdict import NAMES
from megusta_training.experiments.grid import Grid, Table
from megusta_training.experiments.report import CityReport, ExperimentReport, StageReport

MOST_BARS = 30
LONGEST_LABEL = 50


def report_of(
    grid: Grid, stages: list[StageReport], cities: list[CityReport], settings: Table
) -> ExperimentReport:
    leads = [trial.against_chosen for stage in stages for trial in stage.trials if trial.against_chosen]
    told = [each.outcome for each in leads if each.interval]
    headline = "No two trials could be compared on the test reviews"
    if told:
        won, lost = told.count("worse"), told.count("better")
        headline = (
            f"On test, validation's choices win {won} of {counted(len(told), 'comparison')} beyond noise"
        )
        headline += f", and lose {lost}" * bool(lost)
    report, first = ExperimentReport(headline, [], grid.choose_by, settings, stages, cities), cities[0]
    failed, shown = counted(report.failures, "trial"), f"{first.shown_photos:,} of {first.test_reviews:,}"
    caveats = {
        f"{failed} failed, and could not be chosen. A new run tries again.": report.failures,
        f"{first.name} has no photos, so the settings for photos change nothing.": not first.photos,
        f"Test reviews that have a photo, and are scored with it shown: {shown}.": grid.review_photos,
    }
    report.notes = [caveat for caveat, applies in caveats.items() if applies]
    if idle := sum(bool(trial.note) for stage in stages for trial in stage.trials):
        report.notes.append(
            f"In {counted(idle, 'trial')}, fine-tuning or copying came to nothing, as noted there."
        )
    report.notes += [
        f"Left out of the test file of {city.name}: {counted(count, 'review')} {cause}."
        for city in cities
        for cause, count in (city.left_out or {}).items()
        if count
    ]
    return report


def write_report(report: ExperimentReport, folder: Path) -> None:
    winner = msgspec.toml.encode(report.settings)
    page = rendered(
        "experiments/page.html", report=report, version="the winner", winner=winner.decode(), plot=_plot
    )
    files = {
        "report.html": page.encode(),
        "report.json": msgspec.json.format(msgspec.json.encode(report)),
        "winner.toml": winner,
    }
    for name, content in files.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content)


def _plot(stage: StageReport, figure: Figure) -> str | None:
    from megusta_training.evaluation import plots  # Matplotlib is slow to import

    rows: list[Any] = [
        SimpleNamespace(
            # Numbered, as equal names would share a bar. Matplotlib would read dollars as mathematics.
            name=f"{number}. {trial.name[:LONGEST_LABEL]}".replace("$", r"\$"),
            role="model" if trial.chosen else "baseline",
            test=trial.test,
            interval=trial.interval,
        )
        for number, trial in enumerate(stage.trials, 1)
        if trial.test is not None
    ]
    label, start = f"{NAMES[figure]} on test, with its 95% interval", 0.5 * figure.endswith("auc")
    return plots.bars(rows, "test", label, start) if 1 < len(rows) <= MOST_BARS else None
