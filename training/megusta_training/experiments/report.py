"""An experiment's figures, as report.json holds them. A figure that cannot be measured is None."""

import msgspec

from megusta_training.evaluation.report import Comparison, Figure, Interval
from megusta_training.experiments.grid import Table


class TrialReport(msgspec.Struct):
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
    name: str
    verdict: str
    trials: list[TrialReport]


class CityReport(msgspec.Struct):
    """The winner on one data set's test reviews."""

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
    headline: str
    notes: list[str]
    choose_by: Figure
    settings: Table  # the winner's
    stages: list[StageReport]
    cities: list[CityReport]  # first the one that chose

    @property
    def verdict(self) -> list[str]:
        return [*(stage.verdict for stage in self.stages), *(city.verdict for city in self.cities)]

    @property
    def failures(self) -> int:
        trials = [trial for stage in self.stages for trial in stage.trials]
        return sum(
            error is not None for error in (*(t.error for t in trials), *(c.error for c in self.cities))
        )

    def summary(self) -> str:
        return "\n  ".join([f"{self.headline}.", *self.verdict, *self.notes])
