"""Turns the like logit, which class weights have shifted, into a probability and a decision."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from megusta_recommender.core.arrays import Floats, Mask
from megusta_recommender.ranking.model import PAIRS_AT_ONCE
from megusta_recommender.ranking.ranker import Calibration, Ranker
from megusta_training.dataset.examples import Examples

PRIOR_STRENGTH = 10.0  # how firmly a small validation set is held to the shift that the class weights imply
MIN_LOGIT_DEVIATION = 0.01  # of the logit; less is taken for rounding
THRESHOLD_TEMPERATURE = 0.125  # in deviations of the logit
MOST_THRESHOLD_PAIRS = 200_000


def like_logits(ranker: Ranker, pairs: Examples) -> Floats:
    """Returns the exported ranker's logit for each of the pairs."""
    logits = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), PAIRS_AT_ONCE):
        chunk = pairs[rows := slice(start, start + PAIRS_AT_ONCE)]
        signals, photo = chunk.signals.astype(np.float32), chunk.photo.astype(np.float32)
        logits[rows] = ranker.logits(signals, chunk.user, chunk.restaurant, photo)[:, 0, 0]
    return logits


def platt_scaling(logits: Floats, liked: Floats, class_weights: tuple[float, float]) -> Calibration:
    """Fits score = sigmoid(slope × logit + intercept) (Platt, 1999), and the threshold of a like.

    `logits` and `liked` are [pairs]. A Gaussian prior draws the line towards the one that only undoes the
    class weights: a slope of 1, and an intercept of log(a dislike's weight / a like's).
    """
    prior_mean = np.array([1.0, float(np.log(class_weights[0] / class_weights[1]))])
    # Platt's softened labels: with no dislike in sight, a like is still not certain.
    likes = float(liked.sum())
    targets = np.where(liked > 0, (likes + 1) / (likes + 2), 1 / (len(liked) - likes + 2))

    # The prior is on what the slope does to the scores. On the slope itself, it would keep faint logits flat.
    scale = np.array([np.clip(logits.std(), MIN_LOGIT_DEVIATION, 1) if len(logits) else 1.0, 1.0])

    def loss(line: Floats) -> float:
        fitted = line[0] * logits.astype(float) + line[1]
        likelihood = targets @ log_expit(fitted) + (1 - targets) @ log_expit(-fitted)
        return float(PRIOR_STRENGTH / 2 * np.square((line - prior_mean) * scale).sum() - likelihood)

    slope, intercept = minimize(loss, prior_mean, bounds=[(0.05, None), (None, None)]).x
    threshold, _ = best_threshold(slope * logits + intercept, liked > 0)
    return Calibration(float(slope), float(intercept), float(expit(threshold)))


def best_threshold(logits: Floats, liked: Mask, least_softness: float = 1e-6) -> tuple[float, float]:
    """Returns the logit that maximises B-score, and that score.

    B-score is the harmonic mean of sensitivity and specificity. Decisions are softened, over at least
    `least_softness` logits, or the peak would sit on a few reviews.
    """
    if liked.all() or not liked.any():
        return 0.0, 0.0
    step = len(logits) // MOST_THRESHOLD_PAIRS + 1
    thresholds = np.quantile(logits, np.linspace(0.01, 0.99, 197))
    softness = max(THRESHOLD_TEMPERATURE * logits.std(), least_softness)
    sensitivity = expit((logits[liked][::step] - thresholds[:, None]) / softness).mean(axis=1)
    specificity = expit((thresholds[:, None] - logits[~liked][::step]) / softness).mean(axis=1)
    b_scores = 2 * sensitivity * specificity / (sensitivity + specificity + 1e-9)
    return float(thresholds[b_scores.argmax()]), float(b_scores.max())
