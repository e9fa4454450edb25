"""A data set cut three ways, the same for every trial: to train on, to choose on, and to report on.

A trial is given only the first part. It stops and calibrates on a cut of its own from that.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.cache import Embedded, digest
from megusta_embeddings.decoding import PhotoError, read_photo
from megusta_embeddings.progress import log, track
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data
from megusta_recommender.model.arrays import Mask
from megusta_training.augmentation import review_of_photos
from megusta_training.evaluation.exam import Exam
from megusta_training.evaluation.offline import MOST_USERS
from megusta_training.evaluation.outside import held_out_exam
from megusta_training.experiments.grid import ExperimentError, Grid
from megusta_training.learning import MOST_HIDDEN
from megusta_training.material import Material
from megusta_training.preparing import without_photos
from megusta_training.settings import Settings
from megusta_training.shilling import without_suspect_crowds
from megusta_training.splitting import folds


@dataclass(frozen=True)
class Paper:
    exam: Exam
    shown: dict[int, Path]  # by row of the reviews asked: the photo that it is scored with

    @classmethod
    def of(cls, exam: Exam, photographed: Dataset | None) -> Self:
        """A review with several photos is shown in the first."""
        if photographed is None:
            return cls(exam, {})
        photos, asked = photographed.photos, exam.asked
        first = {
            (photographed.user_ids[user], photographed.restaurants[place].restaurant_id): path
            for user, place, path in zip(
                photos.user[::-1], photos.place[::-1], photos.paths[::-1], strict=True
            )
            if user >= 0
        }
        pairs = zip(asked.user, asked.place, strict=True)
        paths = (first.get((exam.dataset.user_ids[user], exam.place_ids[place])) for user, place in pairs)
        return cls(exam, {row: path for row, path in enumerate(paths) if path})


@dataclass(frozen=True)
class City:
    name: str
    training: Dataset
    validation: Paper
    test: Paper
    left_out: dict[str, int] | None  # of a test file's reviews, by cause; None without one
    photos: dict[Path, str]  # the digest of each that a trial may read

    @classmethod
    def read(cls, data: Path, test: Path | None, options: ReadOptions, grid: Grid) -> Self:
        dataset, reading = read_data(data, options)
        log.info("%s", "\n".join(reading.lines()))
        dataset, _ = without_suspect_crowds(dataset)
        material = Material.of(without_photos(dataset), np.zeros((0, 0)), Settings(seed=grid.seed))
        reviews, share = dataset.reviews, grid.held_out * (1 if test else 2)
        hiding = MOST_HIDDEN * (grid.choose_by == "rank_auc")
        everything, region = np.ones(len(reviews), bool), material.everything.region[:-1]
        (fold,) = folds(reviews, everything, region, 1, share, hiding, grid.seed)
        # A held-out review's photo gives its rating away, so it goes with it.
        photos = dataset.photos[np.append(fold.known, True)[review_of_photos(dataset)]]
        training = replace(dataset, reviews=reviews[fold.known], photos=photos)

        def cut(asked: Mask) -> Paper:
            exam = Exam(training, material.catalogue, reviews[asked], fold.hidden, grid.seed)
            return Paper.of(exam.sampled(MOST_USERS), dataset if grid.review_photos else None)

        left_out = None
        if test:
            known = replace(training, reviews=reviews)
            exam, left_out = held_out_exam(test, known, material.catalogue, options, grid.seed)
            theirs = read_data(test, options.on_scale(dataset.scale))[0] if grid.review_photos else None
            papers = cut(fold.asked), Paper.of(exam, theirs)
        else:
            # By user, so that the luck of who chose the winner is not also that of who marks it.
            chooses = (np.random.default_rng(grid.seed).random(len(dataset.user_ids)) < 0.5)[reviews.user]
            papers = cut(fold.asked & chooses), cut(fold.asked & ~chooses)
        paths = [*photos.paths, *(path for paper in papers for path in paper.shown.values())]
        return cls(str(data), training, *papers, left_out, _digests(paths))

    def check_unchanged(self, paths: Iterable[Path], embedded: Embedded) -> None:
        """Whether a trial read the very photos that its key stands for."""
        if embedded.digests != [self.photos.get(path) for path in compress(paths, embedded.readable)]:
            raise ExperimentError(f"The photos of {self.name} changed during the experiment. Run it again.")

    def fingerprint(self) -> str:
        """Of all that a trial can see. Where the files lie, and their names, play no part."""
        photos, exams = self.training.photos, (self.validation.exam, self.test.exam)
        described = [
            [
                self.training.restaurants,
                self.training.scale,
                [self.photos.get(path) for path in photos.paths],
            ],
            [
                [exam.dataset.user_ids, exam.seed, len(exam.dataset.reviews), len(exam.asked)]
                for exam in exams
            ],
            [
                {row: self.photos.get(path) for row, path in each.shown.items()}
                for each in (self.validation, self.test)
            ],
        ]
        arrays: list[NDArray[Any]] = [photos.place, photos.user]
        for exam in exams:
            arrays += [*vars(exam.dataset.reviews).values(), *vars(exam.asked).values(), exam.hidden]
        content = hashlib.sha256(msgspec.json.encode(described))
        for array in arrays:
            content.update(array.tobytes())
        return content.hexdigest()


def _digests(paths: list[Path]) -> dict[Path, str]:
    digests = {}
    for path in track(paths, "Reading photos"):
        with suppress(PhotoError):  # a trial names it, and skips it
            digests[path] = digest(read_photo(path))
    return digests
