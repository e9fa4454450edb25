"""Runs `experiment`: it splits the data, runs each stage on the last one's winner, and reports."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

import msgspec

from megusta_common.progress import log
from megusta_recommender.data.options import ReadOptions
from megusta_training.experiments import scoring
from megusta_training.experiments.grid import ExperimentError, Grid, settings_of
from megusta_training.experiments.report import ExperimentReport, build_report, write_report
from megusta_training.experiments.runner import Runner
from megusta_training.experiments.splits import City
from megusta_training.experiments.trial import Result
from megusta_training.settings import overlaid


def run(
    grid: Grid, data: Sequence[Path], tests: Sequence[Path], reading: ReadOptions | None, out: Path
) -> ExperimentReport:
    """Searches the grid on the first data set, trains the winner on any others, and writes to `out`."""
    if not data:
        raise ExperimentError("There is no DATA. Give it after the experiment's file, or as `data` in it.")
    if len(tests) > len(data):
        raise ExperimentError(
            f"There are {len(tests)} test files for {len(data)} DATA. Give one for each at most."
        )
    options = (reading or ReadOptions()).over(settings_of(grid.settings).data)
    first, *others = cities = [City.read(*pair, options, grid) for pair in zip_longest(data, tests)]
    scoring.check_measurable(grid.choose_by, first)
    runner = Runner(out, grid.size() + len(others))
    log.info("\n%s", grid.plan(len(cities)))

    chosen, winner, stages = grid.settings, None, []
    for stage in grid.stages:
        choices = stage.choices()
        candidates = [(f"{stage.name}: {each.name}", overlaid(chosen, each.changes)) for each in choices]
        results = runner.results(first, candidates)
        stage_report = scoring.score_stage(stage.name, choices, results, grid.choose_by, first)
        for trial, result in zip(stage_report.trials, results, strict=True):
            if trial.chosen and isinstance(result, Result):
                chosen, winner = overlaid(chosen, trial.changes), result
        if not winner:
            raise ExperimentError(f"Every trial of {stage.name!r} failed. The first: {results[0]}")
        log.info("%s\n", stage_report.verdict)
        stages.append(stage_report)

    assert winner
    finals = [winner, *(runner.results(city, [(f"the winner on {city.name}", chosen)])[0] for city in others)]
    city_reports = [scoring.score_city(*pair, grid.choose_by) for pair in zip(cities, finals, strict=True)]
    settings = chosen | ({"data": written} if (written := msgspec.to_builtins(options)) else {})
    if first.photos:  # or a HOME that is trained with these settings would keep an encoder that was not tried
        settings["encoder"] = settings_of(chosen).encoder
    report = build_report(grid, stages, city_reports, settings)
    write_report(report, out)
    return report
