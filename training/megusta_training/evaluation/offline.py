"""`evaluate`, top to bottom: read, set the exam, have every contender answer it, report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import pandas as pd

from megusta_embeddings.progress import log
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data
from megusta_recommender.data.report import counted
from megusta_recommender.errors import DamagedVersion
from megusta_recommender.home import Home
from megusta_recommender.model.model import Model
from megusta_recommender.version import Version
from megusta_training.evaluation import baselines, describing, outside, photo_parts, served, validation
from megusta_training.evaluation.exam import PRACTICE_USERS, Answers, Exam
from megusta_training.evaluation.grading import Grading
from megusta_training.evaluation.record import Record, read_record, trained_on
from megusta_training.evaluation.report import Report
from megusta_training.evaluation.reporting import report_of
from megusta_training.learning import Learned, Split, learn
from megusta_training.material import Material
from megusta_training.preparing import Prepared, without_photos
from megusta_training.settings import Settings
from megusta_training.training_data import TrainingData

MOST_USERS = 20_000  # of the validation cut; a test file is scored whole
AGAINST_VALIDATION = (
    "The lists of today's system are scored on reviews held out of DATA. If it had seen those reviews, it "
    "will have hidden their places or learned from them, and the comparison is unfair either way. For a fair "
    "one, give --test a file of reviews written after its lists were made."
)


@dataclass(frozen=True)
class Evaluation:
    home: Home
    version: Version
    record: Record
    given: TrainingData  # as it is today
    settings: Settings  # the version's
    against: outside.Source | None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        data: str | Path | pd.DataFrame,
        home: Home,
        name: str | None,
        against: outside.Source | None,
        reading: ReadOptions | None,
        restaurants: pd.DataFrame | None,
        photos: pd.DataFrame | None,
    ) -> Self:
        """Of the version named, or else the current one, or else the newest."""
        name = (
            name or home.current_name() or next(reversed(home.names()), None) or home.require_current_name()
        )
        version = home.version(name)
        settings, record = read_record(version)
        if reading:
            settings = msgspec.structs.replace(settings, data=reading.over(settings.data))
        given = TrainingData.of(read_data(data, settings.data, restaurants, photos)[0], home)
        return cls(home, version, record, given, settings, against)

    def on_validation(self) -> Report:
        """The same seed and data give the same model, so the one before the refit is learned again."""
        prepared = Prepared.of(self.given.trusted, self.home, self.settings)
        material, name = prepared.material, self.version.name
        self.notes.extend(photo_parts.lesson_notes(prepared.encoder))
        if prepared.fingerprint != self.record.fingerprint:
            self.notes.append(
                f"{self._difference(material)} "
                f"So this is not {name} itself, but its settings on today's data."
            )
        split = Split.of(material)
        exam = validation.exam_of(material, split, split.reported, MOST_USERS)
        if rivals := self._against(exam):
            self.notes.append(AGAINST_VALIDATION)
        learned = learn(material, split)
        if other := self._other_version():
            theirs, _ = read_record(other)
            if rival := validation.rival_answers(
                other.name, theirs, learned, exam, self.given.trusted, self.home
            ):
                rivals.insert(0, rival)
            else:
                self.notes.append(
                    f"{other.name} has the same settings, so on this split it would be the same model. "
                    "To compare the two as they are, give --test reviews that neither was trained on."
                )
        ablations = list(_ablations(prepared, exam, split, lambda each: each.before_refit))
        rivals += [answers for answers, _ in ablations]
        rivals += _baselines(exam, validation.exam_of(material, split, split.tuning, PRACTICE_USERS))
        grading = Grading(exam, validation.own_answers(name, learned, exam), rivals)
        data = describing.statistics(self.given.whole, len(material.dataset.photos))
        report = report_of(name, grading, data, self.notes, crowds=self.given.suspect_crowds)
        report.given_photo = photo_parts.given_own_photo(exam, [(grading.model, learned), *ablations])
        return self._illustrated(report, grading, prepared, msgspec.to_builtins(learned.curves))

    def on_test(self, test: outside.Source) -> Report:
        """The version as published. The baselines learn from its own copy of its reviews."""
        version, known = self.version, trained_on(self.version)
        prepared = Prepared.by(version.encoder, self.given.trusted, self.home, self.settings)
        material = prepared.material
        self.notes.extend(photo_parts.lesson_notes(prepared.encoder))
        exam, left_out = outside.held_out_exam(
            test, known, version.model.catalogue, self.settings.data, material.settings.seed
        )
        self.notes.extend(
            f"Left out of the test file: {counted(count, 'review')} {cause}."
            for cause, count in left_out.items()
            if count
        )
        rivals = self._against(exam)
        if other := self._other_version():
            theirs = trained_on(other)
            asked = outside.renumbered(replace(exam.dataset, reviews=exam.asked), theirs)
            if seen := int(outside.already_known(asked, theirs).sum()):
                self.notes.append(
                    f"{other.name} is not compared: it was trained on {seen:,} of these reviews."
                )
            else:
                rivals.insert(0, served.of_version(other, exam, other.name, "version", "as published"))
        if prepared.fingerprint != self.record.fingerprint:
            self.notes.append(
                f"{self._difference(material)} It is scored as it was trained, as are the baselines."
                + (" What photos add cannot be measured without that data." if len(version.gallery) else "")
            )
        elif len(version.gallery):
            ablations = _ablations(prepared, exam, Split.of(material), lambda each: each.refitted)
            rivals += [answers for answers, _ in ablations]
        rivals += _baselines(exam, exam.practice())
        grading = Grading(
            exam, served.of_version(version, exam, version.name, "model", "as published"), rivals
        )
        data = describing.statistics(known, len(version.gallery))
        report = report_of(version.name, grading, data, self.notes, left_out, self.given.suspect_crowds)
        return self._illustrated(report, grading, prepared, self.record.curves)

    def _difference(self, material: Material) -> str:
        then, now = self.version.facts, material.dataset
        return (
            f"DATA with the live store is not what {self.version.name} was trained on: "
            f"{then['reviews']:,} reviews, {then['restaurants']:,} restaurants and {then['photos']:,} photos "
            f"then, {len(self.given.whole.reviews):,}, {len(now.restaurants):,} and {len(now.photos):,} now."
        )

    def _other_version(self) -> Version | None:
        """The current one. For the current one: the newest that is staged, or else the one before it."""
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

    def _against(self, exam: Exam) -> list[Answers]:
        return [] if self.against is None else [outside.their_answers(self.against, exam, self.settings.data)]

    def _illustrated(
        self, report: Report, grading: Grading, prepared: Prepared, curves: list[dict[str, object]]
    ) -> Report:
        assert grading.model.lists is not None
        samples = describing.samples(grading.exam, grading.model.lists, self.given.trusted)
        sheet = photo_parts.reconstructions(
            prepared.encoder, prepared.material.dataset.photos.paths, self.settings.seed
        )
        return msgspec.structs.replace(report, curves=curves, samples=samples, reconstructions=sheet)


def _ablations(
    prepared: Prepared, exam: Exam, split: Split, stage: Callable[[Learned], Model]
) -> Iterator[tuple[Answers, Learned]]:
    if not prepared.embedded or not prepared.embedded.digests:
        return
    blind = Material.of(
        without_photos(prepared.material.dataset), np.zeros((0, 0)), prepared.material.settings
    )
    for name, about, material in (
        ("without photos", "the same model, learned again", blind),
        ("with shuffled photos", "the photos dealt out at random", prepared.shuffled()),
    ):
        log.info("To see what photos add, learning again %s", name)
        learned = learn(material, split)
        yield served.of_model(stage(learned), exam, name, "ablation", about), learned


def _baselines(exam: Exam, practice: Exam) -> list[Answers]:
    log.info("Fitting the baselines")
    return [
        *(baseline.answers(exam, practice) for baseline in baselines.EVERY),
        baselines.usual_ratings(exam),
    ]
