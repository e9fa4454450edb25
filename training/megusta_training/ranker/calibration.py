"""Turns the like logit, which class weights have shifted, into a probability and a decision."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from megusta_recommender.core.arrays import Floats, Mask
from megusta_recommender.ranking.ranker import Calibration

PRIOR = 10.0  # how firmly a small validation set is held to the shift that the class weights imply
FAINTEST = 0.01  # a deviation of the logit below which it is taken for rounding
SOFTNESS = 0.125  # in deviations of the logit
MOST_FOR_CUT = 200_000


def calibrated(logits: Floats, liked: Floats, class_weights: tuple[float, float]) -> Calibration:
    shift = float(np.log(class_weights[0] / class_weights[1]))
    expected = np.array([1.0, shift])
    # Platt's softened labels: with no dislike in sight, a like is still not certain.
    likes = float(liked.sum())
    targets = np.where(liked > 0, (likes + 1) / (likes + 2), 1 / (len(liked) - likes + 2))

    # The prior is on what the slope does to the scores. On the slope itself, it would keep faint logits flat.
    scale = np.array([np.clip(logits.std(), FAINTEST, 1) if len(logits) else 1.0, 1.0])

    def loss(line: Floats) -> float:
        fitted = line[0] * logits.astype(float) + line[1]
        likelihood = targets @ log_expit(fitted) + (1 - targets) @ log_expit(-fitted)
        return float(PRIOR / 2 * np.square((line - expected) * scale).sum() - likelihood)

    slope, intercept = minimize(loss, expected, bounds=[(0.05, None), (None, None)]).x
    cut, _ = best_cut(slope * logits + intercept, liked > 0)
    return Calibration(float(slope), float(intercept), float(expit(cut)))


def best_cut(logits: Floats, liked: Mask, least_softness: float = 1e-6) -> tuple[float, float]:
    """The logit that maximises B-score, and that score.

    Decisions are softened, over at least `least_softness` logits, or the peak would sit on a few reviews.
    """
    if liked.all() or not liked.any():
        return 0.0, 0.0
    every = len(logits) // MOST_FOR_CUT + 1
    cuts = np.quantile(logits, np.linspace(0.01, 0.99, 197))
    softness = max(SOFTNESS * logits.std(), least_softness)
    sensitivity = expit((logits[liked][::every] - cuts[:, None]) / softness).mean(axis=1)
    specificity = expit((cuts[:, None] - logits[~liked][::every]) / softness).mean(axis=1)
    b_scores = 2 * sensitivity * specificity / (sensitivity + specificity + 1e-9)
    return float(cuts[b_scores.argmax()]), float(b_scores.max())
