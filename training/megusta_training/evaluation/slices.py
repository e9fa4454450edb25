"""Breaks the model's metrics down by kind of user, by kind of restaurant and by city."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np

from megusta_recommender.core.arrays import Mask
from megusta_recommender.data.report import pluralise
from megusta_training.evaluation.baselines import RANDOM
from megusta_training.evaluation.bootstrap import FEWEST_UNITS, Statistic
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import TestSet
from megusta_training.evaluation.report import Metric, Slice

MOST_CITIES = 12

Kind = Literal["users", "places", "city"]


def slices(evaluator: Evaluator) -> list[Slice]:
    """Returns the metrics of each slice that has a held-out review. Each kind divides all of them."""
    return [_slice(evaluator, *part) for part in _parts(evaluator.test_set) if part[2].any()]


def _parts(test: TestSet) -> Iterator[tuple[Kind, str, Mask]]:
    history, each = test.history_length, test.reviews.restaurant
    lengths = test.interactions.histories.lengths[test.users]
    middle = int(np.median(lengths[lengths > 0])) if lengths.any() else 1
    yield "users", "new users", history == 0
    light = f"light users (up to {pluralise(middle, 'review')})"
    yield "users", light, (history > 0) & (history <= middle)
    yield "users", "heavy users", history > middle
    reviewed = test.interactions.counts[each] > 0
    yield "places", "established places", reviewed
    yield "places", "new places", ~reviewed
    city = np.array([restaurant.city for restaurant in test.train.restaurants], object)[each]
    elsewhere = np.ones(len(city), bool)
    for name, _ in Counter(filter(None, city)).most_common(MOST_CITIES):
        elsewhere &= city != name
        yield "city", name, city == name
    if not elsewhere.all():
        yield "city", "elsewhere", elsewhere


def _slice(evaluator: Evaluator, kind: Kind, name: str, rows: Mask) -> Slice:
    test = evaluator.test_set
    # Strangers all get one list, which would blur the figures of restaurants and cities.
    ranked = rows & (test.listable if kind == "users" else evaluator.rows[evaluator.ranked_by])
    ndcg = evaluator.statistic("ndcg10", evaluator.model, ranked)
    auc = evaluator.statistic("auc", evaluator.model, rows)
    baselines = [
        (found.value or 0, rival)
        for rival in evaluator.rivals
        if rival.role == "baseline"
        and rival.name != RANDOM.name
        and (found := evaluator.statistic("ndcg10", rival, ranked))
    ]
    best = max(baselines, key=lambda each: each[0])[1] if baselines else None
    comparison = evaluator.compare("ndcg10", best, ranked) if best else None
    statistics: dict[Metric, Statistic | None] = {"ndcg10": ndcg, "auc": auc}
    # Any number of users say no more of a kind of restaurant than its few members can.
    restaurants = {
        "ndcg10": test.reviews.restaurant[ranked & test.relevant],
        "auc": test.reviews.restaurant[rows],
    }
    too_few = [
        metric
        for metric, each in statistics.items()
        if each
        if each.effective_units < FEWEST_UNITS
        or (kind == "places" and len(np.unique(restaurants[metric])) < FEWEST_UNITS)
    ]
    if comparison and "ndcg10" in too_few:
        comparison.interval, comparison.outcome, comparison.ahead = None, "too few", None
    return Slice(
        kind,
        name,
        reviews=int(rows.sum()),
        users=ndcg.units if ndcg else 0,
        ndcg10=ndcg.value if ndcg else None,
        best_baseline=comparison,
        auc=auc.value if auc else None,
        too_few=too_few,
    )
