"""Defines the report's figures, as report.json holds them. A figure that cannot be measured is None."""

from typing import Any, Literal

import msgspec

from megusta_training.dataset.shilling import SuspectCrowd
from megusta_training.evaluation.holdout import Role

SelectionMetric = Literal["ndcg10", "ndcg10_new_users", "rank_auc", "auc", "b_score"]  # higher is better
ReplayMetric = Literal["next_ndcg10", "return_ndcg10", "first_visit_ndcg10"]
Metric = Literal[SelectionMetric, ReplayMetric, "ndcl10"]
Interval = tuple[float, float] | None  # the middle 95% of a bootstrap; None with too few users or restaurants


class Comparison(msgspec.Struct):
    """Compares the model with one rival on one metric."""

    figure: Metric
    rival: str
    role: Role
    ours: float
    theirs: float
    units: int  # users; for `rank_auc`, restaurants
    interval: Interval  # of ours less theirs
    outcome: Literal["better", "worse", "level", "too few"]


class Contender(msgspec.Struct):
    """Names a system in one of the report's tables."""

    name: str
    role: Role
    about: str


class Ranking(Contender):
    """Holds the metrics of one system's lists."""

    users: int
    ndcg10: float | None
    interval: Interval
    recall20: float | None
    ndcl10: float | None
    coverage: float
    popular_share: float | None


class NextVisit(Contender):
    """Holds the metrics of one system on the replayed visits: on all, on returns and on first visits."""

    next_ndcg10: float | None
    next_hit1: float | None
    return_ndcg10: float | None
    first_visit_ndcg10: float | None


class NewRestaurants(Contender):
    """Holds the metrics of one system's order of the restaurants that have no training review."""

    rank_auc: float | None
    interval: Interval
    ndcg10: float | None
    recall20: float | None


class Confusion(msgspec.Struct):
    """Holds the confusion matrix of the like decisions."""

    true_likes: int
    missed_likes: int
    false_likes: int
    true_dislikes: int


class Likes(Contender):
    """Holds the metrics of one system's like score."""

    auc: float | None
    interval: Interval
    b_score: float | None
    sensitivity: float | None
    specificity: float | None
    log_loss: float
    calibration_error: float
    confusion: Confusion
    calibration: list[tuple[float, float]]  # the mean score and the share of likes, by tenths of the score


class Slice(msgspec.Struct):
    """Holds the model's metrics on one kind of user or restaurant, or in one city."""

    kind: Literal["users", "places", "city"]
    name: str
    reviews: int
    users: int  # with a like to find
    ndcg10: float | None
    best_baseline: Comparison | None
    auc: float | None


class Statistics(msgspec.Struct):
    """Describes the data itself."""

    reviews: int
    users: int
    restaurants: int
    unreviewed_restaurants: int
    photos: int
    like_share: float | None
    dates: tuple[str, str] | None
    ratings: list[tuple[float, int]]  # each rating, and how often it was given
    # How many have 1 review, 2 to 3, 4 to 7, and so on.
    users_by_reviews: list[int]
    restaurants_by_reviews: list[int]


class SampleItem(msgspec.Struct):
    """Describes one restaurant in a sample user's list."""

    name: str
    categories: tuple[str, ...]
    found: bool  # it is among the user's held-out likes
    photo: str | None = None  # a data URL, on the page alone


class Sample(msgspec.Struct):
    """Shows one user's likes and list, without their id."""

    reviews: int
    liked: list[str]
    recommended: list[SampleItem]


class Protocol(msgspec.Struct):
    """Says which reviews were held out, and how many."""

    held_out: Literal["validation", "test file"]
    known_reviews: int
    scored_reviews: int
    new_places: int
    left_out: dict[str, int]  # of the test file's reviews, by cause
    replayed_returns: int = 0
    replayed_first_visits: int = 0


class Report(msgspec.Struct):
    """Holds everything that an evaluation found."""

    version: str
    headline: str
    verdict: list[str]
    notes: list[str]
    protocol: Protocol
    figures: dict[str, float]
    ranked_by: Metric  # of `ranking`: the new users' figure stands in when few have a history
    comparisons: list[Comparison]
    ranking: list[Ranking]
    liked_popular_share: float | None  # `popular_share` of the held-out likes themselves
    new_places: list[NewRestaurants]
    likes: list[Likes]
    slices: list[Slice]
    data: Statistics
    next_visit: list[NextVisit] = []
    suspect_crowds: list[SuspectCrowd] = []
    curves: list[dict[str, Any]] = []
    samples: list[Sample] = []
    given_photo: list[Comparison] = []  # the like AUC when each review's own photo is shown
    reconstructions: str | None = None  # the autoencoder's, as a data URL

    def summary(self) -> str:
        """Returns the headline, the verdict and the notes as text."""
        return "\n  ".join([f"{self.headline}.", *self.verdict, *self.notes])
