"""Breaks the model's metrics down by kind of user, by kind of restaurant and by city."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np

from megusta_recommender.core.arrays import Mask
from megusta_recommender.data.report import pluralise
from megusta_training.evaluation.baselines import RANDOM
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import TestSet
from megusta_training.evaluation.report import Slice

MOST_CITIES = 12

Kind = Literal["users", "places", "city"]


def slices(evaluator: Evaluator) -> list[Slice]:
    """Returns the metrics of each slice that has a held-out review."""
    return [_slice(evaluator, *part) for part in _parts(evaluator.test_set) if part[2].any()]


def _parts(test: TestSet) -> Iterator[tuple[Kind, str, Mask]]:
    history, each = test.history_length, test.reviews.restaurant
    lengths = test.interactions.histories.lengths[test.users]
    middle = int(np.median(lengths[lengths > 0])) if lengths.any() else 1
    yield "users", "new users", test.listable & (history == 0)
    light = f"light users (up to {pluralise(middle, 'review')})"
    yield "users", light, test.listable & (history > 0) & (history <= middle)
    yield "users", "heavy users", test.listable & (history > middle)
    reviewed = test.interactions.counts[each] > 0
    yield "places", "established places", reviewed
    yield "places", "new places", ~reviewed
    city = np.array([restaurant.city for restaurant in test.train.restaurants], object)[each]
    for name, _ in Counter(filter(None, city[test.listable])).most_common(MOST_CITIES):
        yield "city", name, test.listable & (city == name)


def _slice(evaluator: Evaluator, kind: Kind, name: str, rows: Mask) -> Slice:
    # Strangers all get one list, which would blur the figures of restaurants and cities.
    ranked = rows & (evaluator.test_set.listable if kind == "users" else evaluator.rows[evaluator.ranked_by])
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
    return Slice(
        kind,
        name,
        reviews=int(rows.sum()),
        users=ndcg.units if ndcg else 0,
        ndcg10=ndcg.value if ndcg else None,
        best_baseline=evaluator.compare("ndcg10", best, ranked) if best else None,
        auc=auc.value if auc else None,
    )
