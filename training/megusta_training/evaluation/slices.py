"""The model's figures for kinds of users and of places."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np

from megusta_recommender.data.report import counted
from megusta_recommender.model.arrays import Mask
from megusta_training.evaluation.baselines import RANDOM
from megusta_training.evaluation.exam import Exam
from megusta_training.evaluation.grading import Grading
from megusta_training.evaluation.report import Slice

MOST_CITIES = 12

Kind = Literal["users", "places", "city"]


def slices(grading: Grading) -> list[Slice]:
    return [_slice(grading, *part) for part in _parts(grading.exam) if part[2].any()]


def _parts(exam: Exam) -> Iterator[tuple[Kind, str, Mask]]:
    history, place = exam.history, exam.asked.place
    lengths = exam.evidence.histories.lengths[exam.users]
    middle = int(np.median(lengths[lengths > 0])) if lengths.any() else 1
    yield "users", "new users", exam.ordinary & (history == 0)
    light = f"light users (up to {counted(middle, 'review')})"
    yield "users", light, exam.ordinary & (history > 0) & (history <= middle)
    yield "users", "heavy users", exam.ordinary & (history > middle)
    reviewed = exam.evidence.counts[place] > 0
    yield "places", "established places", reviewed
    yield "places", "new places", ~reviewed
    city = np.array([restaurant.city for restaurant in exam.dataset.restaurants], object)[place]
    for name, _ in Counter(filter(None, city[exam.ordinary])).most_common(MOST_CITIES):
        yield "city", name, exam.ordinary & (city == name)


def _slice(grading: Grading, kind: Kind, name: str, rows: Mask) -> Slice:
    # Strangers all get one list, which would blur the figures of places and cities.
    ranked = rows & (grading.exam.ordinary if kind == "users" else grading.rows[grading.ranked_by])
    ndcg = grading.statistic("ndcg10", grading.model, ranked)
    auc = grading.statistic("auc", grading.model, rows)
    baselines = [
        (found.value or 0, rival)
        for rival in grading.rivals
        if rival.role == "baseline"
        and rival.name != RANDOM.name
        and (found := grading.statistic("ndcg10", rival, ranked))
    ]
    best = max(baselines, key=lambda each: each[0])[1] if baselines else None
    return Slice(
        kind,
        name,
        reviews=int(rows.sum()),
        users=ndcg.units if ndcg else 0,
        ndcg10=ndcg.value if ndcg else None,
        best_baseline=grading.compare("ndcg10", best, ranked) if best else None,
        auc=auc.value if auc else None,
    )
