"""Compares the arms of an A/B test, with intervals that hold however often they are read.

They are confidence sequences from a normal mixture (Robbins, 1970), with the variance estimated as in
Waudby-Smith et al. (2021). The price is an interval about 1.6 times as wide as one that is read only once.
"""

import math
from typing import Literal

from megusta_recommender.schemas.controls import Estimate, Estimates
from megusta_recommender.store.outcomes import ArmSums, Sums

ALPHA, SPLIT_ALPHA = 0.05, 0.001
TIGHTEST_AT = 2_000  # users. Ten times as many, or a tenth, widen an interval by 7% and by a quarter.
FEWEST_USERS = 20  # in an arm, for an interval
_BEST_RATIO = 8.2  # of the mixture's variance to the estimate's, at which the bound for `ALPHA` is least


def critical_value(users: float, alpha: float = ALPHA) -> float:
    """Returns the standard errors beyond which an estimate ever strays with a chance of `alpha` at most."""
    ratio = _BEST_RATIO * users / TIGHTEST_AT
    return math.sqrt((1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(alpha)))


def arm_estimates(arm: ArmSums) -> Estimates:
    return Estimates(
        conversion=_share(arm.converted),
        clicks_per_user=_mean(arm.clicks),
        orders_per_user=_mean(arm.orders),
        value_per_user=_mean(arm.value),
    )


def differences(control: ArmSums, tested: ArmSums) -> Estimates:
    conversion, clicks, orders, value = map(_difference, control, tested)
    return Estimates(
        conversion=conversion, clicks_per_user=clicks, orders_per_user=orders, value_per_user=value
    )


def outcome(difference: Estimate) -> Literal["better", "worse", "undecided"]:
    if difference.low is None or difference.high is None:
        return "undecided"
    return "better" if difference.low > 0 else "worse" if difference.high < 0 else "undecided"


def is_split_off(control: int, tested: int, share: float) -> bool:
    """Tells whether the arms' sizes are further from `share` than chance would ever bring them."""
    users = control + tested
    if not (variance := users * share * (1 - share)):
        return False
    return abs(tested - users * share) > critical_value(4 * variance, SPLIT_ALPHA) * math.sqrt(variance)


def _variance(sums: Sums) -> float:
    return max(sums.squares - sums.total**2 / sums.users, 0) / (sums.users - 1)


def _share(sums: Sums) -> Estimate:
    """Gives Wilson's interval, which has a width even where nobody has converted."""
    users, mean = sums.users, sums.total / max(sums.users, 1)
    if users < FEWEST_USERS:
        return Estimate(mean if users else None)
    spread = critical_value(users) ** 2 / users
    centre, radius = mean + spread / 2, math.sqrt(spread * mean * (1 - mean) + spread**2 / 4)
    return Estimate(mean, max((centre - radius) / (1 + spread), 0), min((centre + radius) / (1 + spread), 1))


def _mean(sums: Sums) -> Estimate:
    mean = sums.total / sums.users if sums.users else None
    if mean is None or sums.users < FEWEST_USERS or not _variance(sums):
        return Estimate(mean)
    radius = critical_value(sums.users) * math.sqrt(_variance(sums) / sums.users)
    return Estimate(mean, max(mean - radius, 0) if mean >= 0 else mean - radius, mean + radius)


def _difference(control: Sums, tested: Sums) -> Estimate:
    if not (control.users and tested.users):
        return Estimate(None)
    mean, scale = (
        tested.total / tested.users - control.total / control.users,
        1 / control.users + 1 / tested.users,
    )
    if min(control.users, tested.users) < FEWEST_USERS:
        return Estimate(mean)
    # A small arm with no order has no variance of its own, so that of both together is a floor.
    both = Sums(control.users + tested.users, control.total + tested.total, control.squares + tested.squares)
    variance = max(
        _variance(control) / control.users + _variance(tested) / tested.users, _variance(both) * scale
    )
    if not variance:
        return Estimate(mean)
    radius = critical_value(4 / scale) * math.sqrt(variance)
    return Estimate(mean, mean - radius, mean + radius)
