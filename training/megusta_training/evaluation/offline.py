"""Runs `evaluate`: it reads the data, builds a test set, has every system predict it, and reports."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec
import pandas as pd

from megusta_common.errors import DamagedVersion
from megusta_common.progress import log
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data
from megusta_recommender.data.report import pluralise
from megusta_recommender.ranking.model import Model
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import TrainingData, TrainingSet
from megusta_training.evaluation import (
    baselines,
    data_summary,
    external,
    inference,
    next_visit,
    photo_report,
    validation,
)
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import VALIDATION_USERS, Predictions, TestSet
from megusta_training.evaluation.record import Record, read_record, trained_on
from megusta_training.evaluation.report import Report, Retrieval, Statistics
from megusta_training.evaluation.reporting import Context, build_report, subject_of
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.ranker.training import TrainedModel, train_model
from megusta_training.settings import Settings

MOST_USERS = 20_000  # of the validation cut; a test file is scored whole
AGAINST_VALIDATION = (
    "The lists of today's system are scored on reviews held out of DATA. If it had seen those reviews, it "
    "will have hidden their places or learned from them, and the comparison is unfair either way. For a fair "
    "one, give --test a file of reviews written after its lists were made."
)


@dataclass(frozen=True)
class Evaluation:
    """Evaluates one version, on the validation split of its data or on a test file."""

    home: Home
    version: Version
    record: Record
    data: TrainingData  # as it is today
    settings: Settings  # the version's
    against: external.Source | None
    source: external.Source | str  # of the data
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        source: str | Path | pd.DataFrame,
        home: Home,
        name: str | None,
        against: external.Source | None,
        reading: ReadOptions | None,
        restaurants: pd.DataFrame | None,
        photos: pd.DataFrame | None,
    ) -> Self:
        """Reads the data, and opens the version named, or else the current one, or else the newest."""
        name = (
            name or home.current_name() or next(reversed(home.names()), None) or home.require_current_name()
        )
        version = home.version(name)
        settings, record = read_record(version)
        if reading:
            settings = msgspec.structs.replace(settings, data=reading.over(settings.data))
        data = TrainingData.of(read_data(source, settings.data, restaurants, photos)[0], home)
        return cls(home, version, record, data, settings, against, source)

    def on_validation(self) -> Report:
        """Reports on the reviews that training held out.

        The published model was refitted on those. The same seed and data give the same model, so the one
        before the refit is trained again.
        """
        embedded = EmbeddedData.of(self.data.trusted, self.home, self.settings)
        training_set, name = embedded.training_set, self.version.name
        self.notes.extend(photo_report.encoder_notes(embedded.encoder))
        if embedded.fingerprint() != self.record.fingerprint:
            self.notes.append(
                f"{self._difference(training_set)} "
                f"So this is not {name} itself, but its settings on today's data."
            )
        split = Split.of(training_set)
        test = validation.test_set_of(training_set, split.test, MOST_USERS)
        if rivals := self._against(test):
            self.notes.append(AGAINST_VALIDATION)
        trained = train_model(training_set, split)
        if other := self._other_version():
            theirs, _ = read_record(other)
            if rival := validation.predict_rival(
                other.name, theirs, trained, test, self.data.trusted, self.home
            ):
                rivals.insert(0, rival)
            else:
                self.notes.append(
                    f"{other.name} has the same settings, so on this split it would be the same model. "
                    "To compare the two as they are, give --test reviews that neither was trained on."
                )
        ablations = list(_ablations(embedded, test, split, lambda each: each.before_refit))
        rivals += [predictions for predictions, _ in ablations]
        rivals += _baselines(test, validation.test_set_of(training_set, split.validation, VALIDATION_USERS))
        evaluator = Evaluator(test, validation.predict_own(name, trained, test), rivals)
        summary = data_summary.statistics(self.data.whole, len(training_set.dataset.photos))
        context = replace(
            self._context(summary, inference.retrieval(trained.before_refit, evaluator)),
            tuned_on=int(split.validation.test.sum()),
            given_photo=photo_report.given_own_photo(test, [(evaluator.model, trained), *ablations]),
        )
        report = build_report(name, evaluator, context)
        return self._add_illustrations(report, evaluator, embedded, trained.curves)

    def on_test(self, test_file: external.Source) -> Report:
        """Reports on the version as published. The baselines learn from its own copy of its reviews."""
        version, train = self.version, trained_on(self.version)
        embedded = EmbeddedData.with_encoder(version.encoder, self.data.trusted, self.home, self.settings)
        training_set = embedded.training_set
        self.notes.extend(photo_report.encoder_notes(embedded.encoder))
        test, left_out = external.read_test_set(
            test_file, train, version.model.catalogue, self.settings.data, training_set.settings.seed
        )
        self.notes.extend(
            f"Left out of the test file: {pluralise(count, 'event' if test.timeline else 'review')} {cause}."
            for cause, count in left_out.items()
            if count
        )
        rivals = self._against(test)
        if other := self._other_version():
            if seen := external.count_seen(test, trained_on(other)):
                self.notes.append(
                    f"{other.name} is not compared: it was trained on {seen:,} of these reviews."
                )
            else:
                rival = inference.predict_version(other, test, other.name, "version", "as published")
                rivals.insert(0, rival)
        if embedded.fingerprint() != self.record.fingerprint:
            note = f"{self._difference(training_set)} It is scored as it was trained, as are the baselines."
            if len(version.photo_table):
                note += " What photos add cannot be measured without that data."
            self.notes.append(note)
        elif len(version.photo_table):
            ablations = _ablations(embedded, test, Split.of(training_set), lambda each: each.refit())
            rivals += [predictions for predictions, _ in ablations]
        rivals += _baselines(test, test.validation_set())
        model = inference.predict_version(version, test, version.name, "model", "as published")
        evaluator = Evaluator(test, model, rivals)
        summary = data_summary.statistics(train, len(version.photo_table))
        context = self._context(summary, inference.retrieval(version.model, evaluator), test_file)
        report = build_report(version.name, evaluator, replace(context, left_out=left_out))
        return self._add_illustrations(report, evaluator, embedded, self.record.curves)

    def _context(
        self, summary: Statistics, retrieval: Retrieval | None, test_file: external.Source | None = None
    ) -> Context:
        refusals = self.version.facts.get("refusals")
        if refusals and self.version.name in self.home.promoted():
            self.notes.append(f"{self.version.name} was promoted by hand after the gate had refused it.")
        return Context(
            subject_of(self.source, test_file, self.against),
            summary,
            self.notes,
            crowds=self.data.suspect_crowds,
            refusals=[refusals] if refusals else [],
            retrieval=retrieval,
        )

    def _difference(self, training_set: TrainingSet) -> str:
        then, now = self.version.facts, training_set.dataset
        return (
            f"DATA with the live store is not what {self.version.name} was trained on: "
            f"{then['reviews']:,} reviews, {then['restaurants']:,} restaurants and {then['photos']:,} photos "
            f"then, {len(self.data.whole.reviews):,}, {len(now.restaurants):,} and {len(now.photos):,} now."
        )

    def _other_version(self) -> Version | None:
        """Returns the version to compare with, which is the current one.

        The current one itself is compared with the newest that is staged, or else with the one before it.
        """
        name, promoted = self.version.name, self.home.promoted()
        others = promoted[-1:]
        if others == [name]:
            states = ("staged", "rollback target")
            others = [each.name for state in states for each in self.home.summaries() if each.state == state]
        try:
            return self.home.version(others[0]) if others else None
        except DamagedVersion as error:
            self.notes.append(f"{error} It is not compared.")
            return None

    def _against(self, test: TestSet) -> list[Predictions]:
        if self.against is None:
            return []
        return [external.read_predictions(self.against, test, self.settings.data)]

    def _add_illustrations(
        self, report: Report, evaluator: Evaluator, embedded: EmbeddedData, curves: list[dict[str, object]]
    ) -> Report:
        assert evaluator.model.lists is not None
        samples = data_summary.samples(evaluator.test_set, evaluator.model.lists, self.data.trusted)
        sheet = photo_report.reconstructions(
            embedded.encoder, embedded.training_set.dataset.photos.paths, self.settings.seed
        )
        return msgspec.structs.replace(report, curves=curves, samples=samples, reconstructions=sheet)


def _ablations(
    embedded: EmbeddedData, test: TestSet, split: Split, stage: Callable[[TrainedModel], Model]
) -> Iterator[tuple[Predictions, TrainedModel]]:
    """Trains the model again without photos and with shuffled photos, and yields each one's predictions."""
    if not len(embedded.training_set.dataset.photos):
        return
    no_photos = TrainingSet.without_photos(embedded.training_set.dataset, embedded.training_set.settings)
    for name, about, training_set in (
        ("without photos", "the same model, learned again", no_photos),
        ("with shuffled photos", "the photos dealt out at random", embedded.with_shuffled_photos()),
    ):
        log.info("To see what photos add, learning again %s", name)
        trained = train_model(training_set, split)
        yield inference.predict_model(stage(trained), test, name, "ablation", about), trained


def _baselines(test: TestSet, validation_set: TestSet) -> list[Predictions]:
    log.info("Fitting the baselines")
    lists = [each.predict(test, validation_set) for each in baselines.EVERY]
    return [*lists, baselines.usual_ratings(test), *next_visit.own_visits(test)]
