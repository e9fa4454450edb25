"""From a data set to a model: split, fit signals out of fold, fit the network, calibrate."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from megusta_common.errors import MegustaError
from megusta_common.progress import log, track
from megusta_recommender.core.arrays import Mask
from megusta_recommender.core.query import Histories
from megusta_recommender.data.diagnostics import too_little_data
from megusta_recommender.ranking.model import Model
from megusta_training.dataset.examples import (
    LIKE,
    LIKE_GIVEN_PHOTO,
    RELEVANCE,
    Examples,
    photo_pairs,
    rated_pairs,
)
from megusta_training.dataset.listwise import ranked_lists
from megusta_training.dataset.splits import Fold, folds
from megusta_training.dataset.training_set import FittedStages, TrainingSet

if TYPE_CHECKING:
    from megusta_training.ranker.heads import Curve, Heads

FEWEST_REVIEW_PHOTOS = 100  # review photos, for a network to learn from them
MOST_LISTS = 40_000
MOST_PAIRS = 500_000
ENOUGH_ASKED = 2 * MOST_PAIRS  # reviews, in all folds together
LEAST_HIDDEN, MOST_HIDDEN = 0.03, 0.2  # of the restaurants, in each fold


class TooLittleData(MegustaError):
    pass


@dataclass(frozen=True)
class Split:
    """The held-out reviews are halved by user: one half stops and calibrates, the other is reported."""

    held_out: Fold
    tuning: Mask
    reported: Mask
    folds: list[Fold]

    @classmethod
    def of(cls, training_set: TrainingSet) -> "Split":
        reviews, settings, interactions = (
            training_set.dataset.reviews,
            training_set.settings,
            training_set.everything,
        )
        if why := too_little_data(training_set.dataset, needs_ratings=not settings.network.signals):
            raise TooLittleData(why)
        # The more restaurants have no review, the more the network practises on such restaurants.
        hiding = float(np.clip((interactions.counts[:-1] == 0).mean(), LEAST_HIDDEN, MOST_HIDDEN))
        hiding *= any(signal.reads_content for signal in training_set.signals.values())
        region, everything = interactions.region[:-1], np.ones(len(reviews), bool)
        (held_out,) = folds(reviews, everything, region, 1, settings.validation, hiding / 2, settings.seed)
        tunes = (
            np.random.default_rng(settings.seed).random(len(training_set.dataset.user_ids))[reviews.user]
            < 0.5
        )
        if not settings.network.signals:  # nothing can see the future, so every review may be an example
            reviews = replace(reviews, day=np.full(len(reviews), np.nan))
        inner = folds(
            reviews, held_out.known, region, settings.folds, 1 / settings.folds, hiding, settings.seed
        )
        # On large data the first few folds hold all the examples that a training takes.
        enough = np.cumsum([np.count_nonzero(fold.asked) for fold in inner]).searchsorted(ENOUGH_ASKED) + 1
        return cls(held_out, held_out.asked & tunes, held_out.asked & ~tunes, inner[: max(int(enough), 2)])


@dataclass(frozen=True)
class TrainedModel:
    training_set: TrainingSet
    split: Split
    before_refit: Model  # it knows `split.held_out.known`, was tuned on `split.tuning`, and met no other
    heads: "Heads"
    held_out: dict[str, Examples]

    @property
    def curves(self) -> "list[Curve]":
        return self.heads.curves

    def refit(self) -> Model:
        """Trains on, and returns the model to publish: signals from every review, and the rest from
        all that was held out.
        """
        fitted = self.training_set.fit(np.ones(len(self.training_set.dataset.reviews), bool))
        return replace(
            self.before_refit,
            features=fitted.features,
            retriever=fitted.retriever,
            similarity=fitted.similarity,
            relevance=self.heads.catch_up(self.held_out),
            calibration=self.heads.calibration(self.held_out),
            photo_conditioned=self.heads.photo_conditioned(self.held_out),
        )


def examples_of(
    training_set: TrainingSet, fitted: FittedStages, fold: Fold, share: float, training: bool = False
) -> dict[str, Examples]:
    """For each output that is to be learned, at most `share` of what a training may hold."""
    dataset, settings = training_set.dataset, training_set.settings
    histories = Histories.of(dataset.reviews[fold.asked], dataset.scale, len(dataset.user_ids))
    rng = np.random.default_rng([settings.seed, int(fold.asked.argmax())])
    examples = {}
    if settings.network.signals:
        most = int(MOST_LISTS * share)
        examples[RELEVANCE] = ranked_lists(fitted, histories, fold.hidden, settings.candidates, most, rng)
    examples[LIKE] = rated_pairs(fitted, histories, int(MOST_PAIRS * share), rng)
    if np.count_nonzero(training_set.photos_rated) >= FEWEST_REVIEW_PHOTOS:
        examples[LIKE_GIVEN_PHOTO] = photo_pairs(
            training_set, fitted, fold.asked, int(MOST_PAIRS * share), rng, training
        )
    return examples


def out_of_fold(training_set: TrainingSet, split: Split) -> dict[str, Examples]:
    log.info("Fitting signals out of fold: %s", ", ".join(training_set.signals))
    parts = [
        examples_of(training_set, training_set.fit(fold.known), fold, 1 / len(split.folds), training=True)
        for fold in track(split.folds, "Folds")
    ]
    return {output: Examples.joined([part.pop(output) for part in parts]) for output in list(parts[0])}


def learn(training_set: TrainingSet, split: Split) -> TrainedModel:
    training = out_of_fold(training_set.before_fine_tuning or training_set, split)
    fitted = training_set.fit(split.held_out.known)
    tuning, reported = (
        examples_of(training_set, fitted, replace(split.held_out, asked=asked), 0.2)
        for asked in (split.tuning, split.reported)
    )

    # Keras takes seconds to import, so bad input is refused before it is.
    from megusta_training.ranker.heads import Heads

    heads = Heads.fit(training_set, training, tuning)
    before_refit = Model(
        fitted.features,
        fitted.retriever,
        fitted.similarity,
        heads.rankers[LIKE],
        heads.rankers[RELEVANCE],
        training_set.text_projection,
        training_set.photo_projection,
        training_set.settings.candidates,
        training_set.settings.dislike_cost,
        heads.calibration(tuning),
        heads.photo_conditioned(tuning),
    )
    held_out = {name: Examples.joined([tuning[name], reported[name]]) for name in tuning}
    return TrainedModel(training_set, split, before_refit, heads, held_out)
