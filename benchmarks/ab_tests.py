"""Simulates A/B tests that are read every day, and counts how often they are called.

python -m benchmarks.ab_tests
"""

from collections import Counter

import numpy as np
import typer

from megusta_recommender.api import ab_statistics
from megusta_recommender.store.outcomes import ArmSums, Sums

DAYS = 30
DELAY = 2.0  # days, on average, from a user's first list to their order


def simulate(
    tests: int, users: int, control: float, tested: float, share: float = 0.5, seed: int = 0
) -> Counter[str]:
    """Counts the tests by their first verdict, and those in which `value` or the split was ever called off.

    Users arrive evenly over `DAYS`, and an order's value is log-normal.
    """
    rng, counts = np.random.default_rng(seed), Counter[str]()
    for _ in range(tests):
        is_tested, arrived = rng.random(users) < share, rng.random(users) * DAYS
        converts = rng.random(users) < np.where(is_tested, tested, control)
        ordered = np.minimum(arrived + rng.exponential(DELAY, users), DAYS - 1e-9)
        value, arms = rng.lognormal(3, 1, users), []
        for arm in ~is_tested, is_tested:
            day, own = ordered[arm & converts].astype(int), value[arm & converts]
            daily = [np.bincount(arrived[arm].astype(int), minlength=DAYS)]
            daily += [np.bincount(day, own**power, DAYS) for power in range(3)]
            arms.append(np.cumsum(daily, axis=1).T.tolist())
        verdict, flags = "undecided", set()
        for both in zip(*arms, strict=True):
            sums = [
                ArmSums(*[Sums(int(n), k, k)] * 3, Sums(int(n), total, squares))
                for n, k, total, squares in both
            ]
            difference = ab_statistics.differences(*sums)
            verdict = ab_statistics.outcome(difference.conversion) if verdict == "undecided" else verdict
            if ab_statistics.outcome(difference.value_per_user) != "undecided":
                flags.add("value")
            if ab_statistics.is_split_off(sums[0].converted.users, sums[1].converted.users, share):
                flags.add("split")
        counts.update([verdict, *flags])
    return counts


def main(tests: int = 2000) -> None:
    print("| users | control | tested | share | better | worse | value differs | split is off |")
    print("|--:" * 8 + "|")
    for users, control, tested, share in [
        (20_000, 0.1, 0.1, 0.5),
        (20_000, 0.1, 0.12, 0.5),
        (1_000, 0.1, 0.1, 0.5),
        (20_000, 0.02, 0.02, 0.05),
    ]:
        counts = simulate(tests, users, control, tested, share)
        shares = " | ".join(f"{counts[name] / tests:.1%}" for name in ("better", "worse", "value", "split"))
        print(f"| {users:,} | {control:.0%} | {tested:.0%} | {share:.0%} | {shares} |")


if __name__ == "__main__":
    typer.run(main)
