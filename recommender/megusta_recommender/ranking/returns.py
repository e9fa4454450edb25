"""What a person's returns, clicks and saves are worth where the ranker has not learned it.

A model that was trained on reviews alone still meets them live. Its `relevance` is then the chance of a first
visit, and is mixed with the person's own counts as in a Chinese restaurant process.
"""

import numpy as np

from megusta_recommender.core.kernels import CodeMatrix, Kernel, Matrix
from megusta_recommender.core.recent_events import (
    AGE,
    KIND,
    VISIT_NUMBER,
    RecentEvents,
    decay,
    entries_of,
    returns_since_rating,
    sums_by_candidate,
)
from megusta_recommender.data.dataset import BOOKING, CLICK, ORDER, SAVE

HALF_LIFE = 45  # days, of a visit
FIRST_ORDER = 0.3  # of a return: the say that a first order or booking has in the next
EXPLORATION = 2.0  # visits' worth of going somewhere new
CLICK_CHANCE, CLICK_HALF_LIFE = 0.02, 14  # that a visit follows, and the days in which that halves
SAVE_CHANCE, SAVE_HALF_LIFE = 0.1, 90
# What a person does says more than a low score, which goes by others.
MOST_PRIOR_VISITS = 4.0  # that a score is worth, against returns
LEAST_LIKING_OF_INTEREST = 0.5
RETURNS, FIRST_VISITS, INTEREST = range(3)


@Kernel
def score_after_returns(events: RecentEvents, candidates: CodeMatrix, score: Matrix) -> Matrix:
    """Returns [B, K]: the mean of a beta prior at the score, after a like for each return since a rating.

    The prior is worth 1 / score visits, so that the odds are multiplied by one more than the returns.
    """
    raised = score.copy()
    for person in range(len(candidates)):
        rows, table = entries_of(events, person)
        for slot, row in enumerate(candidates[person]):
            returns = returns_since_rating(rows, table, row)
            weight = returns * max(score[person, slot], 1 / MOST_PRIOR_VISITS)
            raised[person, slot] = (score[person, slot] + weight) / (1 + weight)
    return raised


@Kernel
def relevance_after_events(
    events: RecentEvents,
    candidates: CodeMatrix,
    score: Matrix,
    relevance: Matrix,
    of_returns: bool,
    of_interest: bool,
) -> Matrix:
    """Returns [B, K]. The flags say which of the two are still to be counted.

    A return has the chance n / (N + `EXPLORATION`), for n returns there among N visits, each weighed by its
    age. Clicks and saves take their chance of what is left. Both count only as far as they would be liked.
    """
    mixed = np.empty(relevance.shape, np.float32)
    for person in range(len(candidates)):
        rows, table = entries_of(events, person)
        weights = np.zeros((len(rows), INTEREST + 1), np.float32)
        latest = -1  # visit, from which the others are aged
        for entry, own in enumerate(weights):
            kind, number, age = table[entry, KIND], table[entry, VISIT_NUMBER], table[entry, AGE]
            if number and of_returns:
                say = 1.0 if number > 1 else FIRST_ORDER * (kind == ORDER or kind == BOOKING)  # noqa: SIM109
                latest = entry if latest < 0 else latest
                recency = decay(table[latest:], entry - latest, HALF_LIFE)
                own[RETURNS], own[FIRST_VISITS] = say * recency, (1 - say) * recency
            elif kind == CLICK and of_interest:
                own[INTEREST] = CLICK_CHANCE * np.exp2(-age / CLICK_HALF_LIFE)
            elif kind == SAVE and of_interest:
                own[INTEREST] = SAVE_CHANCE * np.exp2(-age / SAVE_HALF_LIFE)
        sums, totals = sums_by_candidate(rows, weights, candidates[person])
        visits = totals[RETURNS] + totals[FIRST_VISITS] + EXPLORATION
        for slot in range(len(sums)):
            liking, new = np.fmin(score[person, slot], 1), relevance[person, slot]
            new += max(max(liking, LEAST_LIKING_OF_INTEREST) - new, 0) * -np.expm1(-sums[slot, INTEREST])
            mixed[person, slot] = new * (1 - totals[RETURNS] / visits) + liking * sums[slot, RETURNS] / visits
    return mixed
