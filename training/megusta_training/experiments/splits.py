"""Splits a data set into training, validation and test reviews, the same for every trial.

A trial is given only the training part. It stops early and calibrates on a split of its own from that.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import msgspec
from numpy.typing import NDArray

from megusta_common.progress import log, track
from megusta_embeddings.cache import EmbeddedPhotos, digest
from megusta_embeddings.decoding import PhotoError, read_photo
from megusta_recommender.core.arrays import Mask
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data
from megusta_training.dataset.augmentation import review_of_photos
from megusta_training.dataset.shilling import without_suspect_crowds
from megusta_training.dataset.splits import MOST_HIDDEN, halve_by_user, hold_out
from megusta_training.dataset.training_set import TrainingSet, visible_photos
from megusta_training.evaluation.external import read_test_set
from megusta_training.evaluation.holdout import TestSet
from megusta_training.evaluation.offline import MOST_USERS
from megusta_training.experiments.grid import ExperimentError, Grid
from megusta_training.settings import Settings


@dataclass(frozen=True)
class HeldOutSplit:
    """Holds the validation or the test reviews, and the photos that they are scored with."""

    test_set: TestSet
    photos: dict[int, Path]  # by row of the held-out reviews: the photo that it is scored with

    @classmethod
    def of(cls, test_set: TestSet, with_photos: Dataset | None) -> Self:
        """Finds each held-out review's first photo in `with_photos`, if that is given."""
        if with_photos is None:
            return cls(test_set, {})
        photos, users, restaurants = with_photos.photos, with_photos.user_ids, with_photos.restaurants
        first: dict[tuple[str, str], Path] = {}
        for user, restaurant, path in zip(photos.user, photos.restaurant, photos.paths, strict=True):
            if user >= 0:
                first.setdefault((users[user], restaurants[restaurant].restaurant_id), path)
        pairs = zip(test_set.reviews.user, test_set.reviews.restaurant, strict=True)
        ids = (
            (test_set.train.user_ids[user], test_set.restaurant_ids[restaurant]) for user, restaurant in pairs
        )
        return cls(test_set, {row: first[pair] for row, pair in enumerate(ids) if pair in first})


@dataclass(frozen=True)
class City:
    """Holds one data set of an experiment, in its three splits."""

    name: str
    training: Dataset
    validation: HeldOutSplit
    test: HeldOutSplit
    left_out: dict[str, int] | None  # of a test file's reviews, by cause; None without one
    photos: dict[Path, str]  # the digest of each that a trial may read

    @classmethod
    def read(cls, data: Path, test: Path | None, options: ReadOptions, grid: Grid) -> Self:
        """Reads and splits the data. A test file, if there is one, takes the place of the test split."""
        dataset, reading = read_data(data, options)
        log.info("%s", "\n".join(reading.lines()))
        dataset, _ = without_suspect_crowds(dataset)
        training_set = TrainingSet.without_photos(dataset, Settings(seed=grid.seed))
        reviews, share = dataset.reviews, grid.held_out * (1 if test else 2)
        hidden_share = MOST_HIDDEN * (grid.choose_by == "rank_auc")
        fold = hold_out(reviews, training_set.all_interactions.region[:-1], share, hidden_share, grid.seed)
        photos = dataset.photos[visible_photos(review_of_photos(dataset), fold.train)]
        training = replace(fold.training_data(dataset), photos=photos)

        def split_of(rows: Mask) -> HeldOutSplit:
            test_set = TestSet(training, training_set.catalogue, reviews[rows], fold.hidden, grid.seed)
            return HeldOutSplit.of(test_set.sample(MOST_USERS), dataset if grid.review_photos else None)

        left_out = None
        if test:
            train = replace(dataset, photos=photos)
            test_set, left_out = read_test_set(test, train, training_set.catalogue, options, grid.seed)
            test_data = read_data(test, options.on_scale(dataset.scale))[0] if grid.review_photos else None
            splits = split_of(fold.test), HeldOutSplit.of(test_set, test_data)
        else:
            # They are split by user, so that no user both helps to choose the winner and tests it.
            first, second = halve_by_user(dataset, fold, grid.seed)
            splits = split_of(first.test), split_of(second.test)
        paths = [*photos.paths, *(path for split in splits for path in split.photos.values())]
        return cls(str(data), training, *splits, left_out, _digests(paths))

    def check_unchanged(self, paths: Iterable[Path], embedded: EmbeddedPhotos) -> None:
        """Raises an error unless a trial read the very photos that its key stands for."""
        if embedded.digests != [self.photos.get(path) for path in compress(paths, embedded.readable)]:
            raise ExperimentError(f"The photos of {self.name} changed during the experiment. Run it again.")

    def fingerprint(self) -> str:
        """Hashes all that a trial can see. Where the files lie, and their names, play no part."""
        training, photos = self.training, self.training.photos
        description: list[Any] = [training.restaurants, training.scale, [*map(self.photos.get, photos.paths)]]
        arrays: list[NDArray[Any]] = [photos.restaurant, photos.user]
        for split in self.validation, self.test:
            test, own = split.test_set, {row: self.photos.get(path) for row, path in split.photos.items()}
            description += [test.train.user_ids, test.seed, len(test.train.reviews), len(test.reviews), own]
            arrays += [*vars(test.train.reviews).values(), *vars(test.reviews).values(), test.hidden]
        content = hashlib.sha256(msgspec.json.encode(description))
        for array in arrays:
            content.update(array.tobytes())
        return content.hexdigest()


def _digests(paths: list[Path]) -> dict[Path, str]:
    digests = {}
    for path in track(paths, "Reading photos"):
        with suppress(PhotoError):  # a trial names it, and skips it
            digests[path] = digest(read_photo(path))
    return digests
