"""Gets a model's predictions for a test set, through the same code that serves it."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from megusta_common.progress import track
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.query import Query
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.data.dataset import pair_keys
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.ranking.model import Model
from megusta_recommender.registry.version import Version, write_version
from megusta_training.evaluation import next_visit
from megusta_training.evaluation.data_summary import date_of
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import DEPTH, Predictions, Role, TestSet
from megusta_training.evaluation.report import Retrieval

USERS_AT_ONCE = 1000


def predict_version(version: Version, test: TestSet, name: str, role: Role, about: str) -> Predictions:
    """Returns the predictions of a version as it was published."""
    return _predict(version, test.train.user_ids, test, Predictions(name, role, about))


def predict_model(model: Model, test: TestSet, name: str, role: Role, about: str) -> Predictions:
    """Returns the predictions of a model that is in no version, by writing it as a temporary one."""
    lengths = test.interactions.histories.lengths
    numbers = [str(row) for row in range(len(lengths))]
    with tempfile.TemporaryDirectory(prefix="megusta-") as scratch:
        write_version(Path(scratch), replace(test.train, user_ids=numbers), model, 0, {})
        # Someone with no training review would not be in a real version at all.
        user_ids = [number if length else "stranger" for number, length in zip(numbers, lengths, strict=True)]
        return _predict(Version(Path(scratch)), user_ids, test, Predictions(name, role, about))


def retrieval(model: Model, evaluator: Evaluator) -> Retrieval | None:
    """Counts the held-out likes that are among their user's candidates. The rows must be the test set's."""
    test = evaluator.test_set
    if not len(likes := test.reviews[evaluator.rows[evaluator.ranked_by] & test.relevant]):
        return None
    users, found = np.unique(likes.user), 0
    for some in np.split(users, range(USERS_AT_ONCE, len(users), USERS_AT_ONCE)):
        query = Query.of_users(test.interactions.histories, some)
        candidates = model.retrieve(query, model.candidates, RowSet.of_mask(~test.unlisted), "new")
        found += int(np.isin(likes.pair_keys(), pair_keys(some[:, None], candidates)[candidates >= 0]).sum())
    return Retrieval(model.candidates, int(np.count_nonzero(~test.unlisted)), len(likes), found)


def rescore_with_photos(
    predictions: Predictions, model: Model, test: TestSet, rows: Rows, projected: Floats
) -> Predictions:
    """Scores these held-out rows again as /v1/scores does given a photo. `projected` is [rows, width]."""
    threshold = model.threshold_given_photo
    if predictions.score is None or predictions.predicted_like is None or threshold is None:
        return predictions
    score, predicted_like = predictions.score.copy(), predictions.predicted_like.copy()
    for row, photo_features in track(zip(rows, projected, strict=True), "Showing reviews' photos", len(rows)):
        query = Query.of_users(test.interactions.histories, test.reviews.user[[row]], photo_features[None])
        score[row] = model.predict(query, test.reviews.restaurant[[row], None]).score.item()
    predicted_like[rows] = score[rows].astype(float) >= threshold
    return replace(predictions, score=score, predicted_like=predicted_like)


def _predict(version: Version, user_ids: list[str], test: TestSet, empty: Predictions) -> Predictions:
    recommender = Recommender.of(version)
    hidden = frozenset(np.flatnonzero(test.hidden).tolist())
    without_hidden = Recommender(replace(Snapshot.from_version(version), deleted=hidden))
    row_of = {restaurant_id: row for row, restaurant_id in enumerate(test.restaurant_ids)}
    last_day = np.fmax.reduce(test.train.events.day, initial=np.nan)
    at = None if np.isnan(last_day) else date_of(last_day + 1)

    def lists(source: Recommender, users: Rows, limit: int, **filters: Any) -> Rows:
        ids, inverse = np.unique(np.array([user_ids[user] for user in users], object), return_inverse=True)
        restaurants = np.full((len(ids), limit), -1, np.int32)
        replies = source.recommend_all(limit, ids.tolist(), at=at, **filters) if len(ids) else iter(())
        for row, (_, reply) in enumerate(track(replies, f"Asking {empty.name}", len(ids))):
            listed = [row_of.get(item.restaurant_id, -1) for item in reply.items]
            restaurants[row, : len(listed)] = listed
        return restaurants[inverse]

    new_ids = [test.restaurant_ids[restaurant] for restaurant in test.new_restaurants]
    restaurant_ids = [test.restaurant_ids[restaurant] for restaurant in test.reviews.restaurant]
    pairs = recommender.score_pairs([user_ids[user] for user in test.reviews.user], restaurant_ids)
    if test.replay:
        users = np.array([version.user_ids.row(user_id) for user_id in user_ids])
        restaurants = np.array(list(map(version.restaurant_ids.row, test.restaurant_ids)), np.int32)
        empty = next_visit.with_model_ranks(empty, test, version.model, users, restaurants)
    return replace(
        empty,
        lists=test.filter_lists(lists(without_hidden, test.users, DEPTH)),
        new_lists=lists(recommender, test.new_restaurant_users, len(new_ids), among=new_ids),
        score=None if np.isnan(pairs.score).any() else pairs.score,
        predicted_like=pairs.like,
    )
