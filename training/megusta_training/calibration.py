"""Turns the like logit, which class weights have shifted, into a probability and a decision."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from megusta_recommender.model.arrays import Floats, Mask
from megusta_recommender.model.model import Calibration

PRIOR = 10.0  # how firmly a small validation set is held to the shift that the class weights imply
SOFTNESS = 0.125  # in deviations of the logit
MOST_FOR_CUT = 200_000


def calibrated(logits: Floats, liked: Floats, class_weights: Floats) -> Calibration:
    shift = float(np.log(class_weights[0] / class_weights[1]))
    expected, sign = np.array([1.0, shift]), 2.0 * liked - 1

    def loss(line: Floats) -> float:
        return float(
            PRIOR / 2 * np.square(line - expected).sum()
            - log_expit(sign * (line[0] * logits + line[1])).sum()
        )

    slope, intercept = minimize(loss, expected, bounds=[(0.05, None), (None, None)]).x
    cut = best_cut(slope * logits + intercept, liked > 0)
    return Calibration(float(slope), float(intercept), float(expit(cut)))


def best_cut(logits: Floats, liked: Mask) -> float:
    """The logit that maximises B-score. Decisions are softened, or the peak would sit on a few reviews."""
    if liked.all() or not liked.any():
        return 0.0
    every = len(logits) // MOST_FOR_CUT + 1
    cuts = np.quantile(logits, np.linspace(0.01, 0.99, 197))
    softness = SOFTNESS * logits.std() + 1e-6
    sensitivity = expit((logits[liked][::every] - cuts[:, None]) / softness).mean(axis=1)
    specificity = expit((cuts[:, None] - logits[~liked][::every]) / softness).mean(axis=1)
    return float(cuts[np.argmax(sensitivity * specificity / (sensitivity + specificity + 1e-9))])
