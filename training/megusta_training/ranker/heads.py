"""The trained networks of every output, from which a model gets its rankers and calibrations."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from megusta_common.progress import log
from megusta_recommender.core.arrays import Floats
from megusta_recommender.ranking.model import PAIRS_AT_ONCE, PhotoConditioned
from megusta_recommender.ranking.ranker import Calibration, Ranker
from megusta_training.backend import device_name
from megusta_training.dataset.examples import LIKE, LIKE_GIVEN_PHOTO, RELEVANCE, Examples
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.ranker.calibration import calibrated
from megusta_training.ranker.fitting import (
    LISTWISE,
    TrainedNetwork,
    continue_training,
    fit_output,
    like_output,
)
from megusta_training.ranker.network import export_ranker

LEARNED_FROM = {LIKE: "rated pairs", RELEVANCE: "lists", LIKE_GIVEN_PHOTO: "review photos"}

# How many training examples join each held-out one, in catching up and in calibration.
EARLIER_LISTS, EARLIER_PAIRS = 2, 3

ByOutput = Mapping[str, Examples]


@dataclass(frozen=True)
class Curve:
    """How one output learned."""

    output: str
    training: list[float]  # the loss after each epoch
    validation: list[float]  # before the first epoch, then after each
    id_dropout: float
    photo_dropout: float


@dataclass(frozen=True)
class Heads:
    training_set: TrainingSet
    trained: dict[str, TrainedNetwork]
    rankers: dict[
        str, Ranker
    ]  # before `catch_up`. In the thesis preset, the like network gives relevance too.
    latest: ByOutput  # the first of the training examples, which are the latest where there are dates

    @classmethod
    def fit(cls, training_set: TrainingSet, training: ByOutput, tuning: ByOutput) -> Self:
        dataset, network, seed = (
            training_set.dataset,
            training_set.settings.network,
            training_set.settings.seed,
        )
        names = [name for name in LEARNED_FROM if name in training]
        counts = ", ".join(f"{len(training[name]):,} {LEARNED_FROM[name]}" for name in names)
        log.info("Training the network on %s: %s", device_name(), counts)
        sizes = (len(dataset.user_ids), len(dataset.restaurants))
        trained, latest = {}, {}
        for name in names:
            examples = training[name]
            output = LISTWISE if name == RELEVANCE else like_output(name, examples, network)
            trained[name] = fit_output(output, examples, tuning[name], sizes, network, seed)
            most = 2 * len(tuning[name]) * max(EARLIER_LISTS, EARLIER_PAIRS)  # half of those held out tune
            latest[name] = examples[np.arange(min(most, len(examples)))]
        rankers = {name: export_ranker(each.network) for name, each in trained.items()}
        return cls(training_set, trained, {RELEVANCE: rankers[LIKE]} | rankers, latest)

    @property
    def curves(self) -> list[Curve]:
        return [
            Curve(name, each.training_losses, each.validation_losses, *astuple(each.network.dropouts))
            for name, each in self.trained.items()
        ]

    def catch_up(self, held_out: ByOutput) -> Ranker:
        """Habits drift, so where the held-out lists are the latest, `relevance` learns from them too."""
        before, relevance, settings = (
            self.rankers[RELEVANCE],
            self.trained.get(RELEVANCE),
            self.training_set.settings,
        )
        dated = any(signal.reads_dates for signal in self.training_set.signals.values())
        if not relevance or not relevance.epochs or not dated:
            return before
        lists = held_out[RELEVANCE]
        lists = Examples.joined([lists, self.latest[RELEVANCE][: EARLIER_LISTS * len(lists)]])
        continue_training(relevance, lists, settings.network, settings.seed)
        return export_ranker(relevance.network)

    def calibration(self, held_out: ByOutput) -> Calibration | None:
        if np.isnan(self.training_set.dataset.reviews.rating).all():
            return None
        pairs = held_out[LIKE]
        if set(self.trained[LIKE].network.widths) == {"signals"}:
            # It has no input to memorise with, so the latest folds' pairs are fair too, and steady the fit.
            pairs = Examples.joined([pairs, self.latest[LIKE][: EARLIER_PAIRS * len(pairs)]])
        return self._calibrated(LIKE, pairs)

    def photo_conditioned(self, held_out: ByOutput) -> PhotoConditioned | None:
        if LIKE_GIVEN_PHOTO not in self.trained:
            return None
        return PhotoConditioned(
            self.rankers[LIKE_GIVEN_PHOTO], self._calibrated(LIKE_GIVEN_PHOTO, held_out[LIKE_GIVEN_PHOTO])
        )

    def _calibrated(self, name: str, pairs: Examples) -> Calibration:
        logits = like_logits(self.rankers[name], pairs)
        return calibrated(logits, pairs.target[:, 0], self.trained[name].output.class_weights)


def like_logits(ranker: Ranker, pairs: Examples) -> Floats:
    def of(some: Examples) -> Floats:
        signals = some.signals.astype(np.float32)
        return ranker.logits(signals, some.user, some.restaurant, some.photo.astype(np.float32))[:, 0, 0]

    parts = [of(pairs[start : start + PAIRS_AT_ONCE]) for start in range(0, len(pairs), PAIRS_AT_ONCE)]
    return np.concatenate([np.zeros(0, np.float32), *parts])
