"""How much of a figure is the luck of which users, or places, were held out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
FEWEST_UNITS = 20  # with fewer, a bootstrap's interval is too narrow to trust

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Statistic:
    """A figure, as a function of how many times each user or place counts."""

    units: int
    of: Callable[[Values], float]
    telling: int  # the units that it rests on: for an AUC, those of its rarer side

    @cached_property
    def value(self) -> float | None:
        """None where there is nothing to measure it on."""
        with np.errstate(invalid="ignore"):
            value = float(self.of(np.ones(self.units)))
        return None if np.isnan(value) else value

    @cached_property
    def resampled(self) -> Values:
        """The seed is fixed, so that two figures on the same units are resampled in pairs."""
        rng, units = np.random.default_rng(0), self.units
        counts = (np.bincount(rng.integers(units, size=units), minlength=units) for _ in range(RESAMPLES))
        with np.errstate(invalid="ignore"):
            return np.array([self.of(each.astype(float)) for each in counts])

    def interval(self, less: "Statistic | None" = None) -> tuple[float, float] | None:
        """The middle 95% of this figure, or of its lead over another. None with too little to tell."""
        if self.telling < FEWEST_UNITS or self.value is None:
            return None
        low, high = np.nanquantile(self.resampled - (less.resampled if less else 0), [0.025, 0.975])
        return float(low), float(high)


def mean(values: Values) -> Statistic:
    return Statistic(len(values), lambda counts: counts @ values / counts.sum(), len(values))
