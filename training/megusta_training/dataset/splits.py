"""Splits the reviews into training, validation and test sets, and the training set into folds.

Dated reviews are split by time and undated ones at random. Where people return, it is their events that are
split. Whole restaurants are hidden too, so that the network learns the cold start: to score a restaurant with
no reviews.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import MegustaError
from megusta_recommender.core.arrays import Mask, Rows, groups
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.core.interactions import FEWEST_DAYS
from megusta_recommender.data.dataset import Dataset, Events, Reviews, is_visit
from megusta_recommender.data.diagnostics import too_little_data
from megusta_training.dataset.folds import Fold, Timeline
from megusta_training.dataset.training_set import TrainingSet

WINDOW = 0.1  # the share of the dated reviews that one fold predicts
VALIDATION_SHARE = 0.5  # of the held-out users; the others are the test set
LEAST_HIDDEN, MOST_HIDDEN = 0.03, 0.2  # of the restaurants, in each fold
ENOUGH_LISTS, ENOUGH_RATINGS = 25_000, 300_000  # in all folds together


class TooLittleData(MegustaError):
    pass


@dataclass(frozen=True)
class Split:
    """Holds a training's hold-out, whose test reviews are halved by user, and the folds of the rest."""

    held_out: Fold
    validation: Fold  # for early stopping and calibration
    test: Fold  # for the report and the gate; only `refit` learns from it
    folds: list[Fold]

    @classmethod
    def of(cls, training_set: TrainingSet) -> Self:
        """Splits as the settings say, or raises `TooLittleData`."""
        dataset, settings = training_set.dataset, training_set.settings
        reviews, interactions = dataset.reviews, training_set.all_interactions
        if why := too_little_data(dataset, needs_ratings=not settings.network.signals):
            raise TooLittleData(why)
        # The more restaurants have no review, the more the network practises on such restaurants.
        hidden_share = float(np.clip((interactions.counts[:-1] == 0).mean(), LEAST_HIDDEN, MOST_HIDDEN))
        hidden_share *= any(signal.reads_content for signal in training_set.signals.values())
        region, count, seed = interactions.region[:-1], settings.folds, settings.seed
        log = interactions.events if interactions.has_returns or interactions.has_interest else None
        rows = log.events() if log else reviews
        held_out = hold_out(rows, region, settings.validation, hidden_share / 2, seed)
        # Without signals nothing can see the future, so any review may be an example.
        if not settings.network.signals and not log:
            rows = replace(rows, day=np.full(len(rows), np.nan))
        folds = _folds(rows, held_out.train, region, count, 1 / count, hidden_share, seed)
        # On large data the first few folds hold all the examples that a training takes.
        folds = folds[: _folds_needed(rows, folds)]
        if log:
            held_out, *folds = _with_timelines([held_out, *folds], log, reviews)
        return cls(held_out, *halve_by_user(dataset, held_out, seed), folds)


def _folds_needed(rows: Events, folds: list[Fold]) -> int:
    """Returns how many of the folds hold enough examples: with dates at least two, as habits drift."""
    lists = np.cumsum([len(np.unique(rows.user[fold.test])) for fold in folds])
    ratings = np.cumsum([np.count_nonzero(~np.isnan(rows.rating[fold.test])) for fold in folds])
    last = max(lists.searchsorted(ENOUGH_LISTS), ratings.searchsorted(ENOUGH_RATINGS) if ratings[-1] else 0)
    return max(int(last) + 1, 1 if np.isnan(rows.day).all() else 2)


def hold_out(reviews: Events, region: Rows, test_share: float, hidden_share: float, seed: int) -> Fold:
    """Returns one fold of all the reviews, which tests on the latest of each region where there are dates."""
    return _folds(reviews, np.ones(len(reviews), bool), region, 1, test_share, hidden_share, seed)[0]


def halve_by_user(dataset: Dataset, fold: Fold, seed: int) -> tuple[Fold, Fold]:
    """Divides what a fold tests on into a validation and a test set, with no user in both."""
    in_validation = np.random.default_rng(seed).random(len(dataset.user_ids)) < VALIDATION_SHARE
    return fold.for_users(dataset, in_validation), fold.for_users(dataset, ~in_validation)


def _with_timelines(folds: list[Fold], log: EventLog, reviews: Reviews) -> Iterator[Fold]:
    """Turns folds of the log's entries, of which the first is the hold-out, into folds of reviews."""
    pairs, is_of_review = reviews.pair_keys(), is_visit(log.kind)
    order = pairs.argsort()
    review = order[pairs[order].searchsorted(log.events().pair_keys()[is_of_review])]

    def having(entries: Mask) -> Mask:
        return np.bincount(review[entries[is_of_review]], minlength=len(reviews)) > 0

    rated_in_hold_out = having(folds[0].test & ~np.isnan(log.rating))
    for fold in folds:
        test = having(fold.test) & ~having(fold.train) & (fold is folds[0] or ~rated_in_hold_out)
        yield Fold(~having(~fold.train), test, fold.hidden, Timeline(log, fold.train, fold.test))


def _folds(
    reviews: Events, rows: Mask, region: Rows, count: int, test_share: float, hidden_share: float, seed: int
) -> list[Fold]:
    """Returns `count` folds of the reviews that `rows` marks. `region` is by restaurant.

    Of dated reviews, each fold tests on one window, the latest first, and trains on all that came before it.
    Undated ones are cross-validated, `test_share` in each fold. Each hides `hidden_share` of the restaurants.
    """
    rng = np.random.default_rng([seed, count])
    age = _age_quantile(reviews, rows, region, rng)
    dated = ~np.isnan(age)
    window = test_share if count == 1 else min(WINDOW, 0.6 / count)
    tested_in = np.where(dated, age / window, rng.permutation(len(reviews)) / len(reviews) / test_share) // 1
    hidden_in = rng.random(len(region)) // hidden_share if hidden_share else np.full(len(region), -1)
    reviewed = np.bincount(reviews.restaurant[rows], minlength=len(region)) > 0
    folds = []
    for number in range(count):
        hidden = reviewed & (hidden_in == number)
        of_hidden = hidden[reviews.restaurant]
        train = rows & ~of_hidden & np.where(dated, tested_in > number, tested_in != number)
        folds.append(Fold(train, rows & ((tested_in == number) | (of_hidden & ~dated)), hidden))
    return folds


def _age_quantile(reviews: Events, rows: Mask, region: Rows, rng: np.random.Generator) -> NDArray[np.float64]:
    """Returns by review 0 for its region's latest, towards 1 for its first, and NaN without a usable date."""
    age = np.full(len(reviews), np.nan)
    dated = rng.permutation(np.flatnonzero(rows & ~np.isnan(reviews.day)))
    dated = dated[np.argsort(-reviews.day[dated], kind="stable")]
    for group in groups(region[reviews.restaurant[dated]]):
        if len(np.unique(reviews.day[dated[group]])) >= FEWEST_DAYS:
            age[dated[group]] = np.arange(len(group)) / len(group)
    return age
