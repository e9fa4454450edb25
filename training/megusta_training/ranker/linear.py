"""Linear blends of the signals, from which the network's skip connections start."""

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
from megusta_training.dataset.listwise import ABSENT, GAIN, OFFSET, RETRIEVED, WHOLE

MOST_ROWS = 1_200_000
RELEVANCE_RIDGE = 30.0  # in examples, so it matters only where there are few
LIKE_RIDGE = 1000.0  # at most: it would flatten what a few hundred examples show


@dataclass(frozen=True)
class FeatureScaler:
    """Of each signal in training. Serving clips to this range, where the network's answers mean something."""

    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats

    @classmethod
    def of(cls, examples: Examples) -> Self:
        rows = sample(examples).signals.reshape(-1, examples.signals.shape[-1]).astype(np.float32)
        rows = rows if len(rows) else np.zeros((1, rows.shape[1]), np.float32)
        mean, deviation = rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)
        deviation = np.maximum(deviation, 0.01)
        low, high = (
            np.maximum(rows.min(axis=0), mean - 8 * deviation),
            np.minimum(rows.max(axis=0), mean + 8 * deviation),
        )
        return cls(*np.array([low, high, mean, deviation], np.float32))

    def standardised(self, signals: NDArray[Any]) -> Floats:
        standard: Floats = np.clip(signals, self.low, self.high)
        standard -= self.mean
        standard /= self.deviation
        return standard

    def terms(self, signals: NDArray[Any]) -> Floats:
        """What a blend weighs: the signals, then the same again for a restaurant with no review only.

        Such a restaurant is judged by other things than the rest, and one set of weights serves both badly.
        """
        standard = self.standardised(signals)
        return np.concatenate([standard, standard * signals[..., UNREVIEWED, None]], axis=-1)


@dataclass(frozen=True)
class LinearModel:
    weights: NDArray[Any]  # of `Spread.terms`
    bias: float


def sample(examples: Examples) -> Examples:
    return examples[:: examples.restaurant.size // MOST_ROWS + 1]


def linear_relevance(examples: Examples, scaler: FeatureScaler) -> LinearModel:
    """A conditional logit over each list's retrieved restaurants, whose order is what people see."""
    examples = sample(examples)
    signals = scaler.terms(examples.signals)
    rows = signals.reshape(-1, signals.shape[-1])
    retrieved, offset = examples.target[..., RETRIEVED], examples.target[..., OFFSET]
    gain = examples.target[..., GAIN] * retrieved
    wanted = gain.sum(axis=1)
    # Signals overlap heavily; in these coordinates they do not, and L-BFGS needs few steps.
    strengths, axes = np.linalg.eigh(rows.T @ rows * (wanted.sum() / max(len(rows), 1)))
    basis = axes / np.sqrt(np.maximum(strengths, 0) + RELEVANCE_RIDGE)

    def loss(point: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        weights = basis @ point
        logits = (rows @ weights.astype(np.float32)).reshape(gain.shape) + ABSENT * (1 - retrieved)
        value = wanted @ logsumexp(logits, axis=1).astype(float) - (gain * logits).sum(dtype=float)
        error = softmax(logits, axis=1) * wanted[:, None] - gain
        slope = error.ravel() @ rows + RELEVANCE_RIDGE * weights
        return value + RELEVANCE_RIDGE / 2 * weights @ weights, basis.T @ slope

    weights = (
        basis @ minimize(loss, np.zeros(len(basis)), jac=True, method="L-BFGS-B", options={"maxiter": 25}).x
    )
    whole = examples.target[:, 0, WHOLE] > 0
    totals = logsumexp((signals @ weights.astype(np.float32) + offset)[whole], axis=1)
    return LinearModel(weights, -float(totals.sum() / max(len(totals), 1)))


def logistic(inputs: NDArray[Any], liked: NDArray[Any], weights: NDArray[Any], ridge: float) -> LinearModel:
    # One blank example of each class, so that data with no dislikes has a finite answer too.
    inputs = np.vstack([inputs, np.zeros((2, inputs.shape[1]))])
    model = LogisticRegression(C=1 / ridge, solver="newton-cholesky")
    model.fit(inputs, np.append(liked, [0, 1]), np.append(weights, [0.5, 0.5]))
    return LinearModel(model.coef_[0], float(model.intercept_[0]))


def linear_likes(examples: Examples, scaler: FeatureScaler, class_weights: Floats) -> LinearModel:
    examples = sample(examples)
    liked = examples.target[:, 0].astype(int)
    ridge = min(LIKE_RIDGE, len(liked) / 4 + 1)
    return logistic(scaler.terms(examples.signals[:, 0]), liked, class_weights[liked], ridge)
