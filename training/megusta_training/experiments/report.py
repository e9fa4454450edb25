"""Defines an experiment's report, as report.json holds it, and writes it with its page.

A figure that cannot be measured is None.
"""

from pathlib import Path

import msgspec

from megusta_recommender.data.report import pluralise
from megusta_training.evaluation.page import render, write_files
from megusta_training.evaluation.report import Comparison, Interval, Metric
from megusta_training.experiments.grid import Grid, Table


class TrialReport(msgspec.Struct):
    """Holds one trial's metrics, or the error that ended it."""

    name: str
    changes: Table  # to the winner of the stages before
    chosen: bool = False
    validation: float | None = None  # these three are of the figure that chooses
    test: float | None = None
    interval: Interval = None
    against_chosen: Comparison | None = None  # on the test reviews
    figures: dict[str, float] = {}  # likewise
    seconds: float | None = None
    note: str = ""
    error: str | None = None


class StageReport(msgspec.Struct):
    """Holds one stage's trials, and its verdict on them."""

    name: str
    verdict: str
    trials: list[TrialReport]


class CityReport(msgspec.Struct):
    """Holds the winner's metrics on one data set's test reviews."""

    name: str
    verdict: str
    trained_on: int  # reviews
    photos: int
    validation_reviews: int
    test_reviews: int
    shown_photos: int  # the test reviews that were scored with their own photo
    left_out: dict[str, int] | None  # of a test file's reviews, by cause; None without one
    figures: dict[str, float]
    comparisons: list[Comparison]  # with baselines
    error: str | None


class ExperimentReport(msgspec.Struct):
    """Holds everything that an experiment found."""

    headline: str
    notes: list[str]
    choose_by: Metric
    settings: Table  # the winner's
    stages: list[StageReport]
    cities: list[CityReport]  # first the one that chose

    @property
    def verdict(self) -> list[str]:
        return [*(stage.verdict for stage in self.stages), *(city.verdict for city in self.cities)]

    @property
    def failures(self) -> int:
        errors = [trial.error for stage in self.stages for trial in stage.trials]
        return sum(error is not None for error in errors + [city.error for city in self.cities])

    def summary(self) -> str:
        return "\n  ".join([f"{self.headline}.", *self.verdict, *self.notes])


def build_report(
    grid: Grid, stages: list[StageReport], cities: list[CityReport], settings: Table
) -> ExperimentReport:
    """Assembles the report, with its headline and its caveats."""
    leads = [trial.against_chosen for stage in stages for trial in stage.trials if trial.against_chosen]
    outcomes = [each.outcome for each in leads if each.interval]
    headline = "No two trials could be compared on the test reviews"
    if outcomes:
        won, lost = outcomes.count("worse"), outcomes.count("better")
        comparisons = pluralise(len(outcomes), "comparison")
        headline = f"On test, validation's choices win {won} of {comparisons} beyond noise"
        headline += f", and lose {lost}" * bool(lost)
    report, first = ExperimentReport(headline, [], grid.choose_by, settings, stages, cities), cities[0]
    failed = pluralise(report.failures, "trial")
    with_photo = f"{first.shown_photos:,} of {first.test_reviews:,}"
    caveats = {
        f"{failed} failed, and could not be chosen. A new run tries again.": report.failures,
        f"{first.name} has no photos, so the settings for photos change nothing.": not first.photos,
        f"Test reviews that have a photo, and are scored with it shown: {with_photo}.": grid.review_photos,
    }
    report.notes = [caveat for caveat, applies in caveats.items() if applies]
    if idle := sum(bool(trial.note) for stage in stages for trial in stage.trials):
        report.notes.append(
            f"In {pluralise(idle, 'trial')}, fine-tuning or copying came to nothing, as noted there."
        )
    report.notes += [
        f"Left out of the test file of {city.name}: {pluralise(count, 'review')} {cause}."
        for city in cities
        for cause, count in (city.left_out or {}).items()
        if count
    ]
    return report


def write_report(report: ExperimentReport, folder: Path) -> None:
    """Writes report.html, report.json and the winner's settings into `folder`."""
    winner = msgspec.toml.encode(report.settings)
    page = render("experiments/page.html", report=report, version="the winner", winner=winner.decode())
    write_files(folder, page, report, {"winner.toml": winner})
