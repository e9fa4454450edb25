"""Ends a training with a short report, and decides whether the new version may replace the current one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from megusta_common.errors import DamagedVersion, MegustaError, NotFound
from megusta_common.progress import log
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.registry.home import Home
from megusta_training.dataset.training_set import TrainingData
from megusta_training.evaluation import baselines, inference, next_visit, validation
from megusta_training.evaluation.data_changes import DataChanges
from megusta_training.evaluation.data_summary import statistics
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.external import Source
from megusta_training.evaluation.recommendation import clear_losses
from megusta_training.evaluation.record import Record, read_record, trained_on
from megusta_training.evaluation.report import Comparison, Metric, Report
from megusta_training.evaluation.reporting import Context, build_report, subject_of
from megusta_training.evaluation.verdict import sentence
from megusta_training.ranker.training import TrainedModel
from megusta_training.settings import Settings

MOST_USERS = 3_000
MOST_REVIEWS_FOR_ALS = 50_000  # on small data it can be far the best baseline, and is tuned in a moment
COUNTS = ("reviews", "restaurants", "photos")
LARGEST_FALL = 0.1
SHORT = (
    "This is the short report. The evaluate command tunes every baseline, "
    "and adds what photos add and some users' lists."
)


@dataclass(frozen=True)
class CurrentVersion:
    """Holds what the gate compares of the version that is being served."""

    name: str
    facts: dict[str, Any]
    settings: Settings
    record: Record
    dataset: Dataset  # what it was trained on

    @classmethod
    def of(cls, home: Home) -> "CurrentVersion | None":
        """Reads the current version. Returns None if there is none, or if it is damaged."""
        try:
            if name := home.current_name():
                version = home.version(name)
                return cls(name, version.facts, *read_record(version), trained_on(version))
        except (DamagedVersion, NotFound) as error:
            log.warning("%s\nThe new version is taken as a first one.", error)
        return None


def evaluate(
    name: str, trained: TrainedModel, record: Record, data: TrainingData, home: Home, source: Source | str
) -> tuple[Report, list[str]]:
    """Returns the short report, and the reasons to keep the current version, if there are any."""
    training_set, split, current = trained.training_set, trained.split, CurrentVersion.of(home)
    summary = statistics(data.whole, len(training_set.dataset.photos))
    fitted = trained.networks.examples.stages.interactions
    test = validation.test_set_of(training_set, split.test, MOST_USERS, fitted)
    rivals = [*(baseline.predict(test) for baseline in baselines.CHEAP), baselines.usual_ratings(test)]
    rivals += next_visit.own_visits(test)
    if len(test.train.reviews) <= MOST_REVIEWS_FOR_ALS:
        rivals.append(
            baselines.ALS.predict(
                test, validation.test_set_of(training_set, split.validation, MOST_USERS, fitted)
            )
        )
    refusals, changed = [], False
    if current:
        counts = msgspec.structs.asdict(summary)
        refusals = list(count_drops(current.name, current.facts, counts, training_set.settings.use_photos))
        refusals += DataChanges(current.name, current.dataset, data.whole, data.last_day).objections()
        changed = record.fingerprint != current.record.fingerprint
    if current and not refusals:
        theirs, ours = current.settings, training_set.settings
        if not current.facts["photos"]:  # it never ran its encoder, so there is none to compare ours with
            theirs = msgspec.structs.replace(theirs, encoder=ours.encoder, fine_tune=ours.fine_tune)
        try:
            if rival := validation.predict_rival(current.name, theirs, trained, test, data.trusted, home):
                rivals, changed = [rival, *rivals], True
        except MegustaError as error:  # such as an encoder whose weights are gone
            refusals = [f"It could not be compared with {current.name}'s settings: {error}"]
    evaluator = Evaluator(test, validation.predict_own(name, trained, test), rivals)
    if changed:  # with the same data and settings, keeping the current version would keep the same model
        refusals += regressions(evaluator.compare_all(), evaluator.ranked_by)
    context = Context(
        subject_of(source),
        summary,
        [SHORT],
        crowds=data.suspect_crowds,
        tuned_on=int(split.validation.test.sum()),
        refusals=refusals,
        retrieval=inference.retrieval(trained.before_refit, evaluator),
    )
    report = build_report(name, evaluator, context)
    report.curves = record.curves
    return report, refusals


def count_drops(
    current: str, before: Mapping[str, Any], after: Mapping[str, Any], use_photos: bool
) -> Iterator[str]:
    """Yields a sentence for each of `COUNTS` that has fallen by more than a tenth."""
    for count in COUNTS:
        if before[count] - after[count] > LARGEST_FALL * before[count]:
            cause = ", as this training was told to leave them out" * (count == "photos" and not use_photos)
            change = f"from {before[count]:,} in {current} to {after[count]:,}"
            yield f"The {count} fell by more than a tenth, {change}{cause}."


def regressions(comparisons: Sequence[Comparison], ranked_by: Metric) -> list[str]:
    """Says where the model is clearly worse: than a simple baseline, or than the current settings."""
    popular = baselines.POPULAR.name
    floors = {(popular, ranked_by), (popular, "first_visit_ndcg10"), (next_visit.OWN_VISITS, "return_ndcg10")}
    return [
        sentence(each)
        for each in clear_losses(comparisons)
        if each.role == "version" or (each.rival, each.figure) in floors
    ]


def facts(report: Report, refusals: Sequence[str]) -> dict[str, Any]:
    """Returns what a version records of its data, its metrics and the gate's decision."""
    from megusta_training.backend import device_name  # Keras waits until the input has been checked

    return {
        **{count: getattr(report.data, count) for count in ("users", *COUNTS)},
        "validation": {name: round(value, 4) for name, value in report.figures.items()},
        "device": device_name(),
        "recommendation": report.recommendation.decision,
        "verdict": report.headline,
        "refusals": " ".join(refusals) or None,
    }
