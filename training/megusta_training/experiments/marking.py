"""Chooses a stage's winner on the validation reviews, and then marks every trial on the test reviews."""

from collections.abc import Sequence
from dataclasses import replace

from megusta_training.evaluation import baselines
from megusta_training.evaluation.exam import Answers, Exam
from megusta_training.evaluation.grading import CHANCE, Grading
from megusta_training.evaluation.report import Comparison, Figure
from megusta_training.evaluation.verdict import NAMES, RELATIONS
from megusta_training.experiments.city import City
from megusta_training.experiments.grid import Choice, ExperimentError
from megusta_training.experiments.report import CityReport, StageReport, TrialReport
from megusta_training.experiments.trial import Result

MOST_NAMED = 3  # trials, in a verdict
# What a trial's outcome against the chosen one says of the chosen one.
LEADS = {"worse": "better than {} beyond noise", "better": "worse than {} beyond noise"}
LEADS |= {"level": "within noise of {}", "too few": "not to be told from {} on so few reviews"}


def check_measurable(figure: Figure, city: City) -> None:
    """Before any training: whether the validation reviews can choose by this figure."""
    exam = city.validation.exam
    grading = Grading(exam, CHANCE, [])
    if figure == "rank_auc":
        measurable = len(exam.explorers) > 0 and len(exam.new) > 1
    else:
        measurable = len(exam.asked) > 0 and any(grading.statistic(figure, each) for each in _baselines(exam))
    if not measurable:
        raise ExperimentError(
            f"The {len(exam.asked):,} validation reviews of {city.name} give no {NAMES[figure]}: they are "
            "too few, or lack the ratings or users that it needs. Raise `held_out`, or change `choose_by`."
        )


def of_stage(
    name: str, choices: Sequence[Choice], results: Sequence[Result | str], figure: Figure, city: City
) -> StageReport:
    trials = [
        TrialReport(choice.name, choice.changes, error=result if isinstance(result, str) else None)
        for choice, result in zip(choices, results, strict=True)
    ]
    done = [(trial, each) for trial, each in zip(trials, results, strict=True) if isinstance(each, Result)]
    if not done:
        return StageReport(name, f"{name}: every trial failed, so it changes nothing.", trials)

    choosing = Grading(city.validation.exam, CHANCE, [])
    for trial, result in done:
        found = choosing.statistic(figure, result.validation)
        trial.validation = found.value if found else None
    chosen, winner = max(done, key=lambda each: each[0].validation or 0)  # the first, in a tie
    chosen.chosen = True

    grading, rival = Grading(city.test.exam, CHANCE, []), replace(winner.test, name="the chosen")
    for trial, result in done:
        trial.figures, trial.seconds = grading.figures(result.test), round(result.seconds, 1)
        trial.note = result.note
        if found := grading.statistic(figure, result.test):
            trial.test, trial.interval = found.value, found.interval()
        if not trial.chosen:
            trial.against_chosen = replace(grading, model=result.test).compare(figure, rival)
    return StageReport(name, _verdict(name, chosen, trials), trials)


def of_city(city: City, result: Result | str, figure: Figure) -> CityReport:
    exam, figures, comparisons = city.test.exam, {}, []
    if isinstance(result, str):
        verdict = f"On {city.name} the winner failed: {result}"
    else:
        grading = Grading(exam, result.test, _baselines(exam))
        figures = grading.figures(result.test)
        decisions = (grading.compare("b_score", rival) for rival in grading.rivals)
        every = [*grading.comparisons, *filter(None, decisions)]
        comparisons = [each for each in every if each.interval or each.figure == figure]
        main = next((each for each in comparisons if each.figure == figure), None)
        verdict = f"On {city.name} " + (_standing(main) if main else f"no {NAMES[figure]} can be measured.")
    return CityReport(
        city.name,
        verdict,
        trained_on=len(city.training.reviews),
        photos=len(city.training.photos),
        validation_reviews=len(city.validation.exam.asked),
        test_reviews=len(exam.asked),
        shown_photos=len(city.test.shown),
        left_out=city.left_out,
        figures=figures,
        comparisons=comparisons,
        error=result if isinstance(result, str) else None,
    )


def _baselines(exam: Exam) -> list[Answers]:
    return [baselines.POPULAR.answers(exam), baselines.usual_ratings(exam)]


def _standing(lead: Comparison) -> str:
    figure = f"the winner's test {NAMES[lead.figure]} is {lead.ours:.3f}"
    rival = f"the baseline ({lead.rival}, {lead.theirs:.3f})"
    if not lead.interval:
        return f"{figure}, on too few reviews to tell it from {rival}."
    noise = "within" if lead.outcome == "level" else "beyond"
    return f"{figure}: {RELATIONS[lead.outcome]} {rival}, {noise} noise."


def _verdict(stage: str, chosen: TrialReport, trials: Sequence[TrialReport]) -> str:
    parts = []
    for outcome, phrase in LEADS.items():
        names = [
            each.name for each in trials if each.against_chosen and each.against_chosen.outcome == outcome
        ]
        if names:
            named = " and ".join(f"“{name}”" for name in names)
            parts.append(phrase.format(named if len(names) < MOST_NAMED else f"{len(names)} others"))
    choice = f"validation chose “{chosen.name}”"
    if (tied := sum(each.validation == chosen.validation for each in trials if not each.error)) > 1:
        choice = f"{tied} trials tie on validation, so the first is kept, “{chosen.name}”"
    return f"{stage}: {choice}." + f" On test it is {', and '.join(parts)}." * bool(parts)
