"""Turns a split's examples into a model: it fits each output's network, calibrates, and at last refits.

Keras takes seconds to import, so this module waits until it needs it, and bad input is refused first.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from megusta_common.progress import log
from megusta_recommender.core.nearness import NearnessCurve
from megusta_recommender.ranking.model import Model, PhotoConditioned
from megusta_recommender.ranking.ranker import SIGNALS_INPUT, Calibration, Ranker
from megusta_recommender.ranking.rising import UsualShares
from megusta_training.dataset.examples import Examples
from megusta_training.dataset.out_of_fold import (
    LIKE,
    LIKE_GIVEN_PHOTO,
    RELEVANCE,
    ByOutput,
    ExampleSets,
    fit_signals,
)
from megusta_training.dataset.splits import VALIDATION_SHARE, Split
from megusta_training.dataset.training_set import FittedStages, TrainingSet
from megusta_training.ranker.calibration import like_logits, platt_scaling

if TYPE_CHECKING:
    from megusta_training.ranker.fitting import TrainedNetwork

EXAMPLE_KINDS = {LIKE: "rated pairs", RELEVANCE: "lists", LIKE_GIVEN_PHOTO: "review photos"}
# How many training examples join each held-out one, in the refit and in calibration.
EARLIER_LISTS, EARLIER_PAIRS = 2, 3


@dataclass(frozen=True)
class Networks:
    """Holds each output's trained network, and the ranker that was exported from it."""

    examples: ExampleSets  # of the training examples, only the latest are kept
    trained: "dict[str, TrainedNetwork]"
    rankers: dict[str, Ranker]  # where only one of `LIKE` and `RELEVANCE` is trained, it stands for both


@dataclass(frozen=True)
class TrainedModel:
    """Holds the model that is evaluated, and all that `refit` needs to make the one that is published."""

    training_set: TrainingSet
    split: Split
    networks: Networks
    before_refit: Model  # fitted on `split.held_out.train`, and tuned on `split.validation`
    curves: list[dict[str, Any]]  # each output's learning curves

    def refit(self) -> Model:
        """Refits the stages on every review, and calibrates on all that was held out.

        Habits drift, so where the held-out lists are the latest, `relevance` trains on with them too.
        """
        from megusta_training.ranker.fitting import continue_training

        networks, examples, settings = self.networks, self.networks.examples, self.training_set.settings
        stages = self.training_set.fit()
        held_out = {
            name: Examples.concatenate([examples.validation[name], examples.test[name]])
            for name in examples.test
        }
        if (
            examples.training_set.is_dated
            and (relevance := networks.trained.get(RELEVANCE))
            and relevance.epochs
        ):
            lists = _with_earlier(held_out[RELEVANCE], examples.train[RELEVANCE], EARLIER_LISTS)
            continue_training(relevance, lists, settings.network, settings.seed)
            networks = replace(networks, rankers=networks.rankers | {RELEVANCE: relevance.network.export()})
        return _calibrated_model(networks, stages, held_out)


def train_model(training_set: TrainingSet, split: Split) -> TrainedModel:
    """Runs the three steps from a split to a model, for the trainings that publish nothing."""
    return calibrate(fit_networks(fit_signals(training_set, split)))


def fit_networks(examples: ExampleSets) -> Networks:
    """Trains a network for each output that has examples, with early stopping on the validation ones."""
    from megusta_training.backend import device_name
    from megusta_training.ranker.fitting import LISTWISE, fit_output, like_output

    dataset, settings = examples.training_set.dataset, examples.training_set.settings
    names = [name for name in EXAMPLE_KINDS if name in examples.train]
    counts = ", ".join(f"{len(examples.train[name]):,} {EXAMPLE_KINDS[name]}" for name in names)
    log.info("Training the network on %s: %s", device_name(), counts)
    sizes = (len(dataset.user_ids), len(dataset.restaurants))
    epochs, trained, latest = settings.network.most_epochs(examples.training_set.is_dated), {}, {}
    for name in names:
        train, validation = examples.train[name], examples.validation[name]
        output = LISTWISE if name == RELEVANCE else like_output(name, train, settings.network)
        trained[name] = fit_output(output, train, validation, sizes, settings.network, epochs, settings.seed)
        needed = int(len(validation) / VALIDATION_SHARE) * max(EARLIER_LISTS, EARLIER_PAIRS)
        latest[name] = train[np.arange(min(needed, len(train)))]  # a copy, so that the rest can be freed
    rankers = {name: each.network.export() for name, each in trained.items()}
    return Networks(
        replace(examples, train=latest),
        trained,
        dict.fromkeys([LIKE, RELEVANCE], rankers[names[0]]) | rankers,
    )


def calibrate(networks: Networks) -> TrainedModel:
    """Calibrates the like networks on the validation examples, which leaves the test reviews unseen."""
    examples, curves = networks.examples, [each.curves for each in networks.trained.values()]
    model = _calibrated_model(networks, examples.stages, examples.validation)
    return TrainedModel(examples.training_set, examples.split, networks, model, curves)


def _calibrated_model(networks: Networks, stages: FittedStages, held_out: ByOutput) -> Model:
    """Joins the stages and the rankers in a model, whose like scores are calibrated on `held_out`."""
    training_set, rankers = networks.examples.training_set, networks.rankers

    def calibration(name: str) -> Calibration:
        pairs, trained = held_out[name], networks.trained[name]
        if name == LIKE and set(trained.network.widths) == {SIGNALS_INPUT}:
            # It has no input to memorise with, so the latest folds' pairs are fair too, and steady the fit.
            pairs = _with_earlier(pairs, networks.examples.train[LIKE], EARLIER_PAIRS)
        return platt_scaling(
            like_logits(rankers[name], pairs), pairs.target[:, 0], trained.output.class_weights
        )

    given_photo = rankers.get(LIKE_GIVEN_PHOTO)
    return Model(
        stages.features,
        stages.retriever,
        stages.similarity,
        UsualShares.fit(stages.interactions),
        NearnessCurve.fit(stages.interactions),
        rankers[LIKE],
        rankers[RELEVANCE],
        training_set.text_projection,
        training_set.photo_projection,
        training_set.settings.candidates,
        training_set.settings.dislike_cost,
        calibration(LIKE) if LIKE in networks.trained else None,
        PhotoConditioned(given_photo, calibration(LIKE_GIVEN_PHOTO)) if given_photo else None,
    )


def _with_earlier(held_out: Examples, train: Examples, ratio: int) -> Examples:
    return Examples.concatenate([held_out, train[: ratio * len(held_out)]])
