"""Files from outside DATA: held-out reviews, and the lists of the system that a team runs today."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Dataset, Reviews
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.layouts import LISTS
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data
from megusta_recommender.data.report import counted
from megusta_recommender.data.tables.read import read_table
from megusta_recommender.data.values import number
from megusta_recommender.model.arrays import Mask
from megusta_recommender.model.catalogue import Catalogue
from megusta_training.evaluation.exam import DEPTH, Answers, Exam

Source = Path | pd.DataFrame

LONGEST_LIST = 10 * DEPTH  # read before the visited places are struck out


def held_out_exam(
    test: Source, known: Dataset, catalogue: Catalogue, options: ReadOptions, seed: int
) -> tuple[Exam, dict[str, int]]:
    """Also returns how many of the file's reviews were left out, by cause."""
    held_out, _ = read_data(test, options.on_scale(known.scale))
    known = replace(known, user_ids=list(dict.fromkeys([*known.user_ids, *held_out.user_ids])))
    asked = renumbered(held_out, known)
    unlisted, trained_on = asked.place < 0, already_known(asked, known)
    left_out = {"trained on": int(trained_on.sum()), "of an unknown restaurant": int(unlisted.sum())}
    if (unlisted | trained_on).all():
        causes = ", ".join(f"{count:,} {cause}" for cause, count in left_out.items() if count)
        raise DataError(f"No review of the test file can be scored: {causes}. Hold some out of training.")
    exam = Exam(known, catalogue, asked[~unlisted & ~trained_on], np.zeros(len(catalogue), bool), seed)
    return exam, left_out


def renumbered(theirs: Dataset, ours: Dataset) -> Reviews:
    """Their reviews by our rows, with -1 for a user or a place that we lack."""
    users = _rows(theirs.user_ids, ours.user_ids)
    places = _rows(*([place.restaurant_id for place in each.restaurants] for each in (theirs, ours)))
    return replace(theirs.reviews, user=users[theirs.reviews.user], place=places[theirs.reviews.place])


def already_known(reviews: Reviews, known: Dataset) -> Mask:
    places = np.int64(len(known.restaurants))
    pairs = reviews.user * places + reviews.place
    return np.isin(pairs, known.reviews.user * places + known.reviews.place) & (reviews.place >= 0)


def their_answers(source: Source, exam: Exam, options: ReadOptions) -> Answers:
    """A user's rows are ordered by `rank`, else by `relevance` or `score`, else as they come."""
    table = read_table(source, LISTS, options)
    users, places = table.ids("user_id"), table.ids("restaurant_id")
    table.require("user_id", users)
    table.require("restaurant_id", places)
    column, sign = ("rank", 1) if "rank" in table.columns else ("relevance", -1)
    order, unreadable = table.cells(column).numbers(number)
    table.refuse(unreadable, column, "is not a number")
    asked = [exam.dataset.user_ids[user] for user in exam.users]
    rows = pd.DataFrame(
        {
            "user": _rows(users.texts.to_pylist(), asked)[users.codes],
            "place": _rows(places.texts.to_pylist(), exam.place_ids)[places.codes],
            "order": sign * order,
        }
    )[table.kept]
    rows = rows[(rows.user >= 0) & (rows.place >= 0)]
    if rows.empty:
        raise DataError(f"{table.name} lists no known restaurant for any user with a held-out review.")
    rows = rows.sort_values("order", kind="stable").drop_duplicates(["user", "place"])
    rows = rows.groupby("user").head(LONGEST_LIST)
    lists = np.full((len(asked), LONGEST_LIST), -1, np.int32)
    lists[rows.user, rows.groupby("user").cumcount()] = rows.place
    covered = np.zeros(len(exam.dataset.user_ids), bool)
    covered[exam.users[rows.user]] = True
    about = f"the lists given, which cover {covered.sum():,} of {counted(len(asked), 'held-out user')}"
    return Answers("today's system", "against", about, exam.eligible(lists), covered=covered)


def _rows(ids: Sequence[str], among: Sequence[str]) -> NDArray[np.int32]:
    return pd.Index(list(among)).get_indexer(pd.Index(list(ids))).astype(np.int32)
