"""Builds every output's examples out of fold: no signal is scored on a review that it was fitted on."""

import os
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from megusta_common.progress import log, track
from megusta_common.threads import thread_map
from megusta_recommender.core.query import Histories
from megusta_training.dataset.examples import Examples, photo_conditioned_examples, pointwise_examples
from megusta_training.dataset.folds import Fold
from megusta_training.dataset.listwise import listwise_examples, replayed_examples
from megusta_training.dataset.replay import Replay
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import FittedStages, TrainingSet

LIKE, RELEVANCE, LIKE_GIVEN_PHOTO = "like", "relevance", "like, given a photo"  # the outputs
FEWEST_REVIEW_PHOTOS = 100  # for a network to learn from them
MOST_LISTS, MOST_PAIRS = 40_000, 500_000  # in the training examples
HELD_OUT_BUDGET = 0.2  # of those limits, for the validation examples and again for the test ones
MOST_THREADS, MOST_EVENTS_IN_THREADS = 4, 1_000_000  # for fitting several folds at once

ByOutput = dict[str, Examples]


@dataclass(frozen=True)
class ExampleSets:
    """Holds the examples of one split, and the stages that the held-out ones were scored by."""

    training_set: TrainingSet
    split: Split
    stages: FittedStages  # fitted on `split.held_out.train`
    train: ByOutput  # fold after fold, so the latest come first where there are dates
    validation: ByOutput
    test: ByOutput


def fit_signals(training_set: TrainingSet, split: Split) -> ExampleSets:
    """Fits retrieval and the signals once for each fold and once for the hold-out, and scores them."""
    train = training_examples(training_set.before_fine_tuning or training_set, split)
    stages = training_set.fit(split.held_out)
    validation, test = (
        fold_examples(training_set, stages, half, HELD_OUT_BUDGET) for half in (split.validation, split.test)
    )
    return ExampleSets(training_set, split, stages, train, validation, test)


def training_examples(training_set: TrainingSet, split: Split) -> ByOutput:
    """Returns the examples of all the folds, augmented photos included."""
    log.info("Fitting signals out of fold: %s", ", ".join(training_set.signals))

    def examples_of(fold: Fold) -> ByOutput:
        return fold_examples(
            training_set, training_set.fit(fold), fold, 1 / len(split.folds), with_copies=True
        )

    # Large folds are few, and two at once would double the memory. Keras has one seed for all threads.
    if (
        len(training_set.dataset.events) > MOST_EVENTS_IN_THREADS
        or training_set.all_interactions.learn_embeddings
    ):
        parts = [examples_of(fold) for fold in track(split.folds, "Folds")]
    else:
        with threadpool_limits(1, "blas"):
            fitted = thread_map(examples_of, split.folds, min(os.cpu_count() or 1, MOST_THREADS))
            parts = list(track(fitted, "Folds", len(split.folds)))
    return {output: Examples.concatenate([part.pop(output) for part in parts]) for output in list(parts[0])}


def fold_examples(
    training_set: TrainingSet, stages: FittedStages, fold: Fold, budget: float, with_copies: bool = False
) -> ByOutput:
    """Returns the examples of a fold's test reviews: at most `budget` times `MOST_LISTS` or `MOST_PAIRS`."""
    dataset, settings = training_set.dataset, training_set.settings
    test = Histories.of(dataset.reviews[fold.test], dataset.scale, len(dataset.user_ids))
    rng = np.random.default_rng([settings.seed, int(fold.test.argmax())])
    examples, lists, pairs = {}, int(MOST_LISTS * budget), int(MOST_PAIRS * budget)
    if settings.network.signals and stages.features.reads_events and fold.timeline:
        replay = Replay.of(fold.timeline, dataset.scale, rng)
        examples[RELEVANCE] = replayed_examples(stages, replay, fold.hidden, settings.candidates, lists, rng)
    elif settings.network.signals:
        examples[RELEVANCE] = listwise_examples(stages, test, fold.hidden, settings.candidates, lists, rng)
    if training_set.has_ratings:
        examples[LIKE] = pointwise_examples(stages, test, pairs, rng)
    if np.count_nonzero(training_set.photo_is_rated) >= FEWEST_REVIEW_PHOTOS:
        rows, features = training_set.review_photos(fold.test, with_copies)
        kept = np.sort(rng.permutation(len(rows))[:pairs])
        reviews = dataset.reviews[rows[kept]]
        examples[LIKE_GIVEN_PHOTO] = photo_conditioned_examples(
            stages, reviews, dataset.scale, features[kept]
        )
    return examples
