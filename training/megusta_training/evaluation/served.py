"""A model's answers, from the code that serves."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from megusta_embeddings.progress import track
from megusta_recommender.model.arrays import Floats, Rows
from megusta_recommender.model.model import Model
from megusta_recommender.recommender import Recommender
from megusta_recommender.serving.snapshot import Snapshot
from megusta_recommender.version import Version, write_version
from megusta_training.evaluation.exam import DEPTH, Answers, Exam, Role


def of_version(version: Version, exam: Exam, name: str, role: Role, about: str) -> Answers:
    return _answers(version, exam.dataset.user_ids, exam, Answers(name, role, about))


def of_model(model: Model, exam: Exam, name: str, role: Role, about: str) -> Answers:
    """Of a model that is in no version. It is written as one for a moment, with numbers for users' ids."""
    lengths = exam.evidence.histories.lengths
    numbers = [str(row) for row in range(len(lengths))]
    with tempfile.TemporaryDirectory(prefix="megusta-") as scratch:
        write_version(Path(scratch), replace(exam.dataset, user_ids=numbers), model, 0, {})
        # Someone with no known review would not be in a real version at all.
        user_ids = [number if length else "stranger" for number, length in zip(numbers, lengths, strict=True)]
        return _answers(Version(Path(scratch)), user_ids, exam, Answers(name, role, about))


def with_photos_shown(answers: Answers, model: Model, exam: Exam, rows: Rows, looks: Floats) -> Answers:
    """With these rows of the reviews asked scored as /v1/scores does when shown a photo, one look each."""
    threshold = model.threshold_when_shown
    if answers.score is None or answers.said_like is None or threshold is None:
        return answers
    score, said_like = answers.score.copy(), answers.said_like.copy()
    for row, look in track(zip(rows, looks, strict=True), "Showing reviews' photos", len(rows)):
        user, place = exam.asked.user[[row]], exam.asked.place[[row], None]
        history = exam.evidence.histories.take(user)
        shown = model.predict_shown(history, np.where(history.lengths > 0, user, -1), place, look[None])
        score[row] = shown.score.item()
    said_like[rows] = score[rows].astype(float) >= threshold
    return replace(answers, score=score, said_like=said_like)


def _answers(version: Version, user_ids: list[str], exam: Exam, blank: Answers) -> Answers:
    recommender = Recommender.of(version)
    hidden = frozenset(np.flatnonzero(exam.hidden).tolist())
    without_hidden = Recommender(replace(Snapshot.of(version), deleted=hidden))
    row_of = {restaurant_id: row for row, restaurant_id in enumerate(exam.place_ids)}

    def lists(source: Recommender, users: Rows, limit: int, **filters: Any) -> Rows:
        asking, which = np.unique(np.array([user_ids[user] for user in users], object), return_inverse=True)
        found = np.full((len(asking), limit), -1, np.int32)
        replies = source.recommend_all(limit, asking.tolist(), **filters) if len(asking) else iter(())
        for row, (_, reply) in enumerate(track(replies, f"Asking {blank.name}", len(asking))):
            found[row, : len(reply.items)] = [row_of.get(item.restaurant_id, -1) for item in reply.items]
        return found[which]

    new_ids = [exam.place_ids[place] for place in exam.new]
    scored = recommender.score_pairs(
        [user_ids[user] for user in exam.asked.user], [exam.place_ids[place] for place in exam.asked.place]
    )
    return replace(
        blank,
        lists=exam.eligible(lists(without_hidden, exam.users, DEPTH)),
        new_lists=lists(recommender, exam.explorers, len(new_ids), among=new_ids),
        score=None if np.isnan(scored.score).any() else scored.score,
        said_like=scored.like,
    )
