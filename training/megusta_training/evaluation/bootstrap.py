"""Estimates by the bootstrap how much of a metric is the luck of the held-out users or restaurants."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
FEWEST_UNITS = 20  # with fewer, a bootstrap's interval is too narrow to trust

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Statistic:
    """Expresses a metric as a function of how many times each unit, a user or a restaurant, counts."""

    units: int
    compute: Callable[[Values], float]
    effective_units: int  # those that it rests on: for an AUC, the ones of its rarer class
    _resamples: list[float] = field(default_factory=list, init=False)

    @cached_property
    def value(self) -> float | None:
        """The metric with every unit counted once, or None where there is nothing to measure it on."""
        with np.errstate(invalid="ignore"):
            value = float(self.compute(np.ones(self.units)))
        return None if np.isnan(value) else value

    def resample(self) -> Values:
        """Returns the metric in each resample. The seed is fixed, so those on the same units are paired."""
        if not self._resamples:
            with np.errstate(invalid="ignore"):
                self._resamples.extend([self.compute(each.astype(float)) for each in _draws(self.units)])
        return np.array(self._resamples)

    def interval(self, minus: "Statistic | None" = None) -> tuple[float, float] | None:
        """Returns the middle 95% of this metric, or of its lead over `minus`; None with too few units."""
        if self.effective_units < FEWEST_UNITS or self.value is None:
            return None
        low, high = np.nanquantile(self.resample() - (minus.resample() if minus else 0), [0.025, 0.975])
        return float(low), float(high)


@lru_cache(maxsize=2)  # rivals are resampled in turn, and drawing takes longer than most metrics do
def _draws(units: int) -> list[NDArray[np.uint8]]:
    """Returns how many times each unit counts in each resample."""
    rng = np.random.default_rng(0)
    return [
        np.bincount(rng.integers(units, size=units), minlength=units).astype(np.uint8)
        for _ in range(RESAMPLES)
    ]


def mean(values: Values) -> Statistic:
    """Returns the mean of one value for each unit, as a statistic."""
    return Statistic(len(values), lambda counts: counts @ values / counts.sum(), len(values))
