"""Defines the report's figures, as report.json holds them. A figure that cannot be measured is None."""

from typing import Any, Literal

import msgspec

from megusta_training.dataset.shilling import SuspectCrowd
from megusta_training.evaluation.holdout import Role

SelectionMetric = Literal["ndcg10", "ndcg10_new_users", "rank_auc", "auc", "b_score"]  # higher is better
ReplayMetric = Literal["next_ndcg10", "return_ndcg10", "first_visit_ndcg10"]
Metric = Literal[SelectionMetric, ReplayMetric, "ndcl10"]
Interval = tuple[float, float] | None  # the middle 95% of a bootstrap; None with too few users or restaurants
Outcome = Literal["better", "worse", "level", "too few"]
Decision = Literal["ship", "do not ship", "cannot tell"]

DECISIONS: dict[Decision, str] = {
    "ship": "Ship {}",
    "do not ship": "Do not ship {}",
    "cannot tell": "Cannot tell whether to ship {}",
}


class Comparison(msgspec.Struct):
    """Compares the model with one rival on one metric."""

    figure: Metric
    rival: str
    role: Role
    ours: float
    theirs: float
    units: int  # users; for `rank_auc`, restaurants
    interval: Interval  # of ours less theirs
    outcome: Outcome
    ahead: float | None = None  # the share of the resamples in which ours is the better

    @property
    def ratio(self) -> float:
        return self.ours / max(self.theirs, 1e-9)


class Recommendation(msgspec.Struct):
    """Says whether to ship the version, why, and how sure that is."""

    decision: Decision
    reason: str
    certainty: Literal["high", "moderate", "low"]
    evidence: str  # what the certainty rests on
    objections: list[str] = []  # the gate's refusals, or the figures in which it is clearly worse


class Finding(msgspec.Struct):
    """Answers one of a reader's questions in a sentence, or says why it cannot be answered."""

    question: str
    outcome: Literal[Outcome, "mixed", "not measured"]
    text: str


class Subject(msgspec.Struct):
    """Says what was evaluated, and when."""

    data: str
    date: str  # in UTC, to the minute
    test_file: str | None = None
    against: str | None = None


class Breakdown(msgspec.Struct):
    """Divides a total into parts that do not overlap."""

    title: str
    parts: dict[str, int]


class Retrieval(msgspec.Struct):
    """Counts the held-out likes that are among the candidates, which are all that the ranker sees."""

    candidates: int  # for each list
    restaurants: int  # that may be listed
    likes: int
    found: int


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
    too_few: list[Metric] = []  # the figures that rest on too few users or restaurants to mean anything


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
    liked_new_places: int = 0


class Report(msgspec.Struct):
    """Holds everything that an evaluation found."""

    version: str
    recommendation: Recommendation
    subject: Subject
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
    findings: list[Finding]  # the verdict, by question
    counts: list[Breakdown]
    ranking_new_users: list[Ranking]
    ranking_on_covered: list[Ranking]  # on the users whom today's system has a list for, if it lacks some
    retrieval: Retrieval | None = None
    next_visit: list[NextVisit] = []
    suspect_crowds: list[SuspectCrowd] = []
    curves: list[dict[str, Any]] = []
    samples: list[Sample] = []
    given_photo: list[Comparison] = []  # the like AUC when each review's own photo is shown
    reconstructions: str | None = None  # the autoencoder's, as a data URL

    @property
    def title(self) -> str:
        return DECISIONS[self.recommendation.decision].format(self.version)

    def summary(self) -> str:
        """Returns the recommendation, the verdict and the notes as text."""
        advice = self.recommendation
        opening = f"{self.title} ({advice.certainty} certainty). {advice.reason}"
        return "\n  ".join(dict.fromkeys([opening, *advice.objections, *self.verdict, *self.notes]))
