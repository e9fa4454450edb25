"""Fits the linear models of the signals, from which the network's skip connection starts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from megusta_recommender.core.arrays import Floats
from megusta_recommender.signals.feature_set import UNREVIEWED
from megusta_training.dataset.examples import Examples
from megusta_training.dataset.listwise import (
    CANDIDATE_CORRECTION,
    GAIN,
    IS_FULL_CATALOGUE,
    LOG_Q_CORRECTION,
    RETRIEVED,
)

MOST_ROWS = 600_000
RELEVANCE_RIDGE = 30.0  # in examples, so it matters only where there are few
LIKE_RIDGE = 1000.0  # at most: it would flatten what a few hundred examples show


@dataclass(frozen=True)
class FeatureScaler:
    """Holds each signal column's range, mean and standard deviation in training: [columns] each.

    Serving clips to that range, within which the network's answers mean something.
    """

    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        rows = _subsample(examples).signals.reshape(-1, examples.signals.shape[-1]).astype(np.float32)
        rows = rows if len(rows) else np.zeros((1, rows.shape[1]), np.float32)
        mean = rows.mean(axis=0, dtype=np.float64)
        deviation = np.maximum(rows.std(axis=0, dtype=np.float64), 0.01)
        low = np.maximum(rows.min(axis=0), mean - 8 * deviation)
        high = np.minimum(rows.max(axis=0), mean + 8 * deviation)
        return cls(*np.array([low, high, mean, deviation], np.float32))

    def design_matrix(self, signals: NDArray[Any]) -> Floats:
        """Returns [..., 2 × columns]: the standardised signals, then those of unreviewed restaurants again.

        Such a restaurant is judged by other things than the rest, and one set of weights serves both badly.
        """
        standard: Floats = np.clip(signals, self.low, self.high)
        standard -= self.mean
        standard /= self.deviation
        return np.concatenate([standard, standard * signals[..., UNREVIEWED, None]], axis=-1)


@dataclass(frozen=True)
class LinearModel:
    """Gives the logit `design_matrix(signals) @ weights + bias`."""

    weights: NDArray[Any]
    bias: float


def linear_relevance(examples: Examples, scaler: FeatureScaler) -> LinearModel:
    """Fits a conditional logit, with a ridge, over each list's retrieved restaurants, which people see.

    The bias then makes exp(logit) sum to 1 over the catalogue, for a typical list.
    """
    examples = _subsample(examples)
    signals = scaler.design_matrix(examples.signals)
    rows = signals.reshape(-1, signals.shape[-1])
    retrieved, offset = examples.target[..., RETRIEVED], examples.target[..., LOG_Q_CORRECTION]
    gain = examples.target[..., GAIN] * retrieved
    list_gain = gain.sum(axis=1)
    # Signals overlap heavily. Whitened they do not, and L-BFGS needs few steps.
    eigenvalues, axes = np.linalg.eigh(rows.T @ rows * (list_gain.sum() / max(len(rows), 1)))
    basis = axes / np.sqrt(np.maximum(eigenvalues, 0) + RELEVANCE_RIDGE)

    def loss(point: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        weights = basis @ point
        logits = (rows @ weights.astype(np.float32)).reshape(gain.shape) + examples.target[
            ..., CANDIDATE_CORRECTION
        ]
        value = list_gain @ logsumexp(logits, axis=1).astype(float) - (gain * logits).sum(dtype=float)
        error = softmax(logits, axis=1) * list_gain[:, None] - gain
        gradient = error.ravel() @ rows + RELEVANCE_RIDGE * weights
        return value + RELEVANCE_RIDGE / 2 * weights @ weights, basis.T @ gradient

    optimum = minimize(loss, np.zeros(len(basis)), jac=True, method="L-BFGS-B", options={"maxiter": 25})
    weights, whole = basis @ optimum.x, examples.target[:, 0, IS_FULL_CATALOGUE] > 0
    log_partitions = logsumexp((signals @ weights.astype(np.float32) + offset)[whole], axis=1)
    return LinearModel(weights, -float(log_partitions.sum() / max(len(log_partitions), 1)))


def linear_likes(examples: Examples, scaler: FeatureScaler, class_weights: Floats) -> LinearModel:
    """Fits a logistic regression of the like, with a ridge and with the weights of a dislike and a like."""
    examples = _subsample(examples)
    inputs, liked = scaler.design_matrix(examples.signals[:, 0]), examples.target[:, 0].astype(int)
    model = LogisticRegression(C=1 / min(LIKE_RIDGE, len(liked) / 4 + 1), solver="newton-cholesky")
    # One blank example of each class, so that data with no dislikes has a finite answer too.
    inputs = np.vstack([inputs, np.zeros((2, inputs.shape[1]))])
    model.fit(inputs, np.append(liked, [0, 1]), np.append(class_weights[liked], [0.5, 0.5]))
    return LinearModel(model.coef_[0], float(model.intercept_[0]))


def _subsample(examples: Examples) -> Examples:
    return examples[:: examples.restaurant.size // MOST_ROWS + 1]
