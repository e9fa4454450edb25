"""Detects shilling attacks, in which unproven accounts push one restaurant up or down, and thins them.

An account is unproven while it has few reviews. Most such accounts are honest, so none is discounted for that
alone. Where most of a restaurant's unproven reviewers give one verdict, two things may be too unlikely:

- that so many of its reviewers are unproven, given how many are in the rest of its city at that time;
- that so many of them give that verdict, given what its proven reviewers say.

Each is a beta-binomial tail, which allows for restaurants that honestly draw first-timers, and Fisher's
method joins the two. The test runs over all of a restaurant's reviews, and over periods of several lengths.
Training then keeps only as many of the crowd's reviews as the proven reviews lead one to expect.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import betabinom, chi2

from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.data.accounts import UNPROVEN_UP_TO
from megusta_recommender.data.dataset import Dataset, Reviews, is_dislike
from megusta_recommender.data.ids import folded_name
from megusta_training.dataset.folds import with_reviews

PERIODS = (21, 90, 365)  # days
SMALLEST_CROWD = 8
# Few crowds move a restaurant's share of likes far, so less is asked to suspect one that does.
SIGNIFICANCE, SIGNIFICANCE_IF_DECISIVE, DECISIVE_SHIFT = 1e-6, 1e-3, 0.1
# How alike honest restaurants are, as the reviews' worth of a beta prior: in their share of unproven
# reviewers, and in how well those agree with the proven ones.
SHARE_CONCENTRATION, AGREEMENT_CONCENTRATION = 20.0, 50.0
CITY_PRIOR = 20.0  # reviews' worth of all cities' share of unproven reviewers, in one city's
RATING_PRIOR = 5.0  # reviews' worth of all restaurants' ratings in one's, and of its own in one period's
HABIT_PRIOR = 500.0  # reviews' worth of everyone's ratings, in those of the proven or of the unproven

KINDS = LOWEST, DISLIKE, LIKE, HIGHEST, VISIT = range(5)  # of review
# [verdicts, kinds]: what a crowd may agree on. Bought ratings are mostly at one end of the scale.
VERDICTS = np.array(
    [np.isin(KINDS, kinds) for kinds in ([LOWEST], [HIGHEST], [LOWEST, DISLIKE], [LIKE, HIGHEST], [VISIT])]
)
LIKES = np.isin(KINDS, [LIKE, HIGHEST])

Doubles = NDArray[np.float64]


class SuspectCrowd(msgspec.Struct, frozen=True):
    """Names a restaurant, and says how many of its reviews training leaves out."""

    restaurant_id: str
    name: str | None
    likes: int
    dislikes: int
    visits: int

    @property
    def reviews(self) -> int:
        return self.likes + self.dislikes + self.visits


@dataclass(frozen=True)
class _Cells:
    """Counts the reviews of each restaurant and period, which is a cell. Counts are [cells, kinds]."""

    of_review: Rows
    peers: Rows  # a number that the cells of one city and period share
    unproven: Doubles
    proven: Doubles
    weighted: Doubles  # the unproven, by the weights that they have so far
    whole: Doubles  # all reviews of the cell's restaurant

    @classmethod
    def of(
        cls, reviews: Reviews, period: Rows, city: Rows, kind: Rows, unproven: Mask, weight: Doubles
    ) -> Self:
        periods = np.int64(period.max() + 1)
        of_review, keys = pd.factorize(reviews.restaurant * periods + period)
        restaurant, shape = keys // periods, (len(keys), 2, len(KINDS))
        slot = np.ravel_multi_index((of_review, unproven, kind), shape)
        counts = np.bincount(slot, minlength=np.prod(shape)).reshape(shape).astype(float)
        weights = np.bincount(slot, weight, np.prod(shape)).reshape(shape).astype(float)
        whole = np.stack([np.bincount(restaurant, each) for each in counts.sum(axis=1).T], axis=1)
        peers = pd.factorize(city[restaurant] * periods + keys % periods)[0]
        return cls(of_review, peers, counts[:, 1], counts[:, 0], weights[:, 1], whole[restaurant])


def without_suspect_crowds(dataset: Dataset) -> tuple[Dataset, list[SuspectCrowd]]:
    """Returns the data set as training may trust it, and the crowds that were thinned, the largest first."""
    reviews, scale = dataset.reviews, dataset.scale
    centred_rating = scale.centred(reviews.rating)
    lowest, highest = scale.centred(np.array([scale.low, scale.high]))
    disliked = is_dislike(centred_rating)
    cases = [
        disliked & (centred_rating <= lowest),
        disliked,
        centred_rating < highest,
        centred_rating >= highest,
    ]
    kind = np.select(cases, [LOWEST, DISLIKE, LIKE, HIGHEST], VISIT).astype(np.int8)
    city = np.unique([folded_name(each.city or "") for each in dataset.restaurants], return_inverse=True)[1]
    activity, weight = np.bincount(reviews.user)[reviews.user], np.ones(len(reviews))
    for most in UNPROVEN_UP_TO:
        if np.count_nonzero(unproven := activity <= most) >= SMALLEST_CROWD:
            for period in _periods(reviews):
                cells = _Cells.of(reviews, period, city, kind, unproven, weight)
                weight[unproven] *= _discounts(cells)[cells.of_review, kind][unproven]
    if not (left_out := _left_out(reviews.restaurant, weight)).any():
        return dataset, []
    counts = pd.crosstab(reviews.restaurant[left_out], kind[left_out]).reindex(columns=KINDS, fill_value=0)
    crowds = []
    for row, own in zip(counts.index, counts.to_numpy().tolist(), strict=True):
        restaurant = dataset.restaurants[row]
        likes, dislikes = own[LIKE] + own[HIGHEST], own[LOWEST] + own[DISLIKE]
        crowds.append(SuspectCrowd(restaurant.restaurant_id, restaurant.name, likes, dislikes, own[VISIT]))
    crowds.sort(key=lambda crowd: -crowd.reviews)
    return with_reviews(dataset, ~left_out), crowds


def _periods(reviews: Reviews) -> Iterator[Rows]:
    """Yields each review's period, for each length and last for all time. Undated reviews share their own.

    The shortest go first, as they tell a burst best from the honest reviews around it.
    """
    if not np.isnan(reviews.day).all():
        age = np.nanmax(reviews.day) - reviews.day
        yield from (np.nan_to_num(age // days + 1).astype(np.int32) for days in PERIODS)
    yield np.zeros(len(reviews), np.int32)


def _discounts(cells: _Cells) -> Doubles:
    """Returns [cells, kinds]: what the weights of the unproven reviews are to be multiplied by."""
    discounts = np.ones(cells.unproven.shape)
    shares, usual = _usual_unproven_share(cells), _usual_kinds(cells)
    for verdict in VERDICTS:
        at = np.flatnonzero(cells.unproven @ verdict >= np.maximum(cells.unproven @ ~verdict, SMALLEST_CROWD))
        unproven, regulars, whole = cells.unproven[at], cells.proven[at].sum(axis=1), cells.whole[at]
        crowd, newcomers = unproven @ verdict, unproven.sum(axis=1)
        share, agreement = shares[at], usual[at] @ verdict
        certainty = 1 / (1 / (regulars + RATING_PRIOR) + 1 / AGREEMENT_CONCENTRATION)
        too_many = _log_tail(newcomers, newcomers + regulars, share, SHARE_CONCENTRATION)
        too_alike = _log_tail(crowd, newcomers, agreement, certainty)
        chance = chi2.sf(-2 * (too_many + too_alike), 4)

        # Both the proven reviewers and the unproven who disagree show how large an honest crowd would be.
        weighted = cells.weighted[at] * discounts[at]
        expected = (regulars + weighted @ ~verdict) * share * agreement / (1 - share * agreement)
        surplus = unproven * verdict * np.maximum(1 - expected / crowd, 0)[:, None]
        decisive = abs(_like_share(whole) - _like_share(whole - surplus)) > DECISIVE_SHIFT
        suspect = chance < np.where(decisive, SIGNIFICANCE_IF_DECISIVE, SIGNIFICANCE)
        discount = np.minimum(expected / np.maximum(weighted @ verdict, 1e-9), 1)
        discounts[np.ix_(at[suspect], verdict)] *= discount[suspect, None]
    return discounts


def _usual_unproven_share(cells: _Cells) -> Doubles:
    """Returns by cell the share of unproven reviewers at the other restaurants of its city and period."""
    own = np.stack([cells.unproven.sum(axis=1), cells.unproven.sum(axis=1) + cells.proven.sum(axis=1)])
    overall = (own[0].sum() - own[0] + 0.5) / (own[1].sum() - own[1] + 1)
    unproven, everyone = (np.bincount(cells.peers, counts)[cells.peers] - counts for counts in own)
    return np.asarray((unproven + CITY_PRIOR * overall) / (everyone + CITY_PRIOR))


def _usual_kinds(cells: _Cells) -> Doubles:
    """Returns [cells, kinds]: the shares to expect among the unproven, by the proven and by other periods."""

    def shrunk(counts: Doubles, prior: Doubles, strength: float) -> Doubles:
        return _shares(counts + strength * prior)

    every = cells.unproven + cells.proven
    overall = _shares(every.sum(axis=0) - cells.unproven + 0.5)
    own = shrunk(cells.proven, shrunk(cells.whole - every, overall, RATING_PRIOR), RATING_PRIOR)
    # First-timers everywhere give more of the highest and lowest ratings.
    of_unproven = shrunk(cells.unproven.sum(axis=0) - cells.unproven, overall, HABIT_PRIOR)
    return _shares(own * of_unproven / shrunk(cells.proven.sum(axis=0), overall, HABIT_PRIOR))


def _shares(counts: Doubles) -> Doubles:
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def _like_share(counts: Doubles) -> Doubles:
    return np.asarray((counts @ LIKES + 1) / (counts[:, :VISIT].sum(axis=1) + 2))


def _log_tail(count: Doubles, among: Doubles, share: Doubles, concentration: Doubles | float) -> Doubles:
    """Returns log P(X ≥ count), where X is beta-binomial over `among` trials with a mean of `share`."""
    # As the lower tail of the rest, which keeps its digits where the chance is tiny.
    tail = betabinom.cdf(among - count, among, (1 - share) * concentration, share * concentration)
    return np.asarray(np.log(np.maximum(tail, 1e-300)))


def _left_out(restaurant: Rows, weight: Doubles) -> Mask:
    """Marks the reviews to drop. Of a restaurant's, as many stay as their weights sum to, evenly spaced."""
    discounted = np.flatnonzero(weight < 1)
    running = pd.Series(weight[discounted]).groupby(restaurant[discounted]).cumsum().to_numpy()
    left_out = np.zeros(len(weight), bool)
    left_out[discounted] = np.floor(running) == np.floor(running - weight[discounted] + 1e-9)
    return left_out
