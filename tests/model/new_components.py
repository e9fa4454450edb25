"""A signal and a candidate source as a newcomer would write them, for `test_extending.py`."""

from dataclasses import dataclass

import numpy as np

from megusta_recommender.retrieval.base import CandidateSource
from megusta_recommender.signals.base import Signal, SignalSettings


class ReviewCountSettings(SignalSettings, frozen=True):
    power: float = 1.0


@dataclass(frozen=True)
class ReviewCount(Signal):
    columns, default_settings = ("reviews",), ReviewCountSettings()

    table: np.ndarray

    @classmethod
    def fit(cls, interactions, settings):
        return cls(interactions.counts**settings.power)

    def score(self, batch, catalogue, out):
        out[..., 0] = self.table.take(batch.candidates, mode="clip")


@dataclass(frozen=True)
class LeastReviewed(CandidateSource):
    share = 0.1

    order: np.ndarray

    @classmethod
    def fit(cls, interactions):
        return cls(np.argsort(interactions.counts[:-1], kind="stable").astype(np.int32))

    def propose(self, batch, query, catalogue, count):
        return np.tile(self.order, (len(batch.offsets) - 1, 1))
