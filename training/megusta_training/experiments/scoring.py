"""Chooses a stage's winner on the validation reviews, and then scores every trial on the test reviews."""

from collections.abc import Sequence
from dataclasses import replace

from megusta_training.evaluation import baselines
from megusta_training.evaluation.evaluator import CHANCE, Evaluator
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.evaluation.report import Comparison, Metric
from megusta_training.evaluation.verdict import NAMES, RELATIONS
from megusta_training.experiments.grid import Choice, ExperimentError
from megusta_training.experiments.report import CityReport, StageReport, TrialReport
from megusta_training.experiments.splits import City
from megusta_training.experiments.trial import Result

MOST_NAMED = 3  # trials, in a verdict
# What a trial's outcome against the chosen one says of the chosen one.
LEADS = {"worse": "better than {} beyond noise", "better": "worse than {} beyond noise"}
LEADS |= {"level": "within noise of {}", "too few": "not to be told from {} on so few reviews"}


def check_measurable(metric: Metric, city: City) -> None:
    """Raises an error, before any training, if the validation reviews cannot give this metric."""
    test = city.validation.test_set
    evaluator = Evaluator(test, CHANCE, [])
    if metric == "rank_auc":
        measurable = len(test.new_restaurant_users) > 0 and len(test.new_restaurants) > 1
    else:
        measurable = len(test.reviews) > 0 and any(
            evaluator.statistic(metric, each) for each in _baselines(test)
        )
    if not measurable:
        raise ExperimentError(
            f"The {len(test.reviews):,} validation reviews of {city.name} give no {NAMES[metric]}: they are "
            "too few, or lack the ratings or users that it needs. Raise `held_out`, or change `choose_by`."
        )


def score_stage(
    name: str, choices: Sequence[Choice], results: Sequence[Result | str], metric: Metric, city: City
) -> StageReport:
    """Chooses the best trial and compares the others with it. A result that is a string is an error."""
    trials = [
        TrialReport(choice.name, choice.changes, error=result if isinstance(result, str) else None)
        for choice, result in zip(choices, results, strict=True)
    ]
    done = [(trial, each) for trial, each in zip(trials, results, strict=True) if isinstance(each, Result)]
    if not done:
        return StageReport(name, f"{name}: every trial failed, so it changes nothing.", trials)

    on_validation = Evaluator(city.validation.test_set, CHANCE, [])
    for trial, result in done:
        statistic = on_validation.statistic(metric, result.validation)
        trial.validation = statistic.value if statistic else None
    chosen, winner = max(done, key=lambda each: each[0].validation or 0)  # the first, in a tie
    chosen.chosen = True

    evaluator, rival = Evaluator(city.test.test_set, CHANCE, []), replace(winner.test, name="the chosen")
    for trial, result in done:
        trial.figures, trial.seconds = evaluator.figures(result.test), round(result.seconds, 1)
        trial.note = result.note
        if statistic := evaluator.statistic(metric, result.test):
            trial.test, trial.interval = statistic.value, statistic.interval()
        if not trial.chosen:
            trial.against_chosen = replace(evaluator, model=result.test).compare(metric, rival)
    return StageReport(name, _verdict(name, chosen, trials), trials)


def score_city(city: City, result: Result | str, metric: Metric) -> CityReport:
    """Compares the winner with the baselines on one data set's test reviews."""
    test, figures, comparisons = city.test.test_set, {}, []
    if isinstance(result, str):
        verdict = f"On {city.name} the winner failed: {result}"
    else:
        evaluator = Evaluator(test, result.test, _baselines(test))
        figures = evaluator.figures(result.test)
        decisions = (evaluator.compare("b_score", rival) for rival in evaluator.rivals)
        every = [*evaluator.compare_all(), *filter(None, decisions)]
        comparisons = [each for each in every if each.interval or each.figure == metric]
        main = next((each for each in comparisons if each.figure == metric), None)
        verdict = f"On {city.name} " + (_standing(main) if main else f"no {NAMES[metric]} can be measured.")
    return CityReport(
        city.name,
        verdict,
        trained_on=len(city.training.reviews),
        photos=len(city.training.photos),
        validation_reviews=len(city.validation.test_set.reviews),
        test_reviews=len(test.reviews),
        shown_photos=len(city.test.photos),
        left_out=city.left_out,
        figures=figures,
        comparisons=comparisons,
        error=result if isinstance(result, str) else None,
    )


def _baselines(test: TestSet) -> list[Predictions]:
    return [baselines.POPULAR.predict(test), baselines.usual_ratings(test)]


def _standing(lead: Comparison) -> str:
    metric = f"the winner's test {NAMES[lead.figure]} is {lead.ours:.3f}"
    rival = f"the baseline ({lead.rival}, {lead.theirs:.3f})"
    if not lead.interval:
        return f"{metric}, on too few reviews to tell it from {rival}."
    noise = "within" if lead.outcome == "level" else "beyond"
    return f"{metric}: {RELATIONS[lead.outcome]} {rival}, {noise} noise."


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
